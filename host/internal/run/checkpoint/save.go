package checkpoint

import (
	"context"
	"errors"
	"slices"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// CommitCheckpoint makes ref the newest checkpoint and drops all but the one before it.
// Every output of progress must have been committed.
func (h *StateHandle) CommitCheckpoint(ctx context.Context, ref stored.CheckpointRef, progress stored.CommitProgress) error {
	return h.commit(ctx, ref, func(s *stored.State) {
		ref.Sink = progress.Sink
		s.Checkpoints = append([]stored.CheckpointRef{ref}, s.Checkpoints[:min(len(s.Checkpoints), 1)]...)
		s.Progress, s.Dirty = progress, h.maybeSent > progress.Outputs
		s.Progress.Journal = stored.JournalSince(progress.Journal, s.Checkpoints[len(s.Checkpoints)-1].Position)
	})
}

// commit makes an edit that names a new checkpoint, and then removes what is no longer kept.
func (h *StateHandle) commit(ctx context.Context, ref stored.CheckpointRef, edit func(*stored.State)) error {
	change := h.change
	if ref.SegmentsFrom > 0 && !h.inventory.listed {
		change = h.changeAfterListing
	}
	if err := change(ctx, edit); err != nil {
		return err
	}
	clear(h.inventory.uncommitted)
	h.trySweep(ctx)
	h.keepReserve(ctx, ref)
	return nil
}

// Advance moves the checkpoints' cursors forward to position, so that retention does not overtake an idle pipeline. No
// message may have been handled between the checkpoints and position.
func (h *StateHandle) Advance(ctx context.Context, position stored.InputPosition) error {
	return h.change(ctx, func(s *stored.State) {
		s.Checkpoints = slices.Clone(s.Checkpoints)
		for i := range s.Checkpoints {
			s.Checkpoints[i].Position.Cursors = position.Cursors
		}
		s.Progress.Position.Cursors = position.Cursors
	})
}

// Base is what [StateHandle.Rebase] records beside the checkpoint.
type Base struct {
	Sink      jetstream.StreamPosition // the position of the last commit
	NewMarker bool                     // see [stored.State]
}

// Rebase makes c the only state that the pipeline can go on from, in two copies
// if there is room. It is how anything other than input changes a pipeline: its
// start, a new spec or plugin, a redrive. No recovery then has to cross such a
// change. Nothing beyond c may be on its way to the sink.
//
// It writes only manifests. It fails with [stored.ErrDamaged], and changes nothing,
// if it finds a segment of c damaged. [StateHandle.Load] then skips that checkpoint.
func (h *StateHandle) Rebase(ctx context.Context, c *stored.Checkpoint, base Base) error {
	data, err := c.Encode()
	if err != nil {
		return err
	}
	if err := h.verifyUnshared(ctx, c); err != nil {
		return err
	}
	var first stored.CheckpointRef
	err = h.UntilRoom(ctx, func() (err error) {
		first, err = h.putManifestMakingRoom(ctx, c, data)
		return err
	})
	if err != nil {
		return err
	}
	refs := []stored.CheckpointRef{first}
	if second, err := h.putManifest(ctx, c, data); err == nil {
		refs = []stored.CheckpointRef{second, first}
	} else if !errors.Is(err, ErrNoRoom) {
		return err
	}
	for i := range refs {
		refs[i].Sink = base.Sink
	}
	return h.commit(ctx, first, func(s *stored.State) {
		h.maybeSent = c.Outputs
		s.Generation, s.Revision, s.Checkpoints = c.Generation, c.Revision, refs
		s.Progress = stored.CommitProgress{OutputDigest: c.OutputDigest, Sink: base.Sink}
		s.Progress.Position = c.Position
		s.Dirty, s.NewMarker, s.Stop = false, base.NewMarker, nil
	})
}

// StepBack drops the checkpoints that lie beyond what the sink has got, so that
// a recovery sends the rest again. It reports false, and does nothing, if that would leave none.
func (h *StateHandle) StepBack(ctx context.Context, sent stored.CommitProgress) (bool, error) {
	ahead := func(ref stored.CheckpointRef) bool { return ref.Outputs > sent.Outputs }
	refs := slices.DeleteFunc(slices.Clone(h.State().Checkpoints), ahead)
	if len(refs) == 0 {
		return false, nil
	}
	return true, h.change(ctx, func(s *stored.State) { s.Checkpoints, s.Progress, s.Dirty = refs, sent, true })
}

// Erase drops the checkpoints of a deleted pipeline and releases it. The record stays, so that the epochs of a new
// pipeline with the same name go on from this one's. A former shard's record goes on saying that it has handed over, or a
// host that has not heard of the resharding would start that shard afresh.
func (h *StateHandle) Erase(ctx context.Context) error {
	objects := h.store.Objects
	var info jetstream.Info
	err := h.retrier.Do(ctx, "remove checkpoints", func() (err error) {
		info, err = objects.Broker.Info(ctx, objects.Stream)
		return err
	})
	if err == nil {
		err = h.change(ctx, func(s *stored.State) {
			*s = stored.State{Version: stored.StateVersion, Owner: s.Owner, HandedOver: s.HandedOver}
		})
	}
	if err == nil {
		err = h.retrier.Do(ctx, "remove checkpoints", func() error { return objects.Remove(ctx, h.prefix(), info.Last+1) })
	}
	if err != nil {
		return err
	}
	return h.Release(ctx)
}
