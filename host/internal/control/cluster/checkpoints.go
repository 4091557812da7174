package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// CheckpointRemover removes the checkpoints of deleted pipelines and shards.
type CheckpointRemover struct {
	definitions definitions.Store
	states      checkpoint.Store
	log         *slog.Logger
}

// RemoveUnused removes the checkpoints of those keys that the stored definition no longer uses. The run that erases their
// state would remove them too. But that run has to write first, and it cannot if these checkpoints fill the storage.
func (c CheckpointRemover) RemoveUnused(ctx context.Context, name string, keys []string) {
	// Read the end of the stream before the definition, so that a new pipeline of the same name keeps its checkpoints.
	objects, err := c.states.Objects.Broker.Info(ctx, c.states.Objects.Stream)
	var d *stored.Definition
	if err == nil {
		d, err = c.definitions.Get(ctx, name)
	}
	if err == nil || errors.Is(err, definitions.ErrNoPipeline) {
		var unused []string
		for _, key := range keys {
			if d.For(key).Deleted {
				unused = append(unused, key)
			}
		}
		err = c.RemoveBefore(ctx, unused, objects.Last+1)
	}
	if err != nil {
		c.log.Debug("checkpoints stay until their state is erased", "pipeline", name, "cause", err)
	}
}

// RemoveBefore removes the checkpoints of the keys that lie before a sequence of the object stream.
func (c CheckpointRemover) RemoveBefore(ctx context.Context, keys []string, before uint64) error {
	for _, key := range keys {
		if err := c.states.RemoveCheckpoints(ctx, key, before); err != nil {
			return fmt.Errorf("remove the checkpoints of %s: %w", key, err)
		}
	}
	return nil
}
