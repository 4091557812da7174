package checkpoint

import (
	"cmp"
	"context"

	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// reserveBytes is more than a server can have stored beyond its limit, which is one chunk.
const reserveBytes = 768 << 10

// RemoveCheckpoints removes those of a pipeline's manifests and segments that were stored before a sequence,
// and leaves its State as it is. Unlike [StateHandle.Erase] it stores nothing, so it works when storage is full.
func (s Store) RemoveCheckpoints(ctx context.Context, pipeline string, before uint64) error {
	return s.Objects.Remove(ctx, objectPrefix(pipeline), before)
}

// RemoveFallback frees storage by removing a pipeline's reserve and the older of its two checkpoints. It removes that only if
// it takes much room of its own and the newer one is there. It stores nothing, so the state goes on naming the removed checkpoint.
func (s Store) RemoveFallback(ctx context.Context, pipeline string) error {
	state, _, err := s.Read(ctx, pipeline)
	if err == nil {
		err = s.Objects.Delete(ctx, reserveName(pipeline))
	}
	if err != nil || len(state.Checkpoints) < 2 {
		return err
	}
	newest, fallback := state.Checkpoints[0], state.Checkpoints[1]
	segments := min(cmp.Or(newest.SegmentsFrom, newest.First), newest.First)
	if fallback.Chunks < 2 && (fallback.SegmentsFrom == 0 || fallback.SegmentsFrom >= segments) {
		return nil
	}
	if held, err := s.Objects.Holds(ctx, newest.Object); !held {
		return err
	}
	if err := s.Objects.RemoveListed(ctx, objectPrefix(pipeline), newest.First); err != nil {
		return err
	}
	return s.Objects.Remove(ctx, segmentPrefix(pipeline), segments)
}

// keepReserve stores the pipeline's reserve, if ref is a large checkpoint and there is room. Two checkpoints share their
// segments, so removing the older one may free nothing. The reserve is what a pause can then remove when storage is full.
func (h *StateHandle) keepReserve(ctx context.Context, ref stored.CheckpointRef) {
	size := storedBytes(h.inventory.manifests[ref.Name])
	if h.inventory.reserveTried || size < 2*largeCheckpoint {
		return
	}
	h.inventory.reserveTried = true
	name := reserveName(h.pipeline)
	if held, err := h.store.Objects.Holds(ctx, store.Object{Name: name, Chunks: 1}); !held && err == nil {
		_, _, _ = h.put(ctx, name, demand{total: size, more: reserveBytes}, make([]byte, reserveBytes)) // the pipeline can do without
	}
}
