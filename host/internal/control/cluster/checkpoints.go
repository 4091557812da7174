package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// FreeCheckpoints removes the checkpoints of those keys that the stored definition no longer uses. The run that erases their
// state would remove them too. But that run has to write first, and it cannot if these checkpoints fill the storage.
func (h *Host) FreeCheckpoints(ctx context.Context, name string, keys []string) {
	// Read the end of the stream before the definition, so that a new pipeline of the same name keeps its checkpoints.
	objects, err := h.Broker.Info(ctx, h.States.Objects.Stream)
	var d *stored.Definition
	if err == nil {
		d, err = h.Definitions.Get(ctx, name)
	}
	if err == nil || errors.Is(err, definitions.ErrNoPipeline) {
		var unused []string
		for _, key := range keys {
			if d.For(key).Deleted {
				unused = append(unused, key)
			}
		}
		err = h.RemoveCheckpoints(ctx, unused, objects.Last+1)
	}
	if err != nil {
		h.Log.Debug("checkpoints stay until their state is erased", "pipeline", name, "cause", err)
	}
}

// RemoveCheckpoints removes the checkpoints of the keys that lie before a sequence of the object stream.
func (h *Host) RemoveCheckpoints(ctx context.Context, keys []string, before uint64) error {
	for _, key := range keys {
		if err := h.States.RemoveCheckpoints(ctx, key, before); err != nil {
			return fmt.Errorf("remove the checkpoints of %s: %w", key, err)
		}
	}
	return nil
}
