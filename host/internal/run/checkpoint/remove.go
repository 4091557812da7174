package checkpoint

import "context"

// RemoveCheckpoints removes those of a pipeline's checkpoints that were stored before a sequence,
// and leaves its State as it is. Unlike [StateHandle.Erase] it stores nothing, so it works when storage is full.
func (s Store) RemoveCheckpoints(ctx context.Context, pipeline string, before uint64) error {
	return s.Objects.Remove(ctx, objectPrefix(pipeline), before)
}

// RemoveFallback frees storage by removing the older of a pipeline's two checkpoints. It does so only if that one has
// several chunks and the newer one is there. It stores nothing, so the state goes on naming the removed checkpoint.
func (s Store) RemoveFallback(ctx context.Context, pipeline string) error {
	state, _, err := s.Read(ctx, pipeline)
	if err != nil || len(state.Checkpoints) < 2 || state.Checkpoints[1].Chunks < 2 {
		return err
	}
	newest := state.Checkpoints[0].Object
	if held, err := s.Objects.Holds(ctx, newest); !held {
		return err
	}
	return s.RemoveCheckpoints(ctx, pipeline, newest.First)
}
