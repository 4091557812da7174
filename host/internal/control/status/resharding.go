package status

import (
	"fmt"
	"slices"

	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Resharding is a change in the number of shards that is under way.
type Resharding struct {
	From, To int
	Stage    stored.ReshardingStage
	// Awaited lists the former shards that have yet to hand over or, after that, the new ones that have yet to take over.
	Awaited []int
}

// combineAll returns the report on a pipeline, given one on each of its units.
//
// During a resharding the figures are those of the former shards, because they hold every count exactly once until all the new
// shards have taken theirs over.
func combineAll(units []*Report, stage stored.ReshardingStage) *Report {
	firstNew := slices.IndexFunc(units, func(r *Report) bool { return r.Definition.Successors == nil })
	former, present := units[:firstNew], units[firstNew:]
	if len(former) == 0 {
		return combineShards(present)
	}
	r, awaited := combineShards(former), former
	r.Resharding = &Resharding{From: len(former), To: len(present), Stage: stage}
	if stage == stored.TakingOver {
		awaited = present
		worst := (&Report{Shards: present}).Worst()
		s := &r.Status
		s.Phase, s.Since, s.Cause, s.Remedy = worst.Status.Phase, worst.Status.Since, worst.Status.Cause, worst.Status.Remedy
		if s.Cause != "" && len(present) > 1 {
			s.Cause = fmt.Sprintf("%s (new shard %d)", s.Cause, *worst.Status.Shard)
		}
		r.Settled = worst.Settled
	}
	if r.Status.Phase == runner.Running || r.Status.Phase == runner.Complete {
		r.Status.Phase = runner.Starting
	}
	for shard, unit := range awaited {
		if unit.awaited {
			r.Resharding.Awaited = append(r.Resharding.Awaited, shard)
		}
	}
	return r
}

func combineShards(shards []*Report) *Report {
	if shards[0].Definition.Shards == 0 {
		return shards[0]
	}
	return Combine(shards)
}
