package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// This file makes the shards that the host splits take up a change at the same point of their input.
//
// One shard reports a rejected record, and another may own its keys. If they read it under different plugins, it could be neither
// reported nor added, or both. So each shard records where it has halted, waits for the others to do so, and reads on under the
// old program to the latest of those points. Only then does it make the change.

// awaitAllBegun keeps a shard from reading its first record until all have a checkpoint. A shard that began after a change would
// otherwise read, under the new program, what the others have read under the old.
func (r *Runner) awaitAllBegun(ctx context.Context) error {
	if r.def.Shards == 0 || r.def.Reshardings > 0 || r.desired.spec.SplitBySource() || r.loaded.Position.Handled() > 0 {
		return nil
	}
	return r.retrier.Do(ctx, "begin with the other shards", func() error { return r.checkAllBegun(ctx) })
}

func (r *Runner) checkAllBegun(ctx context.Context) error {
	for number, key := range r.def.Keys() {
		state, _, err := r.host.States.Read(ctx, key)
		switch {
		case err != nil:
			return err
		case state.Revision > r.def.Revision, state.HandedOver == r.def.Generation:
			return fatal.ErrFenced // this run's definition is out of date
		case state.Generation != r.def.Generation:
			return fmt.Errorf("all shards read the same records, and shard %d has not started yet", number)
		}
	}
	return nil
}

// mustAlign reports whether c has yet to be brought to the point at which all shards make a change.
func (r *Runner) mustAlign(c *stored.Checkpoint) bool {
	if r.def.Shards == 0 || r.aligned || r.forced || c.Spec == "" {
		return false
	}
	return r.changed(c) && !r.desired.spec.SplitBySource() && r.acceptsOtherRecords(c)
}

// acceptsOtherRecords reports whether the desired program may accept other records than that of c.
func (r *Runner) acceptsOtherRecords(c *stored.Checkpoint) bool {
	old, err := r.specOf(c)
	if err != nil {
		return false // the change reports it
	}
	p := r.desired.spec
	return c.Plugin != r.def.Plugin || !bytes.Equal(old.Plugin.Config, p.Plugin.Config) || !slices.Equal(old.Tables, p.Tables) ||
		!slices.EqualFunc(old.Sources, p.Sources, func(a, b spec.Source) bool { return a.Name() == b.Name() }) ||
		old.Watermark.MaxFuture != p.Watermark.MaxFuture || !slices.EqualFunc(old.Sources, p.Sources, sameSubjects)
}

// align brings the loaded checkpoint, which is clean, to the point at which all shards make the change.
func (r *Runner) align(ctx, stoppable context.Context) error {
	state := r.handle.State()
	if state.Halt == nil || state.Halt.Revision != r.def.Revision {
		if err := r.handle.SetHalt(stoppable, stored.Halt{Revision: r.def.Revision, Position: r.loaded.Position}); err != nil {
			return err
		}
	}
	if _, err := r.restoreForStatus(r.loaded); err != nil {
		return err
	}
	halts, err := r.awaitHalts(stoppable)
	if err != nil {
		return err
	}
	handled, latest, apart := r.loaded.Position.Handled(), int64(math.MinInt64), false
	for _, halt := range halts {
		// An earlier halt matters only if the other shard has made a change there that this one has yet to make.
		if halt.Revision > r.loaded.Revision {
			latest, apart = max(latest, halt.Position.Clock), apart || halt.Position.Handled() != handled
		}
	}
	if !apart {
		r.aligned = true
		return nil
	}
	_, err = r.execute(ctx, stoppable, &ending{readThrough: &latest, rebase: r.rebaseAligned})
	if err == nil || stoppable.Err() != nil || errors.Is(err, errStopped) || errors.Is(err, fatal.ErrFenced) || r.lostDisk.cause != nil {
		return err
	}
	// A broken plugin must not block its own fix.
	r.log.Warn("this shard takes up the change before it has read as far as the others", "cause", err)
	r.aligned = true
	return nil
}

func (r *Runner) rebaseAligned(ctx context.Context, c *stored.Checkpoint, base checkpoint.Base) error {
	r.aligned = true
	return r.rebase(ctx, c, base)
}

// awaitHalts waits until each shard has halted for this revision or has no need to, and returns their last halts.
func (r *Runner) awaitHalts(ctx context.Context) (halts []stored.Halt, err error) {
	err = r.retrier.Do(ctx, "take up the change", func() error {
		halts = nil
		for number, key := range r.def.Keys() {
			state, _, err := r.host.States.Read(ctx, key)
			if err != nil {
				return err
			}
			if state.Halt != nil {
				halts = append(halts, *state.Halt)
			}
			if r.willHalt(ctx, &state) {
				return fmt.Errorf("all shards change their plugin at the same record, and shard %d has yet to say how far it has read", number)
			}
		}
		return nil
	})
	return halts, err
}

// willHalt reports whether a shard has yet to halt for this revision. One that is stopped is not waited for.
func (r *Runner) willHalt(ctx context.Context, s *stored.State) bool {
	halted := s.Revision >= r.def.Revision || s.Halt != nil && s.Halt.Revision >= r.def.Revision
	if halted || s.Generation != r.def.Generation || s.Stop != nil || s.HandedOver == s.Generation {
		return false
	}
	c, err := r.handle.Read(ctx, s.Checkpoints[0].Object)
	return err != nil || r.acceptsOtherRecords(c)
}
