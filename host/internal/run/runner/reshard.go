package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// This file changes the number of shards. The new shards have other keys than the former ones, so each has a state record, a
// marker and checkpoints of its own, and the usual protocol fences it.
//
//  1. Each former shard recovers, stops wherever it is, and marks its checkpoints as handed over. It sends nothing after that.
//  2. Once all have, each new shard copies its key groups into a first checkpoint. So every output of a new shard follows all those
//     of the former ones, which a downstream pipeline relies on.
//  3. Once all new shards have a checkpoint, the former ones are erased.
//
// Each step ends in one write to a state record, and can be repeated until that write is stored.

// handOver makes the loaded checkpoint final, and reports whether it has.
func (r *Runner) handOver(ctx context.Context) (bool, error) {
	// A rebase leaves no older checkpoint to fall back to, from which a new shard would send outputs again.
	if err := r.rebase(ctx, r.loaded, r.base()); err != nil || r.loaded == nil {
		return false, err
	}
	if err := r.handle.HandOver(ctx); err != nil {
		return false, err
	}
	r.log.Info("shard handed over", "to_shards", len(r.def.Successors))
	r.observer.setPhase(Starting)
	_, err := r.restoreForStatus(r.loaded)
	return true, err
}

// beginFormer begins a former shard that has never run, so that it can hand over an empty state.
func (r *Runner) beginFormer(ctx context.Context) error {
	successors, err := r.readStates(ctx, r.def.Successors)
	if err != nil {
		return err
	}
	begun := func(s stored.State) bool { return s.Generation == r.def.Generation }
	if r.def.Reshardings > 0 || slices.ContainsFunc(successors, begun) {
		// A run that has been replaced may find the shard handed over by now.
		return cmp.Or(r.handle.Confirm(ctx), r.lostHandover("the state record of "+r.def.Key()+" is gone"))
	}
	return r.begin(ctx)
}

func (r *Runner) readStates(ctx context.Context, keys []string) ([]stored.State, error) {
	states := make([]stored.State, len(keys))
	return states, r.retrier.Do(ctx, "read the state of other shards", func() (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			states[i], _, err = r.host.States.Read(ctx, keys[i])
		}
		return err
	})
}

func (r *Runner) lostHandover(why string) error {
	return &fatal.Error{
		Cause: "the open windows cannot be taken over from the former shards: " + why,
		Remedy: "restore streams " + r.host.States.Table.Stream + " and " + r.host.States.Objects.Stream +
			" and run `wasmark resume NAME`, or start over with `wasmark apply --reset -f FILE`",
	}
}

// formerShard is a shard that has handed over some of this one's key groups.
type formerShard struct {
	*stored.Checkpoint
	number int
	groups spec.GroupRange
	base   checkpoint.Base
}

// takeOver stores a new shard's first checkpoint, which it makes from those of the former shards.
func (r *Runner) takeOver(ctx context.Context) error {
	former, err := r.loadFormerShards(ctx)
	if err != nil {
		return err
	}
	c, base := r.firstCheckpoint(former)
	p, err := r.specOf(c)
	if err != nil {
		return err
	}
	var times []engine.FormerShard
	for _, f := range former {
		time := engine.FormerShard{Shard: f.number, Shards: r.def.FormerShards, Snapshot: f.Engine}
		for _, cursor := range f.Position.Cursors {
			time.Positions = append(time.Positions, cursor.Seq)
		}
		times = append(times, time)
	}
	c.Engine, err = engine.TakeOver(p, EngineOptions(r.def, c, p), times)
	if err != nil {
		return unrestorable(err)
	}

	// The former shards have different formats if the plugin was changed while some had yet to hand over.
	var migrator Plugin
	if slices.ContainsFunc(former, func(f formerShard) bool { return !abi.Compatible(string(c.Fingerprint), string(f.Fingerprint)) }) {
		migrator, err = r.desiredPlugin(ctx)
		if err != nil {
			return err
		}
		c.Fingerprint = []byte(migrator.Fingerprint())
	}
	err = r.handle.WriteEntries(ctx, c, r.entriesOf(ctx, former, migrator))
	if errors.Is(err, stored.ErrDamaged) {
		return r.lostHandover(err.Error())
	}
	if err != nil {
		return err
	}
	r.aligned = true  // the new shards have read nothing yet
	r.CheckpointNow() // the first checkpoint does not know how many windows are open, which the status of a paused pipeline shows
	return r.rebase(ctx, c, base)
}

