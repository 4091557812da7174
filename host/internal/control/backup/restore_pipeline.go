package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// epochLead puts a restored state ahead of every run that has written to the sink since the backup was taken.
const epochLead = 1_000_000

// restorePipeline writes the definition last, because that is what starts a run.
func (r *restorer) restorePipeline(ctx context.Context, p *stored.BackupPipeline) error {
	d := p.Definition
	if err := r.host.Definitions.ForgetDeletion(ctx, d.Name); err != nil {
		return err
	}
	for _, digest := range p.Tables {
		rows, err := r.content(digest)
		if err == nil {
			err = r.host.Tables.PutFile(ctx, d.Name, rows)
		}
		if err != nil {
			return err
		}
	}
	for i := range p.States {
		if err := r.restoreState(ctx, &p.States[i]); err != nil {
			return err
		}
	}
	if p.Recompute != nil {
		p.Recompute.Owner.Epoch += epochLead
		if err := r.table.Put(ctx, stored.RecomputePrefix+d.Name, p.Recompute); err != nil {
			return err
		}
	}
	if err := r.host.Definitions.Restore(ctx, d, p.History); err != nil || !d.Exists() {
		return err
	}
	r.done.Pipelines = append(r.done.Pipelines, d)
	return nil
}

// erasureTimeout is how long a restore waits for the hosts to erase a pipeline that has just been deleted.
const erasureTimeout = 30 * time.Second

// awaitErasure waits until no host holds, or has yet to erase, a state of the deleted pipelines. Until then, a host would erase
// the restored states too.
func (r *restorer) awaitErasure(ctx context.Context, deleted []string) error {
	if len(deleted) == 0 {
		return nil
	}
	keys, err := r.table.Keys(ctx, stored.StatePrefix+"*")
	if err != nil {
		return err
	}
	deadline := time.Now().Add(erasureTimeout)
	for _, key := range keys {
		key = strings.TrimPrefix(key, stored.StatePrefix)
		name, _ := stored.SplitKey(key)
		for pauses := store.ConflictBackoff(); slices.Contains(deleted, name); {
			state, _, err := r.host.States.Read(ctx, key)
			if err == nil && state.Host == "" && state.Generation == 0 {
				break
			}
			if time.Now().After(deadline) {
				return refusal.Errorf("nothing is restored, because %s is still being deleted: try again", name)
			}
			if err := cmp.Or(err, pauses.Wait(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *restorer) restoreState(ctx context.Context, s *stored.BackupState) error {
	present, seq, err := r.host.States.Read(ctx, s.Key)
	if err != nil {
		return err
	}
	if present.Host != "" {
		return errors.New("a pipeline of that name has just been applied")
	}
	state := s.State
	state.Host, state.Epoch = "", max(state.Epoch, present.Epoch)+epochLead
	// The pipeline may have gone on after the backup. Only its marker says how far.
	state.Dirty = state.Dirty || state.Generation > 0 && state.HandedOver != state.Generation
	if len(state.Checkpoints) > 0 {
		manifest, err := r.content(s.Manifest)
		if err != nil {
			return err
		}
		blocksOf := func(segment *stored.Segment) ([][]byte, error) { return r.blocks(s, segment) }
		ref, err := r.host.States.PutCopy(ctx, s.Key, state.Checkpoints[0], manifest, blocksOf)
		if err != nil {
			return err
		}
		state.Checkpoints = []stored.CheckpointRef{ref}
	}
	if s.Marker != nil {
		if err := r.table.Put(ctx, stored.MarkerPrefix+s.Key, s.Marker); err != nil {
			return err
		}
	}
	_, err = r.table.Swap(ctx, stored.StatePrefix+s.Key, seq, state)
	return err
}
