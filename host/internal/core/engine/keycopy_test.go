package engine_test

import (
	"bytes"
	"maps"
	"slices"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// finishAndCompareCopy finishes an engine. It checks that a copy of the last event's key had the values that its windows then give.
func finishAndCompareCopy(d drawer, e *engine.Engine, inputs []input, got *outcome) {
	key := ""
	for _, in := range inputs {
		if len(in.Outputs) > 0 {
			key = string(in.Outputs[0].Key)
		}
	}
	copied, err := e.CopyKey(key)
	must(d, err)
	open, _, err := copied.Windows(tracer)
	must(d, err)
	sent := len(got.Results)
	must(d, e.Finish())

	// The tracer starts a value with the timing, which a copy cannot know.
	events := func(value []byte) string { return string(value[bytes.IndexByte(value, ':')+1:]) }
	want, have := map[span]string{}, map[span]string{}
	for _, r := range slices.DeleteFunc(slices.Clone(got.Results[sent:]), func(r result) bool { return r.Key != key || r.Empty }) {
		want[span{r.Start.UnixNano(), r.End.UnixNano()}] = events(r.Value)
	}
	for _, w := range open {
		bounds := span{w.Start.UnixNano(), w.End.UnixNano()}
		if _, sentAgain := want[bounds]; w.Value != nil && (!w.Fired || sentAgain) {
			have[bounds] = events(w.Value)
		}
	}
	if !maps.Equal(have, want) {
		d.Fatalf("key %q, -fired +copied:\n%s", key, cmp.Diff(want, have))
	}
}
