package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestManyPipelinesShareAReaderAndAFewSinkSubjects(t *testing.T) {
	const pipelines = 110
	r := newRig(t, jetstream.StreamConfig{})
	r.CreateStream(jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"late.other"}})
	var stages []string
	for i := range pipelines {
		stage := chainStage(fmt.Sprint("p", i), "", "10s", fmt.Sprintf("late: {subject: late.p%d}", i))
		stages = append(stages, strings.Replace(stage, "stream: IN", fmt.Sprintf("stream: IN, subjects: [in.p%d]", i), 1))
	}
	r.serve("--lease", "1m", chainFile(t, stages...))
	for i := range pipelines {
		r.Publish(fmt.Sprint("in.p", i), append(slices.Repeat(eventsAt(1), i+1), eventsAt(11)...)...)
	}
	for _, m := range r.Await("OUT", "OUT.*.*", pipelines) {
		if want := fmt.Sprintf("OUT.p%d.a", resultOf(t, m.Data).Value.N-1); m.Subject != want {
			t.Errorf("%s has the result of %s", m.Subject, want)
		}
	}
	// A wildcard for the late records would take the other stream's subject, so those stay listed.
	if subjects := r.Info("OUT").Config.Subjects; !slices.Contains(subjects, "OUT.*.*") || slices.Contains(subjects, "late.*") {
		t.Errorf("the sink's subjects are %v", subjects)
	}
	harness.Eventually(t, func() error {
		if n := r.Info("IN").State.Consumers; n != 1 {
			return fmt.Errorf("the source has %d consumers", n)
		}
		return nil
	})
}
