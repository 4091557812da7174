package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// Some partition is always the last to pass a window's end. It counts as stalled only when the watermark has not moved for
// the length of the window, clamped to these bounds.
const shortestStall, longestStall = 10 * time.Second, time.Minute

// listedPartitions is how many partitions a runner's status lists, those furthest behind first.
const listedPartitions = 50

// Stall names the partition that has long kept a window from firing although
// other partitions have passed its end. It is empty if there is none. A
// pipeline whose whole input is quiet has not stalled.
func (r *Report) Stall() string {
	for _, shard := range r.Shards {
		if stall := shard.Stall(); stall != "" {
			return fmt.Sprintf("%s (shard %d)", stall, *shard.Status.Shard)
		}
	}
	x := r.Status.Time
	if r.Shards != nil || r.Status.Phase != runner.Running || x == nil || x.HeldBy == nil || x.Next == nil {
		return ""
	}
	hasPassed := func(p engine.Partition) bool { return !p.Watermark.Before(x.Next.Needs) }
	threshold := min(max(x.Next.End.Sub(x.Next.Start), shortestStall), longestStall)
	if hasPassed(*x.HeldBy) || r.Now.Sub(x.HeldSince) < threshold {
		return ""
	}
	// The watermarks of unlisted partitions are unknown. If the arrival clock has moved on, they are still sending.
	othersSend := x.PartitionCount > listedPartitions && x.Clock.Sub(later(x.HeldBy.LastArrival, x.HeldSince)) >= threshold
	if !othersSend && !slices.ContainsFunc(x.Partitions, hasPassed) {
		return ""
	}
	holder := x.HeldBy.Source
	if x.HeldBy.Name != "" {
		holder = fmt.Sprintf("partition %q of %s", x.HeldBy.Name, holder)
	}
	return "a window waits for " + holder + ", which has stalled"
}

// leadingPartition returns only the partition with the greatest watermark, which is all that Stall needs of the list.
func leadingPartition(partitions []engine.Partition) []engine.Partition {
	if len(partitions) == 0 {
		return nil
	}
	return []engine.Partition{slices.MaxFunc(partitions, func(a, b engine.Partition) int { return a.Watermark.Compare(b.Watermark) })}
}
