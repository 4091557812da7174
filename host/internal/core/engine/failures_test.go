package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// valued returns a record with one event, whose value can make the tracer fail.
func valued(second int64, key, value string) *engine.Record {
	o := event(second*int64(time.Second), key)
	o.Value = []byte(value)
	return record(o)
}

func TestAFailedWindowShowsBeforeItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		yaml       string
		records    []*engine.Record
		start, end int64
		reason     string
	}{
		"tumbling": {
			"window: {type: tumbling, size: 100s}",
			[]*engine.Record{valued(1, "hot", "!"), valued(2, "cold", "")}, 0, 100, "add: cannot add",
		},
		"sliding": {
			"window: {type: sliding, size: 200s, slide: 50s}",
			[]*engine.Record{valued(1, "hot", "!")}, 0, 50, "add: cannot add",
		},
		"a session that grows": {
			"window: {type: session, gap: 10s}",
			[]*engine.Record{valued(1, "hot", "!"), valued(9, "hot", "")}, 1, 19, "add: cannot add",
		},
		"sessions that merge": {
			"window: {type: session, gap: 10s}\nwatermark: {lag: 1m}",
			[]*engine.Record{valued(1, "hot", "?"), valued(20, "hot", ""), valued(10, "hot", "")}, 1, 30, "merge: cannot merge",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.yaml, tracer)
			outputs := r.send(c.records...)
			snapshot, err := r.Snapshot(nil)
			must(t, err)
			outputs = append(outputs, r.send()...)
			if len(outputs) != 1 || outputs[0].Kind != engine.Warning ||
				!strings.Contains(outputs[0].Reason, `key "hot"`) || !strings.Contains(outputs[0].Reason, c.reason) {
				t.Errorf("want one warning, got %+v", outputs)
			}

			restored, err := restoreRig(t, c.yaml, snapshot)
			must(t, err)
			want := []engine.FailedWindow{{Key: "hot", Start: time.Unix(c.start, 0), End: time.Unix(c.end, 0), Reason: c.reason}}
			for _, r := range []*rig{r, restored} {
				x := r.Explain(0)
				if diff := cmp.Diff(want, x.Failed); diff != "" || x.FailedCount != 1 {
					t.Errorf("%d failed (-want +got):\n%s", x.FailedCount, diff)
				}
				r.send(valued(1000, "cold", ""))
				if x := r.Explain(0); x.FailedCount != 0 || len(x.Failed) != 0 || r.Counts().RejectedWindows == 0 {
					t.Errorf("after its end: %+v, %+v", x.Failed, r.Counts())
				}
			}
		})
	}
}

func TestAFailedMergeWarnsWithoutWaitingForASnapshot(t *testing.T) {
	r := newRig(t, "window: {type: session, gap: 10s}\nwatermark: {lag: 1m}", tracer)
	got := r.send(valued(1, "a", ""), valued(1, "b", ""), valued(1, "hot", "?"), valued(20, "hot", ""), valued(10, "hot", ""))
	if len(got) != 1 || got[0].Kind != engine.Warning {
		t.Errorf("want one warning, got %+v", got)
	}
}

func TestManyFailedWindowsAreCountedAndFewAreNamed(t *testing.T) {
	r := newRig(t, tens, tracer)
	for i := range 500 {
		r.send(valued(1, fmt.Sprint("k", i), "!"))
	}
	_, err := r.Snapshot(nil)
	must(t, err)
	if x := r.Explain(0); x.FailedCount != 500 || len(x.Failed) != engine.ShownFailures || len(r.outputs) != engine.ShownFailures {
		t.Errorf("%d failed, %d listed, %d warnings", x.FailedCount, len(x.Failed), len(r.outputs))
	}
}
