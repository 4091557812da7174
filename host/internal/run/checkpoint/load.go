package checkpoint

import (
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

// Load returns the newest checkpoint that can be read. It tells damaged why it passed over a newer one.
func (k *StateHandle) Load(ctx context.Context, damaged func(error)) (*stored.Checkpoint, error) {
	var causes []string
	for i, ref := range k.State().Checkpoints {
		c, err := k.read(ctx, ref.Object)
		if errors.Is(err, stored.ErrDamaged) {
			err = fmt.Errorf("%s is %w", ref.Name, err)
			damaged(err)
			causes = append(causes, err.Error())
			continue
		}
		if err != nil {
			return nil, err
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.state.Checkpoints = k.state.Checkpoints[i:]
		c.Position.Cursors = slices.Clone(ref.Position.Cursors)
		c.Identity, c.Generation, c.Revision = k.state.Identity, k.state.Generation, min(c.Revision, k.state.Revision)
		return c, nil
	}
	found, err := k.adoptUnlisted(ctx)
	if err != nil {
		return nil, err
	}
	if found {
		return k.Load(ctx, damaged)
	}
	return nil, &fatal.Error{
		Cause:  "no checkpoint can be read: " + strings.Join(causes, "; "),
		Remedy: "restore stream " + k.store.Objects.Stream + " and run `wasmark resume NAME`, or start over with `wasmark apply --reset -f FILE`",
	}
}

// read fetches and decodes a checkpoint. One that is missing is [ErrDamaged].
func (k *StateHandle) read(ctx context.Context, object store.Object) (*stored.Checkpoint, error) {
	var data []byte
	var missing error
	err := k.waits.Do(ctx, "read a checkpoint", func() (err error) {
		if data, err = k.store.Objects.Get(ctx, object); !errors.Is(err, jetstream.ErrNoMessage) {
			return err
		}
		missing = fmt.Errorf("%w: %w", stored.ErrDamaged, err)
		return k.Confirm(ctx) // a newer run may have swept it away
	})
	switch {
	case err != nil:
		return nil, err
	case missing != nil:
		return nil, missing
	}
	return stored.DecodeCheckpoint(data)
}

// adoptUnlisted makes the state name the whole checkpoints that are stored, and reports whether there are any.
//
// When one of the host's two streams has gone back, the state names checkpoints
// that have since been removed, or that were lost, while others are there. Any
// of this generation will do: the marker says what has been sent, and a recovery
// goes on only if it comes to the same outputs.
func (k *StateHandle) adoptUnlisted(ctx context.Context) (bool, error) {
	objects, err := k.list(ctx)
	if err != nil {
		return false, err
	}
	state := k.State()
	var refs []stored.CheckpointRef
	for _, object := range slices.Backward(objects) {
		c, err := k.read(ctx, object)
		if errors.Is(err, stored.ErrDamaged) {
			continue
		}
		if err != nil {
			return false, err
		}
		if c.Identity == state.Identity && c.Generation == state.Generation {
			refs = append(refs, stored.CheckpointRef{Object: object, Position: c.Position, OutputDigest: c.OutputDigest, Plugin: c.Plugin})
		}
	}
	if len(refs) == 0 {
		return false, nil
	}
	return true, k.change(ctx, func(s *stored.State) {
		s.Checkpoints = refs
		// If the state is the older of the two, it cannot know what has been sent.
		s.Dirty = s.Dirty || refs[0].Outputs > s.Progress.Outputs || s.Progress.Position.Before(refs[0].Position)
	})
}
