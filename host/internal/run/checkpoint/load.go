package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const readStep = "read a checkpoint"

// Load returns the newest checkpoint whose manifest can be read, and which names no segment that this run has found damaged.
// It calls damaged with the reason for each newer one that it skips.
func (h *StateHandle) Load(ctx context.Context, damaged func(error)) (*stored.Checkpoint, error) {
	var causes []string
	for i, ref := range h.State().Checkpoints {
		c, err := h.readUsable(ctx, ref.Object)
		if errors.Is(err, stored.ErrDamaged) {
			err = fmt.Errorf("%s is %w", ref.Name, err)
			damaged(err)
			causes = append(causes, err.Error())
			continue
		}
		if err != nil {
			return nil, err
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.state.Checkpoints = h.state.Checkpoints[i:]
		c.Position.Cursors = slices.Clone(ref.Position.Cursors)
		c.Identity, c.Generation, c.Revision = h.state.Identity, h.state.Generation, min(c.Revision, h.state.Revision)
		return c, nil
	}
	found, err := h.adoptUnlisted(ctx)
	if err != nil {
		return nil, err
	}
	if found {
		return h.Load(ctx, damaged)
	}
	return nil, &fatal.Error{
		Cause: "no checkpoint can be read: " + strings.Join(causes, "; "),
		Remedy: "restore stream " + h.store.Objects.Stream + " and run `wasmark resume NAME`, " +
			"or start over with `wasmark apply --reset -f FILE`",
	}
}

// readUsable is Read for one of the pipeline's own checkpoints. One that names a damaged segment is damaged too.
func (h *StateHandle) readUsable(ctx context.Context, manifest store.Object) (*stored.Checkpoint, error) {
	c, err := h.Read(ctx, manifest)
	if err != nil {
		return nil, err
	}
	for _, segment := range c.Segments {
		if cause := h.inventory.damaged[segment.Name]; cause != nil {
			return nil, cause
		}
	}
	h.inventory.noteManifest(manifest.Name, c.Segments)
	return c, nil
}

// Read fetches and decodes a manifest, which may be that of another pipeline or shard. One that is missing is [stored.ErrDamaged].
func (h *StateHandle) Read(ctx context.Context, manifest store.Object) (*stored.Checkpoint, error) {
	data, err := h.fetch(ctx, manifest, store.Extent{Chunks: manifest.Chunks})
	if err != nil {
		return nil, err
	}
	return stored.DecodeCheckpoint(data)
}

// fetch reads a part of an object. One that is missing is [stored.ErrDamaged].
func (h *StateHandle) fetch(ctx context.Context, object store.Object, part store.Extent) ([]byte, error) {
	var data []byte
	var missing error
	err := h.retrier.Do(ctx, readStep, func() (err error) {
		data, err = h.store.Objects.GetPart(ctx, object, part)
		if !errors.Is(err, jetstream.ErrNoMessage) {
			return err
		}
		missing = fmt.Errorf("%w: %w", stored.ErrDamaged, err)
		return h.Confirm(ctx) // a newer run may have swept it away
	})
	return data, cmp.Or(err, missing)
}

// adoptUnlisted makes the state name the usable checkpoints that are stored, and reports whether there are any.
//
// If the control stream or the object stream has lost its newest messages, the state names checkpoints that are gone,
// while others are there. Any checkpoint of this generation will do, because the marker says what has been sent, and a
// recovery goes on only if it produces the same outputs.
func (h *StateHandle) adoptUnlisted(ctx context.Context) (bool, error) {
	objects, err := h.list(ctx, h.prefix())
	if err != nil {
		return false, err
	}
	state := h.State()
	var refs []stored.CheckpointRef
	for _, object := range slices.Backward(objects) {
		c, err := h.readUsable(ctx, object)
		if errors.Is(err, stored.ErrDamaged) {
			continue
		}
		if err != nil {
			return false, err
		}
		if c.Identity == state.Identity && c.Generation == state.Generation {
			refs = append(refs, refTo(object, c))
		}
	}
	if len(refs) == 0 {
		return false, nil
	}
	return true, h.change(ctx, func(s *stored.State) {
		s.Checkpoints = refs
		// A state that is older than the checkpoint cannot know what has been sent.
		s.Dirty = s.Dirty || refs[0].Outputs > s.Progress.Outputs || s.Progress.Position.Before(refs[0].Position)
	})
}
