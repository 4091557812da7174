package checkpoint

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// inventory is what a run knows of its pipeline's segments. Its maps stay nil for a pipeline that has none.
//
// A run removes a segment only if it knew of it before one of its own writes to the state record, and that write kept no
// manifest that names it. Such a segment cannot be a later run's, because the write would have failed.
type inventory struct {
	// known has the first sequence of each segment that may be stored. It lacks those of interrupted uploads unless listed is set.
	known  map[string]uint64
	listed bool

	manifests   map[string][]stored.Segment // those that name segments, once they have been read or written
	uncommitted map[string]bool             // uploaded for a checkpoint that is not committed yet
	sound       map[string]bool             // written or read in full
	damaged     map[string]error

	leftoversRemoved bool
	reserveTried     bool
}

// set is m[key] = value for a map that may be nil.
func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func (v *inventory) noteManifest(name string, segments []stored.Segment) {
	if len(segments) > 0 {
		set(&v.manifests, name, segments)
	}
	for _, segment := range segments {
		set(&v.known, segment.Name, segment.First)
	}
}

func (v *inventory) forget(segment string) {
	delete(v.known, segment)
	delete(v.sound, segment)
	delete(v.uncommitted, segment)
}

func keeps(s *stored.State, manifest string) bool {
	return slices.ContainsFunc(s.Checkpoints, func(ref stored.CheckpointRef) bool { return ref.Name == manifest })
}

// lowestSequences returns the lowest sequence of some checkpoints' manifests, and that of their segments, which is 0 if they
// have none. If the stream has gone back, a newer checkpoint can have the lower sequence.
func lowestSequences(refs []stored.CheckpointRef) (manifests, segments uint64) {
	manifests = math.MaxUint64
	for _, ref := range refs {
		manifests = min(manifests, ref.First)
		if segments == 0 || ref.SegmentsFrom > 0 && ref.SegmentsFrom < segments {
			segments = ref.SegmentsFrom
		}
	}
	return manifests, segments
}

// segmentsOf returns the names of the segments of some checkpoints. A manifest that is damaged names none.
func (h *StateHandle) segmentsOf(ctx context.Context, refs []stored.CheckpointRef) (map[string]bool, error) {
	names := map[string]bool{}
	for _, ref := range refs {
		if ref.SegmentsFrom > 0 && h.inventory.manifests[ref.Name] == nil {
			c, err := h.Read(ctx, ref.Object)
			if errors.Is(err, stored.ErrDamaged) {
				continue
			}
			if err != nil {
				return nil, err
			}
			h.inventory.noteManifest(ref.Name, c.Segments)
		}
		for _, segment := range h.inventory.manifests[ref.Name] {
			names[segment.Name] = true
		}
	}
	return names, nil
}

// changeAfterListing is change, and adds to the inventory all the segments that were stored before it.
func (h *StateHandle) changeAfterListing(ctx context.Context, edit func(*stored.State)) error {
	objects, err := h.list(ctx, segmentPrefix(h.pipeline))
	if err == nil {
		err = h.change(ctx, edit)
	}
	if err != nil {
		return err
	}
	for _, object := range objects {
		if _, known := h.inventory.known[object.Name]; !known {
			set(&h.inventory.known, object.Name, object.First)
		}
	}
	h.inventory.listed = true
	return nil
}

// removeLeftovers removes the segments that earlier runs uploaded and never committed. It precedes a run's first segment, or
// a host that keeps dying in a long checkpoint would fill the storage.
func (h *StateHandle) removeLeftovers(ctx context.Context) error {
	refs := h.State().Checkpoints
	if h.inventory.leftoversRemoved || len(refs) == 0 {
		return nil
	}
	h.inventory.leftoversRemoved = true
	if err := h.changeAfterListing(ctx, func(*stored.State) {}); err != nil {
		return err
	}
	// If the stream has gone back, the segments that the state does not name may be all that can still be restored.
	if held, _ := h.store.Objects.Holds(ctx, refs[0].Object); !held {
		return nil
	}
	return h.retrier.Do(ctx, uploadStep, func() error { return h.sweepSegments(ctx) })
}

// trySweep calls sweep. If that fails, the next one makes up for it.
func (h *StateHandle) trySweep(ctx context.Context) {
	err := h.sweep(ctx)
	if err != nil && ctx.Err() == nil && h.retrier.OnChange != nil {
		h.retrier.OnChange("remove old checkpoints", err)
	}
}

// sweep removes the checkpoints that are no longer kept, and interrupted uploads.
func (h *StateHandle) sweep(ctx context.Context) error {
	objects := h.store.Objects
	manifests, segments := lowestSequences(h.State().Checkpoints)
	if segments == 0 && len(h.inventory.uncommitted) == 0 {
		if err := objects.Remove(ctx, h.prefix(), manifests); err != nil {
			return err
		}
		maps.DeleteFunc(h.inventory.known, func(_ string, first uint64) bool { return first < manifests })
		h.inventory.reserveTried = false
	} else if err := objects.RemoveListed(ctx, h.prefix(), manifests); err != nil {
		return err
	}
	return h.sweepSegments(ctx)
}

// sweepSegments removes the known segments that no kept manifest names, and that this run is not about to commit.
func (h *StateHandle) sweepSegments(ctx context.Context) error {
	v, state := &h.inventory, h.State()
	maps.DeleteFunc(v.manifests, func(name string, _ []stored.Segment) bool { return !keeps(&state, name) })
	if len(v.known) == 0 {
		return nil
	}
	needed, err := h.segmentsOf(ctx, state.Checkpoints)
	if err != nil {
		return err
	}
	maps.Copy(needed, v.uncommitted)
	var unneeded []string
	var lowestNeeded uint64
	for name, first := range v.known {
		if !needed[name] {
			unneeded = append(unneeded, name)
		} else if lowestNeeded == 0 || first < lowestNeeded {
			lowestNeeded = first
		}
	}
	// One purge removes those that are older than all that are needed, as they are after a compaction. It also takes the
	// chunks that no listing finds, because a replaced run stored them after their segment's first chunk had been removed.
	older := func(name string) bool { return v.known[name] < lowestNeeded }
	if slices.ContainsFunc(unneeded, older) {
		if err := h.store.Objects.Remove(ctx, segmentPrefix(h.pipeline), lowestNeeded); err != nil {
			return err
		}
	}
	for _, name := range unneeded {
		if !older(name) {
			if err := h.store.Objects.Delete(ctx, name); err != nil {
				return err
			}
		}
		v.forget(name)
	}
	return nil
}
