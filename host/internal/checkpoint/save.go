package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/commit"
	"github.com/wasmark/wasmark/host/internal/intake"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// Put uploads c under a name that is used once. It counts for nothing until
// [Keeper.Point] is called with what this returns.
func (k *Keeper) Put(ctx context.Context, c *Checkpoint) (Ref, error) {
	data, err := c.Encode()
	if err != nil {
		return Ref{}, err
	}
	return k.put(ctx, c, data)
}

func (k *Keeper) put(ctx context.Context, c *Checkpoint, data []byte) (Ref, error) {
	ref := Ref{Cut: c.Cut, Outputs: c.Outputs, Plugin: c.Plugin}
	name := k.prefix() + "." + rand.Text()
	err := k.waits.Retry(ctx, "write a checkpoint", func() (err error) {
		ref.Object, err = k.store.Objects.Put(ctx, name, data)
		return err
	})
	return ref, err
}

// Point makes ref the newest checkpoint and drops all but the one before it.
// Every output of progress must have been committed.
func (k *Keeper) Point(ctx context.Context, ref Ref, progress commit.Progress) error {
	err := k.change(ctx, func(s *State) {
		s.Checkpoints = append([]Ref{ref}, s.Checkpoints[:min(len(s.Checkpoints), 1)]...)
		s.Progress, s.Dirty = progress, k.sending > progress.Outputs
		s.Progress.Journal = Since(progress.Journal, s.Checkpoints[len(s.Checkpoints)-1].Cut)
	})
	if err == nil {
		k.sweep(ctx)
	}
	return err
}

// Advance moves the checkpoints' sequences up to those of cut, before which
// nothing has been handled that they do not hold.
func (k *Keeper) Advance(ctx context.Context, cut intake.Cut) error {
	return k.change(ctx, func(s *State) {
		s.Checkpoints = slices.Clone(s.Checkpoints)
		for i := range s.Checkpoints {
			s.Checkpoints[i].Cut.Cursors = cut.Cursors
		}
		s.Progress.Cut.Cursors = cut.Cursors
	})
}

// Rebase makes c the only state that the pipeline can go on from, in two
// copies. It is how anything other than input changes a pipeline: its start, a
// new spec or plugin, a redrive. No recovery then has to cross such a change.
// Nothing beyond c may be on its way to the sink.
func (k *Keeper) Rebase(ctx context.Context, c *Checkpoint, generation uint64) error {
	data, err := c.Encode()
	if err != nil {
		return err
	}
	var refs [2]Ref
	for i := range refs {
		if refs[len(refs)-1-i], err = k.put(ctx, c, data); err != nil {
			return err
		}
	}
	err = k.change(ctx, func(s *State) {
		k.sending = c.Outputs
		s.Generation, s.Revision, s.Checkpoints = generation, c.Revision, refs[:]
		s.Progress = commit.Progress{Tally: c.Tally, Route: commit.Route{Cut: c.Cut}}
		s.Dirty, s.Stop = false, nil
	})
	if err == nil {
		k.sweep(ctx)
	}
	return err
}

// Erase drops the checkpoints of a deleted pipeline and lets go of it. The
// record stays, so that a pipeline of the same name carries on its epochs.
func (k *Keeper) Erase(ctx context.Context) error {
	objects := k.store.Objects
	var info stream.Info
	err := k.waits.Retry(ctx, "remove checkpoints", func() (err error) {
		info, err = objects.Broker.Info(ctx, objects.Stream)
		return err
	})
	if err == nil {
		err = k.change(ctx, func(s *State) { *s = State{Version: StateVersion, Owner: s.Owner} })
	}
	if err == nil {
		err = k.waits.Retry(ctx, "remove checkpoints", func() error { return objects.Remove(ctx, k.prefix(), info.Last+1) })
	}
	if err != nil {
		return err
	}
	return k.Release(ctx)
}

// sweep removes the checkpoints that are no longer kept, and interrupted
// uploads. If it fails, the next one makes up for it.
func (k *Keeper) sweep(ctx context.Context) {
	refs := k.State().Checkpoints
	err := k.store.Objects.Remove(ctx, k.prefix(), refs[len(refs)-1].First)
	if err != nil && ctx.Err() == nil && k.waits.Changed != nil {
		k.waits.Changed("remove old checkpoints", err)
	}
}

// Load returns the newest checkpoint that can be read. It tells damaged why it passed over a newer one.
func (k *Keeper) Load(ctx context.Context, damaged func(error)) (*Checkpoint, error) {
	var causes []string
	for i, ref := range k.State().Checkpoints {
		var data []byte
		var fault error
		err := k.waits.Retry(ctx, "read a checkpoint", func() (err error) {
			if data, err = k.store.Objects.Get(ctx, ref.Object); !errors.Is(err, stream.ErrNoMessage) {
				return err
			}
			// A newer run may have swept it away.
			fault = fmt.Errorf("%w: %w", ErrDamaged, err)
			return k.Confirm(ctx)
		})
		if err != nil {
			return nil, err
		}
		var c *Checkpoint
		if fault == nil {
			c, fault = Decode(data)
		}
		if fault == nil {
			c.Cut.Cursors = slices.Clone(ref.Cut.Cursors)
			k.mu.Lock()
			k.state.Checkpoints = k.state.Checkpoints[i:]
			k.mu.Unlock()
			return c, nil
		}
		if !errors.Is(fault, ErrDamaged) {
			return nil, fault
		}
		fault = fmt.Errorf("%s is %w", ref.Name, fault)
		damaged(fault)
		causes = append(causes, fault.Error())
	}
	return nil, &stream.Halt{
		Cause: "no checkpoint can be read: " + strings.Join(causes, "; "),
		WayOn: "restore stream " + k.store.Objects.Stream + " and run `wasmark resume NAME`, or start over with `wasmark apply --reset -f FILE`",
	}
}

func (k *Keeper) prefix() string { return "checkpoint." + k.pipeline }

// Since returns the part of a journal that a run from cut has yet to pass.
func Since(journal []intake.Cut, cut intake.Cut) []intake.Cut {
	for len(journal) > 0 && !cut.Before(journal[0]) {
		journal = journal[1:]
	}
	return journal
}
