package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// timeJob is a pipeline that counts by key. Its results go to SINK.NAME.KEY and
// its side outputs to SINK.late.NAME and SINK.rejected.NAME, in stream SINK.
type timeJob struct {
	name    string
	sources string // default: in.NAME.> of stream IN
	config  string // default: time: t
	window  string // default: tumbling, of 10 s
	sink    string // default: OUT
	more    string
}

func (j timeJob) file(t *testing.T) string {
	t.Helper()
	or := func(text, fallback string) string {
		if text == "" {
			return fallback
		}
		return text
	}
	return harness.File(t, j.name+".yaml", fmt.Sprintf(`name: %[1]s
sources: [%[2]s]
plugin: {ref: builtin:stats, config: {%[3]s, key: k, aggregates: {n: count}}}
window: {%[4]s}
late: {subject: %[5]s.late.%[1]s}
rejected: {subject: %[5]s.rejected.%[1]s}
sink: {stream: %[5]s, subject: "%[5]s.%[1]s.{key}"}
%[6]s
`, j.name, or(j.sources, `{stream: IN, subjects: ["in.`+j.name+`.>"]}`), or(j.config, "time: t"),
		or(j.window, "type: tumbling, size: 10s"), or(j.sink, "OUT"), j.more))
}

// serveJobs runs the jobs on a host with an embedded broker, which has stream IN.
func serveJobs(t *testing.T, jobs ...timeJob) (*harness.Host, *harness.Client) {
	t.Helper()
	var files []string
	for _, j := range jobs {
		files = append(files, j.file(t))
	}
	host := harness.Serve(t, files...)
	return host, inputClient(t, host.NATS)
}

