package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// ErrNoRoom says that a checkpoint was not stored, so that it would not take
// the storage that other pipelines need. Nothing of it is left behind.
var ErrNoRoom = errors.New("JetStream's storage has no room for the checkpoint")

const (
	uploadStep = "write a checkpoint"
	// probeName is an object of one byte, which is stored to learn whether anything can be.
	probeName = "probe"
	// A checkpoint below this size cannot be what fills the storage.
	largeCheckpoint = 256 << 10
	// A limit that was learned from a refusal is tried again after this, in case it has been raised.
	storageLimitTTL = 10 * time.Minute

	firstRoomPause, longestRoomPause = time.Second, 15 * time.Second
)

// Upload stores c under a new name. No recovery uses it until the result is passed to [StateHandle.CommitCheckpoint]. It
// may fail with [ErrNoRoom].
func (h *StateHandle) Upload(ctx context.Context, c *stored.Checkpoint) (stored.CheckpointRef, error) {
	data, err := c.Encode()
	if err != nil {
		return stored.CheckpointRef{}, err
	}
	return h.putMakingRoom(ctx, c, data)
}

// UntilRoom repeats store for as long as it fails with [ErrNoRoom].
func (h *StateHandle) UntilRoom(ctx context.Context, store func() error) error {
	for pauses := retry.NewBackoff(firstRoomPause, longestRoomPause); ; {
		if err := store(); !errors.Is(err, ErrNoRoom) {
			return err
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
}

// putMakingRoom is like put, but if storage is short it removes the older checkpoint and tries again. If there is still no
// room, the pipeline's status says so.
func (h *StateHandle) putMakingRoom(ctx context.Context, c *stored.Checkpoint, data []byte) (stored.CheckpointRef, error) {
	ref, err := h.put(ctx, c, data)
	if errors.Is(err, ErrNoRoom) {
		freed, failure := h.keepOnlyNewest(ctx)
		if failure != nil {
			return stored.CheckpointRef{}, failure
		}
		if freed {
			ref, err = h.put(ctx, c, data)
		}
	}
	if err == nil || errors.Is(err, ErrNoRoom) {
		h.retrier.Note("keep a checkpoint", err)
	}
	return ref, err
}

func (h *StateHandle) put(ctx context.Context, c *stored.Checkpoint, data []byte) (stored.CheckpointRef, error) {
	ref := stored.CheckpointRef{Position: c.Position, OutputDigest: c.OutputDigest, Plugin: c.Plugin}
	name, size := h.prefix()+"."+rand.Text(), int64(len(data))
	large := size >= largeCheckpoint
	if large && !h.usage(ctx).Admits(size, size) {
		return stored.CheckpointRef{}, noRoom("it would leave too little for other pipelines")
	}
	var refusal error
	err := h.retrier.Do(ctx, uploadStep, func() (err error) {
		ref.Object, err = h.store.Objects.Put(ctx, name, data)
		if large && err == nil {
			// A server takes the message that passes its limit, and refuses all after it.
			_, err = h.store.Objects.Put(ctx, probeName, []byte{0})
		}
		if large && errors.Is(err, jetstream.ErrRefused) {
			refusal = err
			return nil
		}
		return err
	})
	if refusal == nil {
		return ref, err
	}
	if errors.Is(refusal, jetstream.ErrStorageFull) {
		h.storageLimit, h.storageLimitAt = h.usage(ctx).Used, time.Now()
	}
	err = h.retrier.Do(ctx, uploadStep, func() error { return h.store.Objects.Delete(ctx, name) })
	return stored.CheckpointRef{}, cmp.Or(err, noRoom(refusal.Error()))
}

func noRoom(why string) error {
	return fmt.Errorf("%w: %s. Add storage or remove data; "+
		"until then, a recovery has to read all the input since the last checkpoint", ErrNoRoom, why)
}

// usage returns the storage's use and its limit, as far as they can be learned.
func (h *StateHandle) usage(ctx context.Context) jetstream.Usage {
	usage, err := h.store.Objects.Broker.Usage(ctx, h.store.Objects.Stream)
	if err != nil { // the limit is unknown, so let the upload find out
		return jetstream.Usage{}
	}
	stillValid := time.Since(h.storageLimitAt) < storageLimitTTL && usage.Used <= h.storageLimit
	if stillValid && (usage.Limit == 0 || h.storageLimit < usage.Limit) {
		usage.Limit = h.storageLimit
	}
	return usage
}

// keepOnlyNewest removes the checkpoint to fall back on, and uploads that a crash cut short. It reports whether there were any.
func (h *StateHandle) keepOnlyNewest(ctx context.Context) (freed bool, err error) {
	objects, err := h.list(ctx)
	refs := h.State().Checkpoints
	refs = refs[:min(len(refs), 1)]
	if err != nil || len(objects) <= len(refs) {
		return false, err
	}
	// The write also proves that none of the listed objects is a later run's.
	if err := h.change(ctx, func(s *stored.State) { s.Checkpoints = refs }); err != nil {
		return false, err
	}
	for _, object := range objects {
		if len(refs) > 0 && object.Name == refs[0].Name {
			continue
		}
		if err := h.retrier.Do(ctx, uploadStep, func() error { return h.store.Objects.Delete(ctx, object.Name) }); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (h *StateHandle) list(ctx context.Context) (objects []store.Object, err error) {
	err = h.retrier.Do(ctx, "list checkpoints", func() (err error) {
		objects, err = h.store.Objects.List(ctx, h.prefix())
		return err
	})
	return objects, err
}
