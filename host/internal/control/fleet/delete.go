package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Delete removes a pipeline and its state, if it is at the revision expected. Its results stay in the sink.
func (h *Host) Delete(ctx context.Context, name string, expected *uint64) error {
	if err := h.catchUp(ctx); err != nil {
		return err
	}
	if readers := h.Readers(name); len(readers) > 0 {
		return refusal.Errorf("%s cannot be deleted while it is read by %s: delete them first, or in the same command", name, strings.Join(readers, ", "))
	}
	d, err := h.Definitions.Get(ctx, name)
	if err != nil {
		return err
	}
	err = h.Definitions.Delete(ctx, name, expected)
	if errors.Is(err, jetstream.ErrStorageFull) {
		err = h.deleteInFullStorage(ctx, d, expected)
	}
	if err == nil {
		h.freeCheckpoints(ctx, name, d.Keys())
	}
	return err
}

// deleteInFullStorage removes what a pipeline has stored, to make room for the record of its deletion.
func (h *Host) deleteInFullStorage(ctx context.Context, d *stored.Definition, expected *uint64) error {
	err := retryForRoom(ctx, func() error {
		objects, err := h.Broker.Info(ctx, h.States.Objects.Stream)
		if err == nil {
			err = h.removeCheckpoints(ctx, d.Keys(), objects.Last+1)
		}
		if err == nil {
			err = h.Definitions.ForgetHistory(ctx, d.Name)
		}
		if err == nil {
			err = h.Definitions.Delete(ctx, d.Name, expected)
		}
		return err
	})
	if errors.Is(err, jetstream.ErrStorageFull) {
		return fmt.Errorf("the checkpoints and history of %s are removed, but %w even so, and the deletion cannot be recorded: "+
			"purge a stream or raise the limit, and run `wasmark delete %[1]s` again", d.Name, jetstream.ErrStorageFull)
	}
	return err
}

// freeCheckpoints removes the checkpoints under some of a pipeline's keys, if the stored definition has no use
// for them. The run that erases their state would too, but it has to write first, and they may be what fills the storage.
func (h *Host) freeCheckpoints(ctx context.Context, name string, keys []string) {
	// The bound is taken before the definition is read, so that a new pipeline of the same name keeps its checkpoints.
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
		err = h.removeCheckpoints(ctx, unused, objects.Last+1)
	}
	if err != nil {
		h.Log.Debug("checkpoints stay until their state is erased", "pipeline", name, "cause", err)
	}
}

func (h *Host) removeCheckpoints(ctx context.Context, keys []string, before uint64) error {
	for _, key := range keys {
		if err := h.States.RemoveCheckpoints(ctx, key, before); err != nil {
			return fmt.Errorf("remove the checkpoints of %s: %w", key, err)
		}
	}
	return nil
}
