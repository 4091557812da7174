package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// countJob is a pipeline that counts the events of stream IN by key, in windows
// of 10 s, into stream OUT. Lines of more are added to it.
func countJob(t *testing.T, more ...string) string {
	t.Helper()
	return harness.File(t, "count.yaml", `name: count
sources: [{stream: IN}]
plugin:
  ref: builtin:stats
  config: {time: t, key: k, aggregates: {n: count}}
window: {type: tumbling, size: 10s}
sink: {stream: OUT, subject: "out.count.{key}"}
`+strings.Join(more, "\n"))
}

// inputClient connects to a broker and creates stream IN there.
func inputClient(t *testing.T, url string) *harness.Client {
	t.Helper()
	client := harness.Connect(t, url)
	client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
	return client
}

// eventsAt returns an event of key "a" for each time, in seconds.
func eventsAt(seconds ...int) []string {
	events := make([]string, len(seconds))
	for i, s := range seconds {
		events[i] = fmt.Sprintf(`{"t":%d,"k":"a"}`, s)
	}
	return events
}

type result struct {
	Key        string
	Start, End time.Time
	Timing     string
	Generation int
	Revision   int
	Partial    bool
	Value      struct {
		N     int
		Total float64
	}
}

func resultOf(t *testing.T, data string) (r result) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &r); err != nil {
		t.Fatalf("%v in the result %s", err, data)
	}
	return r
}

// wantWindows waits for the results of countJob, and compares them, each as "[start,end)=n".
func wantWindows(t *testing.T, client *harness.Client, want ...string) {
	t.Helper()
	var got []string
	for _, m := range client.Await("OUT", "out.count.>", len(want)) {
		r := resultOf(t, m.Data)
		got = append(got, fmt.Sprintf("[%d,%d)=%d", r.Start.Unix(), r.End.Unix(), r.Value.N))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("results (-want +got):\n%s", diff)
	}
}
