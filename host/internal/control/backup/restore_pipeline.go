package backup

import (
	"context"
	"errors"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// epochLead puts a restored state ahead of every run that has written to the sink since the backup was taken.
const epochLead = 1_000_000

// restorePipeline writes the definition last, because that is what starts a run.
func (r *restorer) restorePipeline(ctx context.Context, p *stored.BackupPipeline) error {
	d := p.Definition
	for _, s := range p.States {
		if _, _, err := r.unusedState(ctx, s.Key); err != nil {
			return err
		}
	}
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

// unusedState reads a state record, and fails if a host holds it or has yet to erase it.
func (r *restorer) unusedState(ctx context.Context, key string) (state stored.State, seq uint64, err error) {
	state, seq, err = r.host.States.Read(ctx, key)
	if err != nil {
		return state, seq, err
	}
	name, _ := stored.SplitKey(key)
	d, err := r.host.Definitions.Record(ctx, name)
	if err == nil && (state.Host != "" || d.Revision > 0 && state.Generation > 0) {
		err = errors.New("a pipeline of that name is still being deleted, or has just been applied")
	}
	return state, seq, err
}

func (r *restorer) restoreState(ctx context.Context, s *stored.BackupState) error {
	present, seq, err := r.unusedState(ctx, s.Key)
	if err != nil {
		return err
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
		if err := r.table.Put(ctx, markerKey(s.Key), s.Marker); err != nil {
			return err
		}
	}
	_, err = r.table.Swap(ctx, stored.StatePrefix+s.Key, seq, state)
	return err
}