// wantCounts waits for a job's results, and compares each as "[start,end)=n", in seconds from base.
func wantCounts(t *testing.T, client *harness.Client, job string, base int, want ...string) []harness.Message {
	t.Helper()
	msgs := client.Await("OUT", "OUT."+job+".>", len(want))
	var got []string
	for _, m := range msgs {
		r := resultOf(t, m.Data)
		got = append(got, fmt.Sprintf("[%d,%d)=%d", r.Start.Unix()-int64(base), r.End.Unix()-int64(base), r.Value.N))
		if r.Partial {
			got[len(got)-1] += " partial"
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("results of %s (-want +got):\n%s", job, diff)
	}
	return msgs
}

// wantNoLate is sound once the job's last result is stored, since outputs keep their order.
func wantNoLate(t *testing.T, client *harness.Client, job string) {
	t.Helper()
	if late := client.Read("OUT", "OUT.late."+job); len(late) > 0 {
		t.Errorf("%s has %d late records, the first %+v", job, len(late), late[0])
	}
}

// brokerClock returns the time that the broker would give a message now.
func brokerClock(client *harness.Client) time.Time { return client.Info("IN").TimeStamp }

func awaitBrokerClock(t *testing.T, client *harness.Client, at time.Time) {
	t.Helper()
	harness.Eventually(t, func() error {
		if now := brokerClock(client); !now.After(at) {
			return fmt.Errorf("the broker's clock is at %s, before %s", now, at)
		}
		return nil
	})
}

func TestAPartitionThatNeverSpokeDoesNotBlockTheRest(t *testing.T) {
	t.Parallel()
	_, client := serveJobs(t, timeJob{name: "j", more: "watermark: {partition_by: token:3, partitions: [A, B], idle_timeout: 1s}"})
	client.Publish("in.j.A", eventsAt(1, 15)...)
	// A keeps talking, so that it is B's idleness alone that frees the window.
	harness.Eventually(t, func() error {
		client.Publish("in.j.A", eventsAt(15)...)
		if len(client.Read("OUT", "OUT.j.>")) == 0 {
			return fmt.Errorf("no window has fired")
		}
		return nil
	})
	fired := wantCounts(t, client, "j", 0, "[0,10)=1")[0]
	if waited := fired.Time.Sub(client.Read("IN", ">")[0].Time); waited < time.Second {
		t.Errorf("the window fired after %s, before B was idle", waited)
	}
	client.Publish("in.j.A", eventsAt(7)...)
	if late := client.Await("OUT", "OUT.late.j", 1)[0]; late.Data != eventsAt(7)[0] {
		t.Errorf("the late record is %s", late.Data)
	}
}

func TestOneWrongClockMakesNothingLate(t *testing.T) {
	t.Parallel()
	_, client := serveJobs(t, timeJob{name: "day"}, timeJob{name: "minutes", more: "watermark: {max_future: 5s}"})
	base := int(brokerClock(client).Unix())/10*10 - 20
	for job, ahead := range map[string]int{"day": 86400, "minutes": 1800} {
		events := eventsAt(base+1, base+ahead, base+2, base+3, base+11)
		client.Publish("in."+job+".a", events...)
		wantCounts(t, client, job, base, "[0,10)=3")
		wantNoLate(t, client, job)
		got := client.Read("OUT", "OUT.rejected."+job)
		if len(got) != 1 || got[0].Data != events[1] || !strings.Contains(got[0].Header.Get("Wasmark-Reason"), "max_future") {
			t.Errorf("%s rejected %+v", job, got)
		}
	}
}

func TestABlockedSinkIsNotTakenForIdleness(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	sink := jetstream.StreamConfig{
		Name: "SLOW", Subjects: []string{"SLOW.>", "_wasmark.SLOW.>"}, AllowAtomicPublish: true, AllowRollup: true,
		MaxMsgs: 10, Discard: jetstream.DiscardNew,
	}
	client.CreateStream(sink)
	// A runs ahead, so all of B's next events are late if B is ever taken for idle. There
	// are enough windows to fill every queue between the reader and the sink.
	const windows = 4000
	client.PublishAll(func(yield func(*nats.Msg) bool) {
		for i := range windows + 1 {
			_ = yield(&nats.Msg{Subject: "in.A", Data: []byte(eventsAt(10*i + 100)[0])}) && yield(&nats.Msg{Subject: "in.B", Data: []byte(eventsAt(10 * i)[0])})
		}
	})
	job := timeJob{name: "free", sources: "{stream: IN}", more: "watermark: {partition_by: subject, partitions: [in.A, in.B], idle_timeout: 1s}"}
	blocked := job
	blocked.name, blocked.sink = "blocked", "SLOW"
	host := harness.Serve(t, "--nats", server.URL(), job.file(t), blocked.file(t))

	awaitBrokerClock(t, client, host.Await("pipeline waiting", "pipeline", "blocked").Time().Add(2*time.Second))
	sink.MaxMsgs = -1
	_, err := client.JS.UpdateStream(t.Context(), sink)
	harness.Must(t, "unblock the sink", err)

	// Once both are idle, the watermark is A's.
	want, got := client.Await("OUT", "OUT.free.>", windows+10), client.Await("SLOW", "SLOW.blocked.>", windows+10)
	if diff := cmp.Diff(bodiesOf(want, "free"), bodiesOf(got, "blocked")); diff != "" {
		t.Errorf("results (-free +blocked):\n%s", diff)
	}
	if free, blocked := len(client.Read("OUT", "OUT.late.>")), len(client.Read("SLOW", "SLOW.late.>")); free != blocked {
		t.Errorf("%d records are late behind a blocked sink, and %d behind a free one", blocked, free)
	}
}

// bodiesOf leaves out the pipeline's name.
func bodiesOf(msgs []harness.Message, pipeline string) (bodies []string) {
	for _, m := range msgs {
		bodies = append(bodies, strings.Replace(m.Data, `"pipeline":"`+pipeline+`",`, "", 1))
	}
	return bodies
}

func TestTheOrderOfGoingIdleDoesNotChangeTheWatermark(t *testing.T) {
	t.Parallel()
	// The second partition must speak before the timeout, also on a busy machine.
	const idle = "watermark: {partition_by: token:3, partitions: [A, B], idle_timeout: 4s}"
	_, client := serveJobs(t, timeJob{name: "AB", more: idle}, timeJob{name: "BA", more: idle})
	jobs, times := []string{"AB", "BA"}, map[rune]int{'A': 25, 'B': 5}
	for _, job := range jobs {
		for _, partition := range job {
			client.Publish(fmt.Sprintf("in.%s.%c", job, partition), eventsAt(times[partition])...)
		}
	}
	awaitBrokerClock(t, client, brokerClock(client).Add(4*time.Second))
	for _, job := range jobs {
		wantCounts(t, client, job, 0, "[0,10)=1")
		client.Publish("in."+job+".B", eventsAt(3)...)
		if w := client.Await("OUT", "OUT.late."+job, 1)[0].Header.Get("Wasmark-Watermark"); w != "1970-01-01T00:00:25Z" {
			t.Errorf("in the order %s the watermark is %s", job, w)
		}
	}
}

func TestDayWindowsFollowTheZone(t *testing.T) {
	t.Parallel()
	_, client := serveJobs(t, timeJob{name: "j", window: "type: calendar, unit: day, time_zone: America/New_York"})
	for _, at := range []string{"2024-03-11T03:30:00Z", "2024-03-11T04:30:00Z", "2024-03-12T04:00:00Z"} {
		client.Publish("in.j.a", `{"k":"a","t":"`+at+`"}`)
	}
	midnight := time.Date(2024, 3, 11, 4, 0, 0, 0, time.UTC)
	wantCounts(t, client, "j", int(midnight.Unix()), fmt.Sprintf("[%d,0)=1", -23*3600), "[0,86400)=1")
}

func TestEveryPartitionByWaitsForTheSlowestPartition(t *testing.T) {
	t.Parallel()
	_, client := serveJobs(t,
		timeJob{name: "none"},
		timeJob{name: "subject", more: "watermark: {partition_by: subject}"},
		timeJob{name: "token", more: "watermark: {partition_by: token:3}"},
		timeJob{name: "header", more: "watermark: {partition_by: header:Camera-Id}"},
		timeJob{name: "plugin", config: "time: t, partition: camera", more: "watermark: {partition_by: plugin}"},
	)
	// Each job finds the camera only where it is told to look.
	message := func(job, camera string, n, at int) *nats.Msg {
		m := &nats.Msg{Subject: "in." + job + ".x", Data: []byte(eventsAt(at)[0])}
		switch job {
		case "subject", "none":
			m.Subject += "." + camera
		case "token":
			m.Subject = fmt.Sprintf("in.token.%s.%d", camera, n)
		case "header":
			m.Header = nats.Header{"Camera-Id": {camera}}
		case "plugin":
			m.Data = fmt.Appendf(nil, `{"t":%d,"k":"a","camera":%q}`, at, camera)
		}
		return m
	}
	for _, job := range []string{"subject", "token", "header", "plugin", "none"} {
		client.PublishAll(slices.Values([]*nats.Msg{
			message(job, "slow", 1, 1), message(job, "fast", 2, 2), message(job, "fast", 3, 15), message(job, "slow", 4, 3), message(job, "slow", 5, 10),
		}))
		if job == "none" {
			wantCounts(t, client, job, 0, "[0,10)=2")
		} else {
			wantCounts(t, client, job, 0, "[0,10)=3")
		}
	}
}

func TestOnlyPunctuationMovesAPunctuatedWatermark(t *testing.T) {
	t.Parallel()
	_, client := serveJobs(t, timeJob{name: "j", config: "time: t, watermark: upto", more: "watermark: {strategy: punctuated}"})
	client.Publish("in.j.a", append(eventsAt(1, 95, 2), `{"t":12,"k":"a","upto":10}`, eventsAt(3)[0])...)
	if late := client.Await("OUT", "OUT.late.j", 1)[0]; late.Data != eventsAt(3)[0] || late.Header.Get("Wasmark-Watermark") != "1970-01-01T00:00:10Z" {
		t.Errorf("the late record is %+v", late)
	}
	wantCounts(t, client, "j", 0, "[0,10)=2")
}

func TestASourceThatIsFarAheadWaitsForTheOther(t *testing.T) {
	t.Parallel()
	_, client := serveJobs(t, timeJob{name: "j", sources: "{stream: IN}, {stream: BEHIND}"})
	client.CreateStream(jetstream.StreamConfig{Name: "BEHIND"})
	seconds := make([]int, 20_000)
	for i := range seconds {
		seconds[i] = i
	}
	client.Publish("in.a", eventsAt(seconds...)...)
	client.Publish("BEHIND", eventsAt(1, 2, 15, 20)...)
	wantCounts(t, client, "j", 0, "[0,10)=12", "[10,20)=11")
	wantNoLate(t, client, "j")
}

// withoutStragglers repeats a live run until one has no straggler. A broker that stalls while it stores a record
// makes one, and the results then do not follow from the stored times alone.
func withoutStragglers(t *testing.T, run func(*testing.T) (hadStraggler bool)) {
	const attempts = 5
	for range attempts {
		if !run(t) {
			return
		}
	}
	t.Errorf("each of %d live runs had a straggler", attempts)
}

func hasStraggler(o operator) bool {
	var status struct{ Counts struct{ Stragglers int } }
	o.does("status ¤ --json").decode(&status)
	return status.Counts.Stragglers > 0
}

func TestProcessingTimeWindowsFollowTheBrokersClock(t *testing.T) {
	t.Parallel()
	withoutStragglers(t, countByArrival)
}

func countByArrival(t *testing.T) (hadStraggler bool) {
	host, client := serveJobs(t, timeJob{name: "j", config: "time: $arrival", window: "type: tumbling, size: 100ms", more: "watermark: {advance_on_silence: 200ms}"})
	for range 3 {
		client.Publish("in.j.a", `{"k":"a"}`, `{"k":"a"}`)
		awaitBrokerClock(t, client, brokerClock(client).Add(100*time.Millisecond))
	}
	o := newOperator(t, host, "j")
	o.sees("status ¤", "6 read")
	if hasStraggler(o) {
		return true
	}
	want, got := map[int64]int{}, map[int64]int{}
	for _, m := range client.Read("IN", ">") {
		want[m.Time.UnixMilli()/100*100]++
	}
	for _, m := range client.Await("OUT", "OUT.j.>", len(want)) {
		r := resultOf(t, m.Data)
		got[r.Start.UnixMilli()] += r.Value.N
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("records by window (-stored +counted):\n%s", diff)
	}
	return false
}

func TestReadingAgainRepeatsALiveRunWithItsPauses(t *testing.T) {
	t.Parallel()
	withoutStragglers(t, readLiveAndAgain)
}

// readLiveAndAgain compares a live run with a second reading, unless the live run had a straggler.
func readLiveAndAgain(t *testing.T) (hadStraggler bool) {
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "TWO", Subjects: []string{"two.>"}})
	job := timeJob{name: "live", sources: "{stream: IN}, {stream: TWO}", window: "type: tumbling, size: 500ms", more: `
watermark: {lag: 50ms, partition_by: subject, idle_timeout: 300ms, advance_on_silence: 600ms}
emit: {early: 100ms}`}
	host := harness.Serve(t, "--nats", server.URL(), job.file(t))
	host.Await("pipeline started")

	// The pauses are shorter than a timer, longer than the idle timeout, and longer than the silence.
	first := brokerClock(client)
	send := func(subject, key string, at time.Time) {
		client.Publish(subject, fmt.Sprintf(`{"t":%d,"k":%q}`, at.UnixMicro(), key))
	}
	for i, pause := range []int{20, 150, 20, 400, 20, 150, 1200, 20, 400, 150} {
		now := brokerClock(client)
		send("in.a", "a", now)
		if i%3 == 0 {
			send("two.b", "b", now.Add(-200*time.Millisecond))
			send("in.c", "a", first)
		}
		awaitBrokerClock(t, client, now.Add(time.Duration(pause)*time.Millisecond))
	}
	send("in.a", "last", brokerClock(client).Add(500*time.Millisecond))
	outputs := func(name string) (results, late []string) {
		harness.Eventually(t, func() error {
			results = bodiesOf(client.Read("OUT", "OUT."+name+".>"), name)
			if !slices.ContainsFunc(results, func(r string) bool {
				return strings.Contains(r, `"key":"last"`) && strings.Contains(r, "on_time")
			}) {
				return fmt.Errorf("silence has not closed the last window of %s", name)
			}
			return nil
		})
		for _, m := range client.Read("OUT", "OUT.late."+name) {
			late = append(late, m.Data+" behind "+m.Header.Get("Wasmark-Watermark"))
		}
		return results, late
	}
	results, late := outputs("live")
	if !strings.Contains(strings.Join(results, ""), `"early"`) || len(late) == 0 {
		t.Fatalf("the live run has no early result or no late record: %q, %q", results, late)
	}

	if hasStraggler(newOperator(t, host, "live")) {
		return true
	}
	host.Stop()

	job.name = "again"
	host.Restart("--nats", server.URL(), job.file(t))
	resultsAgain, lateAgain := outputs("again")
	if diff := cmp.Diff(append(results, late...), append(resultsAgain, lateAgain...)); diff != "" {
		t.Errorf("outputs (-live +again):\n%s", diff)
	}
	return false
}