// loadFormerShards waits until all former shards have handed over. It returns those that owned any of this shard's key groups,
// starting with the one that had read least.
func (r *Runner) loadFormerShards(ctx context.Context) (former []formerShard, err error) {
	var states []stored.State
	err = r.retrier.Do(ctx, "take over the open windows", func() error {
		states = states[:0]
		for number, key := range r.def.FormerKeys() {
			state, _, err := r.host.States.Read(ctx, key)
			if err == nil && (state.HandedOver != r.def.Generation || state.Generation != r.def.Generation) {
				// This run may have been replaced by one that has finished the resharding, and erased the former shards.
				err = cmp.Or(r.handle.Confirm(ctx), fmt.Errorf("former shard %d has not handed them over yet", number))
			}
			if err != nil {
				return err
			}
			states = append(states, state)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p := r.desired.spec
	for number, state := range states {
		f := formerShard{number: number, groups: p.GroupsOf(number, r.def.FormerShards), base: checkpoint.Base{Sink: state.Progress.Sink}}
		if f.groups.Intersect(r.def.Groups(p)).Len() == 0 {
			continue
		}
		f.Checkpoint, err = r.readHandedOver(ctx, state.Checkpoints)
		if err != nil {
			return nil, err
		}
		former = append(former, f)
	}
	slices.SortStableFunc(former, func(a, b formerShard) int {
		return cmp.Or(cmp.Compare(a.Position.Clock, b.Position.Clock), cmp.Compare(a.Position.Handled(), b.Position.Handled()))
	})
	return former, nil
}

// readHandedOver reads either copy of a former shard's last checkpoint.
func (r *Runner) readHandedOver(ctx context.Context, copies []stored.CheckpointRef) (*stored.Checkpoint, error) {
	for _, ref := range copies {
		if c, err := r.handle.Read(ctx, ref.Object); !errors.Is(err, stored.ErrDamaged) {
			return c, err
		}
	}
	return nil, r.lostHandover("a checkpoint is damaged or missing")
}

// firstCheckpoint returns a new shard's first checkpoint, without the engine's state. It lies at the least position of the former
// shards, and has the oldest of their programs, so that the rebase deals with all that has changed since.
func (r *Runner) firstCheckpoint(former []formerShard) (*stored.Checkpoint, checkpoint.Base) {
	least, oldest := former[0], slices.MinFunc(former, func(a, b formerShard) int { return cmp.Compare(a.Revision, b.Revision) })
	c := &stored.Checkpoint{
		Identity: r.handle.State().Identity, Generation: r.def.Generation, Rules: engine.NewestRules,
		Revision: oldest.Revision, Spec: oldest.Spec, Plugin: oldest.Plugin, Fingerprint: oldest.Fingerprint,
		Bindings: least.Bindings, Position: least.Position.Clone(), Redriven: least.Redriven,
	}
	for _, f := range former {
		for i, cursor := range f.Position.Cursors {
			own := &c.Position.Cursors[i]
			if cursor.Seq < own.Seq {
				*own = cursor
			}
			own.Ended = false // the shard finds the end again, and so tells downstream pipelines of it
		}
		if f.From != nil && (c.From == nil || *c.From < *f.From) {
			c.From = f.From
		}
		if r.def.Groups(r.desired.spec).Has(f.groups.First) { // as with the engine's counts
			c.Oversized += f.Oversized
		}
	}
	return c, oldest.base
}

// entriesOf yields the entries that former shards have in this shard's key groups. If migrator is not nil, it converts those of
// other formats to its own.
func (r *Runner) entriesOf(ctx context.Context, former []formerShard, migrator Plugin) iter.Seq2[[]byte, error] {
	own := r.def.Groups(r.desired.spec)
	return func(yield func([]byte, error) bool) {
		for _, f := range former {
			for entries, err := range r.handle.Entries(ctx, f.Checkpoint, func(group uint16) bool { return own.Has(int(group)) }) {
				if err == nil && migrator != nil && !abi.Compatible(migrator.Fingerprint(), string(f.Fingerprint)) {
					entries, err = r.migrateFormer(&f, migrator, entries)
				}
				if !yield(entries, err) {
					return
				}
			}
		}
	}
}

func (r *Runner) migrateFormer(f *formerShard, plugin Plugin, entries []byte) ([]byte, error) {
	old, err := r.specOf(f.Checkpoint)
	if err == nil {
		entries, err = engine.Migrate(plugin, f.Fingerprint, old.Plugin.Config, entries, math.MinInt64)
	}
	if err != nil {
		return nil, fmt.Errorf("the plugin cannot take over the open windows of former shard %d: %w", f.number, err)
	}
	return entries, nil
}
