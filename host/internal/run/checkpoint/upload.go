package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// ErrNoRoom says that a checkpoint was not stored, so that it would not take
// the storage that other pipelines need.
var ErrNoRoom = errors.New("JetStream's storage has no room for the checkpoint")

const (
	uploadStep = "write a checkpoint"
	keepStep   = "keep a checkpoint"
	// probeName is an object of one byte, which is stored to learn whether anything can be.
	probeName = "probe"
	// A checkpoint below this size cannot be what fills the storage.
	largeCheckpoint = 256 << 10
	// A limit that was learned from a refusal is tried again after this, in case it has been raised.
	storageLimitTTL = 10 * time.Minute

	firstRoomPause, longestRoomPause = time.Second, 15 * time.Second
)

// Upload stores the manifest c under a new name. No recovery uses it until the result is passed to
// [StateHandle.CommitCheckpoint]. It may fail with [ErrNoRoom], or with [stored.ErrDamaged] if the stream has lost a segment of c.
func (h *StateHandle) Upload(ctx context.Context, c *stored.Checkpoint) (stored.CheckpointRef, error) {
	data, err := c.Encode()
	if err != nil {
		return stored.CheckpointRef{}, err
	}
	return h.putManifestMakingRoom(ctx, c, data)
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

func (h *StateHandle) putManifestMakingRoom(ctx context.Context, c *stored.Checkpoint, data []byte) (ref stored.CheckpointRef, err error) {
	err = h.makingRoom(ctx, func() (err error) {
		ref, err = h.putManifest(ctx, c, data)
		return err
	})
	if err == nil {
		h.retrier.Note(keepStep, nil)
	}
	return ref, err
}

// makingRoom calls put. If storage is short, it removes the older checkpoint and calls put again. If there is still no room,
// the pipeline's status says so until a manifest has been stored.
func (h *StateHandle) makingRoom(ctx context.Context, put func() error) error {
	err := put()
	if errors.Is(err, ErrNoRoom) {
		freed, failure := h.keepOnlyNewest(ctx)
		if failure != nil {
			return failure
		}
		if freed {
			err = put()
		}
	}
	if errors.Is(err, ErrNoRoom) {
		h.retrier.Note(keepStep, err)
	}
	return err
}

func (h *StateHandle) putManifest(ctx context.Context, c *stored.Checkpoint, data []byte) (stored.CheckpointRef, error) {
	size := int64(len(data))
	object, _, err := h.put(ctx, h.prefix()+"."+rand.Text(), demand{total: storedBytes(c.Segments) + size, more: size}, data)
	if err != nil {
		return stored.CheckpointRef{}, err
	}
	h.inventory.noteManifest(object.Name, c.Segments)
	return refTo(object, c), h.checkLast(ctx, c.Segments)
}

func refTo(manifest store.Object, c *stored.Checkpoint) stored.CheckpointRef {
	ref := stored.CheckpointRef{Object: manifest, Position: c.Position, OutputDigest: c.OutputDigest, Plugin: c.Plugin}
	for _, segment := range c.Segments {
		ref.SegmentsFrom = min(cmp.Or(ref.SegmentsFrom, segment.First), segment.First)
	}
	return ref
}

// demand is the storage that a checkpoint takes in all, and how much of that it has yet to take.
type demand struct{ total, more int64 }

// put stores an object. If that fails with [ErrNoRoom], nothing of it is left.
func (h *StateHandle) put(ctx context.Context, name string, d demand, parts ...[]byte) (object store.Object, at []store.Extent, err error) {
	large := d.total >= largeCheckpoint
	if large && !h.usage(ctx).Admits(d.total, d.more) {
		return store.Object{}, nil, noRoom("it would leave too little for other pipelines")
	}
	var refusal error
	err = h.retrier.Do(ctx, uploadStep, func() (err error) {
		object, at, err = h.store.Objects.PutParts(ctx, name, parts...)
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
		return object, at, err
	}
	if errors.Is(refusal, jetstream.ErrStorageFull) {
		h.storageLimit, h.storageLimitAt = h.usage(ctx).Used, time.Now()
	}
	return store.Object{}, nil, cmp.Or(h.delete(ctx, name), noRoom(refusal.Error()))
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
	manifests, err := h.list(ctx, h.prefix())
	if err != nil {
		return false, err
	}
	state := h.State()
	state.Checkpoints = state.Checkpoints[:min(len(state.Checkpoints), 1)]
	manifests = slices.DeleteFunc(manifests, func(object store.Object) bool { return keeps(&state, object.Name) })
	if len(manifests) == 0 {
		return false, nil
	}
	// The write also proves that none of the listed objects is a later run's.
	if err := h.change(ctx, func(s *stored.State) { s.Checkpoints = state.Checkpoints }); err != nil {
		return false, err
	}
	for _, object := range manifests {
		if err := h.delete(ctx, object.Name); err != nil {
			return false, err
		}
	}
	return true, h.retrier.Do(ctx, uploadStep, func() error { return h.sweepSegments(ctx) })
}

func (h *StateHandle) delete(ctx context.Context, name string) error {
	return h.retrier.Do(ctx, uploadStep, func() error { return h.store.Objects.Delete(ctx, name) })
}

func (h *StateHandle) list(ctx context.Context, prefix string) (objects []store.Object, err error) {
	err = h.retrier.Do(ctx, "list checkpoints", func() (err error) {
		objects, err = h.store.Objects.List(ctx, prefix)
		return err
	})
	return objects, err
}