func TestTuneSamplesTheNewestMessagesOfEverySource(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	job := timeJob{name: "j", sources: `{stream: IN, subjects: ["in.j.>"]}, {stream: TWO}`}.file(t)
	tune := func(args ...string) harness.Output {
		return harness.Run(t, append([]string{"tune", job, "--nats", server.URL()}, args...)...)
	}
	client := inputClient(t, server.URL())
	if out := tune(); out.Code != 1 || !strings.Contains(out.Stderr, "sample stream TWO: the stream does not exist") {
		t.Errorf("without a stream: %+v", out)
	}
	client.CreateStream(jetstream.StreamConfig{Name: "TWO"})
	if out := tune(); out.Code != 1 || !strings.Contains(out.Stderr, "has no records") {
		t.Errorf("with empty streams: %+v", out)
	}

	client.Publish("in.j.a", eventsAt(500, 1)...)
	client.Publish("TWO", eventsAt(1)...)
	client.Publish("in.other", slices.Repeat([]string{"noise"}, 100)...)
	client.Publish("in.j.a", eventsAt(2, 14)...)
	client.Publish("TWO", eventsAt(13)...)
	client.Publish("in.other", slices.Repeat([]string{"noise"}, 100)...)
	client.Publish("in.j.b", eventsAt(9)...)
	client.Publish("in.other", "noise")
	out := tune("--sample", "5")
	for _, want := range []string{"5 events, 40.00% out of order, by up to 5s", "set watermark.lag: 3.1s", "partition_by: subject"} {
		if !strings.Contains(out.Stdout, want) {
			t.Errorf("no %q in %s%s", want, out.Stdout, out.Stderr)
		}
	}
}
