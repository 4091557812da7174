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
	storageLimitLife = 10 * time.Minute

	firstRoomPause, longestRoomPause = time.Second, 15 * time.Second
)

// Upload uploads c under a name that is used once. It counts for nothing until
// [Keeper.Point] is called with what this returns. It may fail with [ErrNoRoom].
func (k *StateHandle) Upload(ctx context.Context, c *stored.Checkpoint) (stored.CheckpointRef, error) {
	data, err := c.Encode()
	if err != nil {
		return stored.CheckpointRef{}, err
	}
	return k.putMakingRoom(ctx, c, data)
}

// UntilRoom repeats store for as long as it fails with [ErrNoRoom].
func (k *StateHandle) UntilRoom(ctx context.Context, store func() error) error {
	for pauses := retry.NewBackoff(firstRoomPause, longestRoomPause); ; {
		if err := store(); !errors.Is(err, ErrNoRoom) {
			return err
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
}

// putMakingRoom is put, which gives up the older checkpoint if that makes the
// difference. While there is no room all the same, the pipeline says that it waits.
func (k *StateHandle) putMakingRoom(ctx context.Context, c *stored.Checkpoint, data []byte) (stored.CheckpointRef, error) {
	ref, err := k.put(ctx, c, data)
	if errors.Is(err, ErrNoRoom) {
		if freed, failure := k.keepOnlyNewest(ctx); failure != nil {
			return stored.CheckpointRef{}, failure
		} else if freed {
			ref, err = k.put(ctx, c, data)
		}
	}
	if err == nil || errors.Is(err, ErrNoRoom) {
		k.waits.Note("keep a checkpoint", err)
	}
	return ref, err
}

func (k *StateHandle) put(ctx context.Context, c *stored.Checkpoint, data []byte) (stored.CheckpointRef, error) {
	ref := stored.CheckpointRef{Position: c.Position, OutputDigest: c.OutputDigest, Plugin: c.Plugin}
	name, size := k.prefix()+"."+rand.Text(), int64(len(data))
	large := size >= largeCheckpoint
	if large && !k.usage(ctx).Admits(size, size) {
		return stored.CheckpointRef{}, noRoom("it would leave too little for other pipelines")
	}
	var refusal error
	err := k.waits.Do(ctx, uploadStep, func() (err error) {
		ref.Object, err = k.store.Objects.Put(ctx, name, data)
		if large && err == nil {
			// A server takes the message that passes its limit, and refuses all after it.
			_, err = k.store.Objects.Put(ctx, probeName, []byte{0})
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
		k.storageLimit, k.storageLimitAt = k.usage(ctx).Used, time.Now()
	}
	err = k.waits.Do(ctx, uploadStep, func() error { return k.store.Objects.Delete(ctx, name) })
	return stored.CheckpointRef{}, cmp.Or(err, noRoom(refusal.Error()))
}

func noRoom(why string) error {
	return fmt.Errorf("%w: %s. Add storage or remove data; until then, a recovery has to read all the input since the last checkpoint", ErrNoRoom, why)
}

// usage returns the storage's use and its limit, as far as they can be learned.
func (k *StateHandle) usage(ctx context.Context) jetstream.Usage {
	usage, err := k.store.Objects.Broker.Usage(ctx, k.store.Objects.Stream)
	if err != nil { // then the upload itself will tell
		return jetstream.Usage{}
	}
	if time.Since(k.storageLimitAt) < storageLimitLife && usage.Used <= k.storageLimit && (usage.Limit == 0 || k.storageLimit < usage.Limit) {
		usage.Limit = k.storageLimit
	}
	return usage
}

// keepOnlyNewest removes the checkpoint to fall back on, and uploads that a crash cut short. It reports whether there were any.
func (k *StateHandle) keepOnlyNewest(ctx context.Context) (freed bool, err error) {
	objects, err := k.list(ctx)
	refs := k.State().Checkpoints
	refs = refs[:min(len(refs), 1)]
	if err != nil || len(objects) <= len(refs) {
		return false, err
	}
	// The write also proves that none of the listed objects is a later run's.
	if err := k.change(ctx, func(s *stored.State) { s.Checkpoints = refs }); err != nil {
		return false, err
	}
	for _, object := range objects {
		if len(refs) > 0 && object.Name == refs[0].Name {
			continue
		}
		if err := k.waits.Do(ctx, uploadStep, func() error { return k.store.Objects.Delete(ctx, object.Name) }); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (k *StateHandle) list(ctx context.Context) (objects []store.Object, err error) {
	err = k.waits.Do(ctx, "list checkpoints", func() (err error) {
		objects, err = k.store.Objects.List(ctx, k.prefix())
		return err
	})
	return objects, err
}
