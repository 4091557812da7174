package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestStartAndUntilCutWindowsThatSaySo(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	now := brokerClock(client)
	base := int(now.Unix())
	client.Publish("in.a", eventsAt(base)...)
	client.Publish("in.a", eventsAt(base, base+60)...)
	client.Publish("in.a", eventsAt(base+60)...)
	stored := client.Read("IN", ">")
	start, until := stored[1].Time.UTC().Format(time.RFC3339Nano), stored[2].Time.UTC().Format(time.RFC3339Nano)

	// Windows of a minute, of which one begins 30 s before these arrivals.
	window := fmt.Sprintf("type: tumbling, size: 1m, offset: %ds", (base-30)%60)
	host := harness.Serve(t, "--nats", server.URL(),
		timeJob{name: "start", window: window, sources: "{stream: IN, start: " + start + "}"}.file(t),
		timeJob{name: "until", window: window, sources: `{stream: IN, subjects: [in.a], until: ` + until + "}"}.file(t),
		timeJob{name: "latest", window: window, sources: "{stream: IN, start: latest}"}.file(t),
	)
	wantCounts(t, client, "until", base, "[-30,30)=2 partial", "[30,90)=1 partial")
	host.Await("pipeline complete", "pipeline", "until")

	host.Await("pipeline started", "pipeline", "latest")
	client.Publish("in.a", eventsAt(base+600, base+660)...)
	wantCounts(t, client, "start", base, "[-30,30)=1 partial", "[30,90)=2", "[570,630)=1")
	wantCounts(t, client, "latest", base, "[570,630)=1")

	host.Stop()
	host.Restart()
	host.Await("pipeline complete", "pipeline", "until")
	wantCounts(t, client, "until", base, "[-30,30)=2 partial", "[30,90)=1 partial")
}

func TestUntilInTheFutureEndsASilentSource(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	client.Publish("in.a", eventsAt(1, 2, 11)...)
	until := brokerClock(client).Add(time.Second)
	harness.Serve(t, "--nats", server.URL(), timeJob{name: "j", sources: "{stream: IN, until: " + until.UTC().Format(time.RFC3339Nano) + "}"}.file(t))
	if last := wantCounts(t, client, "j", 0, "[0,10)=2", "[10,20)=1 partial")[1]; last.Time.Before(until) {
		t.Errorf("the last window fired at %s, before %s", last.Time, until)
	}
}

func backfill(t *testing.T, url, pipeline string, records ...string) harness.Output {
	t.Helper()
	return harness.Run(t, "replay", pipeline, harness.File(t, "old.ndjson", strings.Join(records, "\n")), "--publish", "--nats", url)
}

func TestPublishingAReplayTwiceStoresItOnce(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := harness.Connect(t, server.URL())
	job := timeJob{name: "j"}.file(t)
	records := append(eventsAt(1, 2, 11, 3, 3), `{"k":"a"}`)
	for range 2 {
		if out := backfill(t, server.URL(), job, records...); out.Code != 0 || out.Stdout != "" || !strings.Contains(out.Stderr, "published 5 messages to stream OUT") {
			t.Fatalf("replay --publish: %+v", out)
		}
	}
	var got []string
	for _, m := range client.Read("OUT", ">") {
		got = append(got, fmt.Sprint(m.Subject, " ", m.Header.Get("Wasmark-Generation"), " ", m.Header.Get("Wasmark-Position")))
	}
	want := []string{"OUT.j.a 0 ", "OUT.late.j 0 4", "OUT.late.j 0 5", "OUT.rejected.j 0 6", "OUT.j.a 0 "}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("subject, generation and position (-want +got):\n%s", diff)
	}

	// A file that has grown sends only what is new.
	backfill(t, server.URL(), job, append(records, eventsAt(12)...)...)
	if r := resultOf(t, wantCounts(t, client, "j", 0, "[0,10)=2", "[10,20)=1", "[10,20)=2")[0].Data); r.Generation != 0 {
		t.Errorf("a backfilled result has generation %d", r.Generation)
	}
}

func TestABackfillDisturbsNeitherTheLivePipelineNorItsReaders(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	tens := chainFile(t, chainStage("tens", "", "10s", ""))
	// The first backfill makes the sink, which the host must then be able to use.
	backfill(t, server.URL(), tens, eventsAt(1)...)
	host := harness.Serve(t, "--nats", server.URL(), tens, chainFile(t, chainStage("minutes", "tens", "1m", "late: {subject: OUT.late.minutes}")))
	client.Publish("in.a", eventsAt(1, 61)...)
	wantCounts(t, client, "minutes", 0, "[0,60)=1")

	private := client.Read("OUT", "_wasmark.OUT.*.tens")
	backfill(t, server.URL(), tens, eventsAt(2, 3, 62, 63, 500)...)
	if diff := cmp.Diff(private, client.Read("OUT", "_wasmark.OUT.*.tens")); diff != "" || len(private) < 2 {
		t.Errorf("the marker and the watermarks (-before +after):\n%s", diff)
	}
	client.Publish("in.a", eventsAt(121)...)
	wantCounts(t, client, "tens", 0, "[0,10)=1", "[0,10)=1", "[0,10)=2", "[60,70)=2", "[500,510)=1", "[60,70)=1")
	wantCounts(t, client, "minutes", 0, "[0,60)=1", "[60,120)=1")
	wantNoLate(t, client, "minutes")
	host.Stop()
}

func TestABackfillSaysWhatKeepsItFromTheSink(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := harness.Connect(t, server.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "NARROW", Subjects: []string{"other"}})
	client.CreateStream(jetstream.StreamConfig{Name: "FULL", Subjects: []string{"FULL.>"}, MaxMsgs: 1, Discard: jetstream.DiscardNew})
	for sink, want := range map[string]string{"NARROW": "nats stream edit NARROW --subjects", "FULL": "maximum messages exceeded"} {
		out := backfill(t, server.URL(), timeJob{name: "j", sink: sink}.file(t), eventsAt(1, 11)...)
		if out.Code != 1 || !strings.Contains(out.Stderr, want) {
			t.Errorf("to stream %s: %+v", sink, out)
		}
	}
}
