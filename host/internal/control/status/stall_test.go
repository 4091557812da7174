package status

import (
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

func TestStallNeedsAWindowThatOthersHavePassed(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	const stalled = `a window waits for partition "west" of IN, which has stalled`
	for name, c := range map[string]struct {
		change func(*Report, *engine.Explanation)
		want   string
	}{
		"one partition trails":     {func(*Report, *engine.Explanation) {}, stalled},
		"it has only just done so": {func(r *Report, _ *engine.Explanation) { r.Now = at(1009) }, ""},
		"the pipeline is paused":   {func(r *Report, _ *engine.Explanation) { r.Status.Phase = runner.Paused }, ""},
		"all input is quiet":       {func(_ *Report, x *engine.Explanation) { x.Partitions[1].Watermark = at(19) }, ""},
		"every partition is idle":  {func(_ *Report, x *engine.Explanation) { x.HeldBy = nil }, ""},
		"a long window waits more": {func(_ *Report, x *engine.Explanation) { x.Next.Start = at(-3600) }, ""},
		"but at most a minute":     {func(r *Report, x *engine.Explanation) { x.Next.Start, r.Now = at(-3600), at(1060) }, stalled},
		"the report is brief":      {func(_ *Report, x *engine.Explanation) { x.Partitions = leadingPartition(x.Partitions) }, stalled},
		"only unlisted ones send": {func(_ *Report, x *engine.Explanation) {
			x.Partitions[1].Watermark, x.PartitionCount, x.Clock = at(19), listedPartitions+1, at(1010)
		}, stalled},
		"it is in a shard": {func(r *Report, _ *engine.Explanation) {
			r.Status.Shard = new(3)
			r.Shards = []*Report{new(*r)}
		}, stalled + " (shard 3)"},
	} {
		west := engine.Partition{Source: "IN", Name: "west", Watermark: at(14), LastArrival: at(1000)}
		x := &engine.Explanation{
			HeldBy: &west, HeldSince: at(1000), Clock: at(1000), Next: &engine.DueWindow{Start: at(10), End: at(20), Needs: at(20)},
			Partitions: []engine.Partition{west, {Source: "IN", Name: "east", Watermark: at(20)}}, PartitionCount: 2,
		}
		r := &Report{Now: at(1010), Status: runner.Status{Phase: runner.Running, Time: x}}
		c.change(r, x)
		if got := r.Stall(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
