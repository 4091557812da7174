package checkpoint

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// This file has the writes by which the shards of a pipeline tell each other where they are.

// HandOver records that the checkpoints are final, so that the shards which replace this one can copy from them.
// The sink must hold exactly their outputs.
func (h *StateHandle) HandOver(ctx context.Context) error {
	return h.change(ctx, func(s *stored.State) { s.HandedOver = s.Generation })
}

// SetHalt records where the shard has halted for a change.
func (h *StateHandle) SetHalt(ctx context.Context, halt stored.Halt) error {
	return h.change(ctx, func(s *stored.State) { s.Halt = &halt })
}
