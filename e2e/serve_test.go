package e2e

import (
	"encoding/json"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestServeWaitsForItsSourceAndCreatesItsSink(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t, "late: {allowed: 10s}"))
	if e := host.Await("pipeline waiting", "step", "read IN"); !strings.Contains(e.Text("cause"), "does not exist") {
		t.Errorf("it waits with %v", e)
	}
	client := inputClient(t, host.NATS)
	client.Publish("in.a", eventsAt(1, 2, 11, 3)...)

	var got []string
	for _, m := range client.Await("OUT", "out.count.a", 2) {
		got = append(got, m.Data)
	}
	const window = `{"pipeline":"count","key":"a","start":"1970-01-01T00:00:00Z","end":"1970-01-01T00:00:10Z",`
	want := []string{
		window + `"timing":"on_time","generation":1,"revision":0,"final":false,"value":{"n":2}}`,
		window + `"timing":"late","generation":1,"revision":1,"final":false,"value":{"n":3}}`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("results (-want +got):\n%s", diff)
	}
}

func TestServeStopsCleanlyOnASignal(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send a process these signals")
	}
	host := harness.Serve(t, countJob(t))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", eventsAt(1, 11, 12)...)
	wantWindows(t, client, "[0,10)=1")
	host.Signal(os.Interrupt)
	if code := host.Wait(); code != 0 {
		t.Fatalf("exit status %d after SIGINT", code)
	}
	host.Await("host stopped")

	host.Restart()
	host.Await("pipeline started", "open_windows", "1", "to_recover", "0")
	client.Publish("in.a", eventsAt(21)...)
	wantWindows(t, client, "[0,10)=1", "[10,20)=2")
	host.Stop()
}

func TestLateAndRejectedRecordsKeepTheirPayloadAndSayWhy(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t, "late: {subject: out.late}", "rejected: {subject: out.rejected}"))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", `{"t":1,"k":"a"}`, `{"k":"a"}`, `{"t":"soon\r\nNats-Rollup: all","k":"a"}`, "\xff\x00", `{"t":25,"k":"a"}`)
	late := &nats.Msg{Subject: "in.b", Data: []byte(`{"t": 3, "k": "a"}`), Header: nats.Header{
		"Trace": {"x"}, "Nats-Msg-Id": {"1"}, "Nats-Expected-Stream": {"IN"}, "Wasmark-Reason": {"forged"},
	}}
	client.PublishAll(slices.Values([]*nats.Msg{late}))

	got := client.Await("OUT", "out.late", 1)[0]
	for name := range got.Header {
		// The guarantee adds one of these.
		if strings.HasPrefix(name, "Nats-Batch-") || name == "Nats-Msg-Id" && strings.HasPrefix(got.Header.Get(name), "count:") {
			delete(got.Header, name)
		}
	}
	if reason := got.Header.Values("Wasmark-Reason"); len(reason) != 1 || reason[0] == "forged" {
		t.Errorf("the reason is %q", reason)
	}
	delete(got.Header, "Wasmark-Reason")
	want := nats.Header{
		"Wasmark-Pipeline": {"count"}, "Wasmark-Generation": {"1"}, "Wasmark-Source": {"IN"}, "Wasmark-Source-Index": {"0"},
		"Wasmark-Position": {"6"}, "Wasmark-Subject": {"in.b"}, "Wasmark-Events": {"0"},
		"Wasmark-Time": {"1970-01-01T00:00:03Z"}, "Wasmark-Watermark": {"1970-01-01T00:00:25Z"}, "Trace": {"x"},
	}
	if diff := cmp.Diff(want, got.Header); diff != "" || got.Data != string(late.Data) {
		t.Errorf("the late record is %q, with headers (-want +got):\n%s", got.Data, diff)
	}

	rejected := client.Await("OUT", "out.rejected", 3)
	for i, m := range rejected[:2] {
		if reason := m.Header.Get("Wasmark-Reason"); !strings.Contains(reason, `"t"`) || m.Header.Get("Nats-Rollup") != "" {
			t.Errorf("rejection %d has the headers %v", i, m.Header)
		}
	}
	if rejected[2].Data != "\xff\x00" {
		t.Errorf("the payload became %q", rejected[2].Data)
	}
	wantWindows(t, client, "[0,10)=1")
}

func TestResultsDoNotDependOnReadingSpeed(t *testing.T) {
	t.Parallel()
	events := append(slices.Repeat(eventsAt(1), 60), eventsAt(11)...)
	for _, backlog := range []bool{true, false} {
		server := harness.NATS(t)
		client := inputClient(t, server.URL())
		if backlog {
			client.Publish("in.a", events...)
		}
		harness.Serve(t, "--nats", server.URL(), countJob(t)).Await("pipeline started")
		if !backlog {
			for _, event := range events {
				client.Publish("in.a", event)
			}
		}
		wantWindows(t, client, "[0,10)=60")
	}
}

func TestDeliveryDoesNotStallOnAnOpenWindow(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", append(slices.Repeat(eventsAt(1), 5000), eventsAt(11)...)...)
	wantWindows(t, client, "[0,10)=5000")
}

func TestAnyKeyLandsOnASubjectOfItsOwn(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t))
	client := inputClient(t, host.NATS)
	long := strings.Repeat("x", 10_000)
	keys := []string{"", "%", "*", ">", "a\r\nb", "a b", "a%2Eb", "a.b", long, long + "y", "서울"}
	for _, key := range keys {
		event, _ := json.Marshal(map[string]any{"t": 1, "k": key})
		client.Publish("in.a", string(event))
	}
	client.Publish("in.a", eventsAt(11)...)

	var got []string
	subjects := map[string]bool{}
	for _, m := range client.Await("OUT", "out.count.*", len(keys)) {
		got, subjects[m.Subject] = append(got, resultOf(t, m.Data).Key), true
		if strings.ContainsAny(m.Subject, "*> \r\n") {
			t.Errorf("a result is on %q", m.Subject)
		}
	}
	if !slices.Equal(got, keys) || len(subjects) != len(keys) {
		t.Errorf("%d subjects hold the keys %.40q", len(subjects), got)
	}
}

func TestServeRefusesAChangeThatStateCannotSurvive(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	client.Publish("in.a", eventsAt(1, 11, 21)...)
	file := countJob(t)
	host := harness.Serve(t, "--nats", server.URL(), file)
	wantWindows(t, client, "[0,10)=1", "[10,20)=1")
	host.Kill()

	text, err := os.ReadFile(file)
	harness.Must(t, "read the pipeline", err)
	wider := harness.File(t, "wider.yaml", strings.Replace(string(text), "10s", "20s", 1))
	host.Start("--nats", server.URL(), wider)
	host.AwaitLine("the refusal", func(line string) bool {
		return strings.HasPrefix(line, wider+":6:") && strings.Contains(line, "--reset")
	})
	if code := host.Wait(); code != 1 {
		t.Errorf("exit status %d", code)
	}
}
