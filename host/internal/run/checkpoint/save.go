package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Point makes ref the newest checkpoint and drops all but the one before it.
// Every output of progress must have been committed.
func (k *Keeper) Point(ctx context.Context, ref stored.Ref, progress stored.Progress) error {
	err := k.change(ctx, func(s *stored.State) {
		ref.Sink = progress.Sink
		s.Checkpoints = append([]stored.Ref{ref}, s.Checkpoints[:min(len(s.Checkpoints), 1)]...)
		s.Progress, s.Dirty = progress, k.sending > progress.Outputs
		s.Progress.Journal = stored.JournalSince(progress.Journal, s.Checkpoints[len(s.Checkpoints)-1].Cut)
	})
	if err == nil {
		k.sweep(ctx)
	}
	return err
}

// Advance moves the checkpoints' sequences up to those of cut, before which
// nothing has been handled that they do not hold.
func (k *Keeper) Advance(ctx context.Context, cut stored.Cut) error {
	return k.change(ctx, func(s *stored.State) {
		s.Checkpoints = slices.Clone(s.Checkpoints)
		for i := range s.Checkpoints {
			s.Checkpoints[i].Cut.Cursors = cut.Cursors
		}
		s.Progress.Cut.Cursors = cut.Cursors
	})
}

// Base says what a pipeline goes on with after [Keeper.Rebase], beside its checkpoint.
type Base struct {
	Sink      jetstream.Stamp // the position of the last commit
	NewMarker bool            // see [State]
}

// Rebase makes c the only state that the pipeline can go on from, in two copies
// if there is room. It is how anything other than input changes a pipeline: its
// start, a new spec or plugin, a redrive. No recovery then has to cross such a
// change. Nothing beyond c may be on its way to the sink.
func (k *Keeper) Rebase(ctx context.Context, c *stored.Checkpoint, base Base) error {
	data, err := c.Encode()
	if err != nil {
		return err
	}
	var first stored.Ref
	err = k.UntilRoom(ctx, func() (err error) {
		first, err = k.putMakingRoom(ctx, c, data)
		return err
	})
	if err != nil {
		return err
	}
	refs := []stored.Ref{first}
	if second, err := k.put(ctx, c, data); err == nil {
		refs = []stored.Ref{second, first}
	} else if !errors.Is(err, ErrNoRoom) {
		return err
	}
	for i := range refs {
		refs[i].Sink = base.Sink
	}
	err = k.change(ctx, func(s *stored.State) {
		k.sending = c.Outputs
		s.Generation, s.Revision, s.Checkpoints = c.Generation, c.Revision, refs
		s.Progress = stored.Progress{Tally: c.Tally, Route: stored.Route{Cut: c.Cut}, Sink: base.Sink}
		s.Dirty, s.NewMarker, s.Stop = false, base.NewMarker, nil
	})
	if err == nil {
		k.sweep(ctx)
	}
	return err
}

// StepBack drops the checkpoints that lie beyond what the sink has got, so that
// a recovery sends the rest again. It reports false, and does nothing, if that would leave none.
func (k *Keeper) StepBack(ctx context.Context, sent stored.Progress) (bool, error) {
	refs := slices.DeleteFunc(slices.Clone(k.State().Checkpoints), func(ref stored.Ref) bool { return ref.Outputs > sent.Outputs })
	if len(refs) == 0 {
		return false, nil
	}
	return true, k.change(ctx, func(s *stored.State) { s.Checkpoints, s.Progress, s.Dirty = refs, sent, true })
}

// Erase drops the checkpoints of a deleted pipeline and lets go of it. The
// record stays, so that a pipeline of the same name carries on its epochs.
func (k *Keeper) Erase(ctx context.Context) error {
	objects := k.store.Objects
	var info jetstream.Info
	err := k.waits.Retry(ctx, "remove checkpoints", func() (err error) {
		info, err = objects.Broker.Info(ctx, objects.Stream)
		return err
	})
	if err == nil {
		err = k.change(ctx, func(s *stored.State) { *s = stored.State{Version: stored.StateVersion, Owner: s.Owner} })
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
	// If the stream has gone back, the newer one can have the lower sequence.
	first := slices.MinFunc(k.State().Checkpoints, func(a, b stored.Ref) int { return cmp.Compare(a.First, b.First) }).First
	err := k.store.Objects.Remove(ctx, k.prefix(), first)
	if err != nil && ctx.Err() == nil && k.waits.Changed != nil {
		k.waits.Changed("remove old checkpoints", err)
	}
}

func (k *Keeper) prefix() string { return "checkpoint." + k.pipeline }
