package backup

import (
	"context"
	"reflect"
	"slices"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// readPipeline reads a pipeline's records. It reads them twice, and fails with errChanged unless they agree on all that the
// definition and the shards have to agree on.
func (w *writer) readPipeline(ctx context.Context, name string, keys []string) (*stored.BackupPipeline, error) {
	p, err := w.readStates(ctx, name, keys)
	if err != nil {
		return nil, err
	}
	if p.Definition.Exists() {
		if err := w.readRest(ctx, p); err != nil {
			return nil, err
		}
	}
	again, err := w.readStates(ctx, name, keys)
	if err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(p.Definition, again.Definition) || !slices.EqualFunc(p.States, again.States, sameStage) {
		return nil, errChanged
	}
	return p, nil
}

func sameStage(a, b stored.BackupState) bool {
	x, y := &a.State, &b.State
	return a.Key == b.Key && x.Handover() == y.Handover() && x.Revision == y.Revision && reflect.DeepEqual(x.Halt, y.Halt)
}

func (w *writer) readStates(ctx context.Context, name string, keys []string) (*stored.BackupPipeline, error) {
	d, err := w.host.Definitions.Record(ctx, name)
	if err != nil {
		return nil, err
	}
	p := &stored.BackupPipeline{Definition: d}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(keys, d.AllKeys())))) {
		state, seq, err := w.host.States.Read(ctx, key)
		if err != nil {
			return nil, err
		}
		if seq == 0 {
			continue
		}
		if !d.Exists() || d.For(key).Deleted || state.Generation != d.Generation {
			state = stored.State{Version: state.Version, Owner: state.Owner}
		}
		state.Checkpoints = state.Checkpoints[:min(len(state.Checkpoints), 1)]
		p.States = append(p.States, stored.BackupState{Key: key, State: state})
	}
	return p, nil
}

// readRest reads the history, the recompute and the markers. Those are read after the states, so that none is behind its checkpoint.
func (w *writer) readRest(ctx context.Context, p *stored.BackupPipeline) (err error) {
	for i := range p.States {
		p.States[i].Marker, err = get[stored.Marker](ctx, w, stored.MarkerPrefix+p.States[i].Key, stored.MarkerVersion)
		if err != nil {
			return err
		}
	}
	p.Recompute, err = get[stored.Recompute](ctx, w, stored.RecomputePrefix+p.Definition.Name, stored.RecomputeVersion)
	if err != nil {
		return err
	}
	p.History, err = w.host.Definitions.Earlier(ctx, p.Definition)
	return err
}

// get returns nil if the key has no record.
func get[T any](ctx context.Context, w *writer, key string, version int) (*T, error) {
	record := new(T)
	if seq, err := w.table.Get(ctx, key, version, record); err != nil || seq == 0 {
		return nil, err
	}
	return record, nil
}

// addCheckpoint copies a state's checkpoint. It adds each segment to copied, and leaves out those that are there already.
func (w *writer) addCheckpoint(ctx context.Context, s *stored.BackupState, copied map[string][]string) error {
	if len(s.State.Checkpoints) == 0 {
		return nil
	}
	manifest, c, err := w.host.States.ReadManifest(ctx, &s.State.Checkpoints[0])
	if err != nil {
		return err
	}
	s.Segments = map[string][]string{}
	for _, segment := range c.Segments {
		for _, block := range segment.Blocks[len(copied[segment.Name]):] {
			content, err := w.host.States.ReadBlock(ctx, segment.Object, block.Extent)
			if err != nil {
				return err
			}
			digest, err := w.add(content)
			if err != nil {
				return err
			}
			copied[segment.Name] = append(copied[segment.Name], digest)
		}
		s.Segments[segment.Name] = copied[segment.Name]
	}
	s.Manifest, err = w.add(manifest)
	return err
}
