package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// wantLargest checks the largest accumulator once all values have been added. It wants none if key is empty.
func (r *rig) wantLargest(key string, kib int64, nearLimit bool) {
	r.t.Helper()
	_, err := r.Snapshot(nil)
	must(r.t, err)
	got := r.Explain(0).Largest
	if (got == nil) != (key == "") || got != nil && (got.Key != key || got.Bytes>>10 != kib || got.NearLimit != nearLimit) {
		r.t.Errorf("the largest accumulator is %+v, want %d KiB under %q", got, kib, key)
	}
}

func TestTheLargestAccumulatorIsThatOfAnOpenWindow(t *testing.T) {
	r := newRig(t, "window: {type: tumbling, size: 10s}\nwatermark: {lag: 5s}", newHolder())
	r.sendAt(0, "small", 10)
	r.wantLargest("", 0, false)
	r.sendAt(1000, "a", 20<<10)
	r.sendAt(2000, "b", 30<<10)
	r.sendAt(11_000, "c", 5<<10)
	r.wantLargest("b", 30, false)
	r.sendAt(3000, "a", 20<<10)
	r.wantLargest("a", 40, false)
	r.sendAt(15_000, "small", 10)
	r.wantLargest("c", 5, false)
	r.sendAt(25_000, "small", 10)
	r.wantLargest("", 0, false)
}

func TestASlidingWindowCountsAsWhatItsPanesMergeInto(t *testing.T) {
	r := newRig(t, "window: {type: sliding, size: 10s, slide: 1s}\nwatermark: {lag: 0s}", newHolder())
	for i := range 4 {
		r.sendAt(1000*i, "a", 10<<10)
	}
	r.wantLargest("a", 30, false)
}

func TestALargeAccumulatorGivesOneWarning(t *testing.T) {
	r := newRig(t, "window: {type: tumbling, size: 1h}\nemit: {early: 1s}\nlimits: {memory: 16MiB}", newHolder())
	var outputs []engine.Output
	for i := range 20 {
		if i == 10 {
			r.wantLargest("a\n", 1000, false)
		}
		outputs = append(outputs, r.sendAt(1000*i, "a\n", 100<<10)...)
	}
	r.wantLargest("a\n", 2000, true)
	outputs = slices.DeleteFunc(append(outputs, r.finish()...), func(o engine.Output) bool { return o.Kind != engine.Warning })
	if len(outputs) != 1 || !strings.Contains(outputs[0].Reason, `key "a\n"`) || !strings.Contains(outputs[0].Reason, "16MiB") {
		t.Errorf("the warnings are %+v", outputs)
	}
}

func TestTheLargestAccumulatorOutlastsASpillAndARestart(t *testing.T) {
	for name, window := range windowTypes {
		p := pipeline(t, window)
		e := newSavedEngine(t, p, newHolder(), engine.Options{LoadZone: time.LoadLocation, Emit: func(*engine.Output) error { return nil }})
		var batch engine.Batch
		batch.Add(record(abi.Output{Key: []byte("a"), Value: make([]byte, 2<<10)}, abi.Output{Key: []byte("b"), Value: make([]byte, 9<<10)}))
		must(t, e.Process(&batch))
		check := func(when string, e *engine.Engine) {
			if got := e.Explain(0).Largest; got == nil || got.Key != "b" || got.Bytes>>10 != 9 || *got != *e.Largest() {
				t.Errorf("%s, %s: the largest accumulator is %+v", name, when, got)
			}
		}
		must(t, e.LimitMemory(1))
		check("after a spill", e.Engine)
		must(t, e.restart(1<<20))
		check("after a restart", e.Engine)
		snapshot, err := e.checkpoint(1 << 20)
		must(t, err)
		described, err := engine.Describe(p, e.options, snapshot)
		must(t, err)
		check("in a snapshot", described)
	}
}
