package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// phasesBySeverity lists the phases, worst first. A sharded pipeline has the worst phase of any of its shards.
var phasesBySeverity = []runner.Phase{
	runner.Stopped, Unknown, runner.Waiting, runner.Starting, runner.Recovering, runner.Running, runner.Paused, runner.Complete,
}

// Combine returns the report on a pipeline, given one on each of its shards.
func Combine(shards []*Report) *Report {
	r := &Report{Definition: shards[0].Definition, Pipeline: shards[0].Pipeline, Now: shards[0].Now, Settled: true, Shards: shards}
	worst, s := &r.Worst().Status, &r.Status
	*s = runner.Status{
		Name: worst.Name, Generation: worst.Generation, Revision: worst.Revision, Phase: worst.Phase, Since: worst.Since,
		Cause: worst.Cause, Remedy: worst.Remedy, Redrive: runner.Redrive{Through: worst.Redrive.Through}, Time: combineTimes(shards),
	}
	if s.Cause != "" && !r.Alike() {
		s.Cause = fmt.Sprintf("%s (shard %d)", s.Cause, *worst.Shard)
	}
	var hosts []string
	for _, shard := range shards {
		own := &shard.Status
		r.Settled = r.Settled && shard.Settled
		if own.Host != "" {
			hosts = append(hosts, own.Host)
		}
		if own.SwapError != "" && s.SwapError == "" {
			s.SwapError = fmt.Sprintf("%s (shard %d)", own.SwapError, *own.Shard)
		}
		s.Revision, s.Counts = min(s.Revision, own.Revision), s.Counts.Plus(own.Counts)
		s.OpenWindows, s.StateBytes = s.OpenWindows+own.OpenWindows, s.StateBytes+own.StateBytes
		s.StateInMemory, s.StateOnDisk = s.StateInMemory+own.StateInMemory, s.StateOnDisk+own.StateOnDisk
		s.Queued += own.Queued
		if own.Tables != nil {
			s.Tables = own.Tables
		}
		s.Late, s.Rejected = append(s.Late, own.Late...), append(s.Rejected, own.Rejected...)
		a, b := &s.Redrive, own.Redrive
		a.Through, a.Records, a.Aggregated = min(a.Through, b.Through), a.Records+b.Records, a.Aggregated+b.Aggregated
		a.Skipped, a.Late, a.Rejected = a.Skipped+b.Skipped, a.Late+b.Late, a.Rejected+b.Rejected
		r.addBacklogs(shard.Sources)
	}
	slices.Sort(hosts)
	s.Host = strings.Join(slices.Compact(hosts), ", ")
	for _, samples := range [][]runner.Sample{s.Late, s.Rejected} {
		slices.SortStableFunc(samples, func(a, b runner.Sample) int { return cmp.Compare(a.Position, b.Position) })
	}
	return r
}

// Worst returns the shard whose phase is the pipeline's.
func (r *Report) Worst() *Report {
	return slices.MinFunc(r.Shards, func(a, b *Report) int {
		return slices.Index(phasesBySeverity, a.Status.Phase) - slices.Index(phasesBySeverity, b.Status.Phase)
	})
}

// Alike reports whether all shards are in one phase, for one cause.
func (r *Report) Alike() bool {
	first := &r.Shards[0].Status
	return !slices.ContainsFunc(r.Shards, func(s *Report) bool { return s.Status.Phase != first.Phase || s.Status.Cause != first.Cause })
}

// addBacklogs keeps, of each source, the backlog of the shard that is furthest behind.
func (r *Report) addBacklogs(backlogs []Backlog) {
	for _, b := range backlogs {
		// A shard's list lacks the sources that it could not look up.
		i, found := slices.BinarySearchFunc(r.Sources, b.index, func(other Backlog, index int) int { return other.index - index })
		if !found {
			r.Sources = slices.Insert(r.Sources, i, b)
		} else if oldest := r.Sources[i].Unread; !b.Unread.IsZero() && (oldest.IsZero() || b.Unread.Before(oldest)) {
			r.Sources[i] = b
		}
	}
}

// combineTimes merges the shards' explanations into one that lists each shard as if it were a partition. It returns nil
// while no shard has loaded its state.
func combineTimes(shards []*Report) *engine.Explanation {
	x, loaded := &engine.Explanation{PartitionCount: len(shards)}, false
	for i, shard := range shards {
		own := cmp.Or(shard.Status.Time, &engine.Explanation{})
		loaded = loaded || shard.Status.Time != nil
		line := engine.Partition{Name: fmt.Sprint("shard ", i), Shard: &i, State: watermark.Active.String(), Watermark: own.Watermark}
		if own.Finished {
			line.State = watermark.Ended.String()
		} else if own.Watermark.IsZero() {
			line.State = watermark.Waiting.String()
		}
		for _, p := range own.Partitions {
			line.Lag, line.LastArrival = max(line.Lag, p.Lag), later(line.LastArrival, p.LastArrival)
		}
		x.Partitions, x.Windows = append(x.Partitions, line), append(x.Windows, own.Windows...)
		x.Clock, x.OpenWindows = later(x.Clock, own.Clock), x.OpenWindows+own.OpenWindows
		x.FailedCount, x.Failed = x.FailedCount+own.FailedCount, append(x.Failed, own.Failed...)
		x.KeyCount, x.Keys = x.KeyCount+own.KeyCount, append(x.Keys, own.Keys...)
		if own.Largest != nil && (x.Largest == nil || own.Largest.Bytes > x.Largest.Bytes) {
			x.Largest = own.Largest
		}
		if own.Next != nil && (x.Next == nil || own.Next.Needs.Before(x.Next.Needs)) {
			x.Next = own.Next
		}
	}
	if !loaded {
		return nil
	}
	ended := func(p engine.Partition) bool {
		own := shards[*p.Shard].Status.Time
		return own != nil && own.Finished
	}
	// The shard that is furthest behind comes first, and those that have ended come last.
	slices.SortStableFunc(x.Partitions, func(a, b engine.Partition) int {
		switch {
		case ended(a) == ended(b):
			return a.Watermark.Compare(b.Watermark)
		case ended(a):
			return 1
		}
		return -1
	})
	slices.SortFunc(x.Windows, func(a, b engine.OpenWindow) int { return cmp.Or(a.End.Compare(b.End), a.Start.Compare(b.Start)) })
	x.Windows = slices.CompactFunc(x.Windows, func(a, b engine.OpenWindow) bool { return a.End.Equal(b.End) && a.Start.Equal(b.Start) })
	x.Windows = x.Windows[:min(len(x.Windows), engine.ShownWindows)]
	x.Failed = x.Failed[:min(len(x.Failed), engine.ShownFailures)]
	slices.SortStableFunc(x.Keys, func(a, b engine.KeyWatermark) int { return a.Watermark.Compare(b.Watermark) })
	x.Keys = x.Keys[:min(len(x.Keys), engine.ShownKeys)]
	least := x.Partitions[0]
	x.Watermark, x.Finished = least.Watermark, ended(least)
	if !x.Finished {
		x.HeldBy = &least
		if own := shards[*least.Shard].Status.Time; own != nil {
			x.HeldSince = own.HeldSince
		}
	}
	return x
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
