package status

import (
	"slices"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

func TestBacklogsOfShardsAreCombinedBySource(t *testing.T) {
	backlog := func(index int, unread int64) Backlog {
		return Backlog{Source: []string{"A", "B"}[index], Unread: time.Unix(unread, 0), index: index}
	}
	// The first and the last shard could not look up source A.
	got := Combine([]*Report{
		{Sources: []Backlog{backlog(1, 30)}},
		{Sources: []Backlog{backlog(0, 20), backlog(1, 40)}},
		{Sources: []Backlog{backlog(1, 10)}},
	}).Sources
	if want := []Backlog{backlog(0, 20), backlog(1, 10)}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestQueuedResultsAndFailedWindowsOfShardsAddUp(t *testing.T) {
	shard := func(n int) *Report {
		return &Report{Status: runner.Status{Queued: uint64(n), Time: &engine.Explanation{FailedCount: n}}}
	}
	if got := Combine([]*Report{shard(1), shard(2)}).Status; got.Queued != 3 || got.Time.FailedCount != 3 {
		t.Errorf("%d results are queued, and %d windows have failed", got.Queued, got.Time.FailedCount)
	}
}

func TestTheLargestAccumulatorIsThatOfAnyShard(t *testing.T) {
	shard := func(largest *engine.LargestAccumulator) *Report {
		return &Report{Status: runner.Status{Time: &engine.Explanation{Largest: largest}}}
	}
	small, large := &engine.LargestAccumulator{Bytes: 2000}, &engine.LargestAccumulator{Bytes: 3000}
	if got := Combine([]*Report{shard(nil), shard(small), shard(large), shard(small)}).Status.Time.Largest; got != large {
		t.Errorf("the largest is %+v", got)
	}
}
