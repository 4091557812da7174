package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// Chain is a pipeline's keyed state as its checkpoints store it: segments, and then entries that are in no segment yet. Each
// checkpoint appends to it what has changed. Only one goroutine at a time may use it.
type Chain struct {
	// Pending is the list of entries that follow the segments. The caller appends to it.
	Pending []byte

	handle   *StateHandle
	segments []stored.Segment // manifests share the array, so its elements are never changed
	expected int64            // the bytes of entries that a chain which was started anew is expected to reach, or 0
	release  func()           // gives back the slot; nil if the chain has none
}

// ContinueChain returns the chain of a checkpoint, and takes the tail out of c to free its memory.
func (h *StateHandle) ContinueChain(c *stored.Checkpoint) *Chain {
	chain := &Chain{handle: h, segments: c.Segments, Pending: c.Tail}
	chain.trim()
	c.Segments, c.Tail = nil, nil
	return chain
}

// trim frees memory between checkpoints. A chain without segments keeps no entries, because it is started anew each time.
func (c *Chain) trim() {
	if len(c.segments) == 0 {
		c.Pending = nil
	} else {
		c.Pending = bytes.Clone(c.Pending)
	}
}

// Sizes returns the sizes that the chain keeps to.
func (c *Chain) Sizes() Sizes { return c.handle.store.Sizes }

// DropExpired drops the segments in which every entry has expired.
func (c *Chain) DropExpired(expired int64) {
	c.segments = slices.DeleteFunc(slices.Clone(c.segments), func(s stored.Segment) bool { return s.Expires <= expired })
}

// HasSegments reports whether the chain can be appended to. If not, it has to be restarted.
func (c *Chain) HasSegments() bool { return len(c.segments) > 0 }

// WorthCompacting reports whether it is better to restart the chain than to append to it, given the size of the live entries.
func (c *Chain) WorthCompacting(live int64) bool {
	sizes, held := c.Sizes(), entryBytes(c.segments)
	return held+int64(len(c.Pending)) > 2*live || int64(len(c.segments)) > held/int64(sizes.Segment)+int64(sizes.SmallSegments)
}

// Restart empties the chain, for about so many bytes of entries that are the whole state.
func (c *Chain) Restart(expected int64) { c.segments, c.Pending, c.expected = nil, nil, expected }

// Full reports whether [Chain.MakeRoom] must be called before more is appended to Pending.
func (c *Chain) Full() bool {
	if c.release == nil {
		return len(c.Pending) > c.Sizes().Tail
	}
	return len(c.Pending) >= c.Sizes().Segment
}

// MakeRoom uploads the pending entries if they fill a segment, and waits for one of the host's slots in which to gather more.
// It fails as [Chain.Upload] does.
func (c *Chain) MakeRoom(ctx context.Context) (err error) {
	sizes := c.Sizes()
	if len(c.Pending) >= sizes.Segment {
		if err := c.flushInSlot(ctx); err != nil {
			return c.abandon(ctx, err)
		}
	}
	c.release, err = c.handle.store.Slots.acquire(ctx)
	if err == nil && len(c.Pending) == 0 { // after a whole segment, another is likely
		c.Pending = make([]byte, 0, sizes.Segment+2*sizes.Slice)
	}
	return err
}

// Seal uploads the pending entries unless they are few, and makes manifest name the whole chain. It fails as [Chain.Upload] does.
func (c *Chain) Seal(ctx context.Context, manifest *stored.Checkpoint) error {
	defer c.Release()
	c.expected = 0
	if len(c.Pending) > c.Sizes().Tail {
		if err := c.flushInSlot(ctx); err != nil {
			return c.abandon(ctx, err)
		}
	}
	c.sealInto(manifest)
	return nil
}

func (c *Chain) sealInto(manifest *stored.Checkpoint) {
	manifest.Segments, manifest.Tail, manifest.Whole = c.segments, c.Pending, false
	c.trim()
}

// Upload is [Chain.Seal] and then [StateHandle.Upload]. If it fails with [ErrNoRoom], or with [stored.ErrDamaged] because the
// stream has lost a segment, the segments that were not committed are removed, and the chain is empty.
func (c *Chain) Upload(ctx context.Context, manifest *stored.Checkpoint) (stored.CheckpointRef, error) {
	if err := c.Seal(ctx, manifest); err != nil {
		return stored.CheckpointRef{}, err
	}
	ref, err := c.handle.Upload(ctx, manifest)
	if errors.Is(err, ErrNoRoom) || errors.Is(err, stored.ErrDamaged) {
		err = c.abandon(ctx, err)
	}
	return ref, err
}

// Release gives back the chain's slot, if it has one.
func (c *Chain) Release() {
	if c.release != nil {
		c.release()
		c.release = nil
	}
}

// abandon empties the chain after a failure, and removes the segments that it has uploaded since the last commit.
func (c *Chain) abandon(ctx context.Context, failure error) error {
	h, segments := c.handle, c.segments
	c.Restart(0)
	for _, segment := range segments {
		if !h.inventory.uncommitted[segment.Name] {
			continue
		}
		if err := h.delete(ctx, segment.Name); err != nil {
			return err
		}
		h.inventory.forget(segment.Name)
	}
	return failure
}

func (c *Chain) flushInSlot(ctx context.Context) (err error) {
	if c.release == nil {
		c.release, err = c.handle.store.Slots.acquire(ctx)
		if err != nil {
			return err
		}
	}
	defer c.Release()
	return c.flush(ctx)
}

// flush uploads all pending entries as segments.
func (c *Chain) flush(ctx context.Context) error {
	h := c.handle
	if err := h.removeLeftovers(ctx); err != nil {
		return err
	}
	if len(c.segments) == 0 {
		h.inventory.listed = false // a replaced run may have uploaded something since, so look again once for each chain
	}
	for len(c.Pending) > 0 {
		segment, blocks, rest, err := encodeSegment(c.Pending, c.Sizes())
		if err != nil {
			return err
		}
		if err := h.makingRoom(ctx, func() error { return h.putSegment(ctx, &segment, blocks, c.demand(&segment)) }); err != nil {
			return err
		}
		earlier := c.segments
		c.segments, c.Pending = append(slices.Clip(earlier), segment), rest
		if err := h.checkLast(ctx, earlier); err != nil {
			return err
		}
	}
	c.Pending = nil
	return nil
}

// demand returns the storage that the chain needs with one more segment. It counts the entries that are still expected too,
// so that a state that cannot fit is refused before it has filled the storage.
func (c *Chain) demand(next *stored.Segment) demand {
	toCome := max(c.expected-entryBytes(c.segments)-next.Bytes, 0)
	more := next.Stored + int64(float64(toCome)*float64(next.Stored)/float64(next.Bytes))
	return demand{total: storedBytes(c.segments) + more, more: more}
}

// putSegment stores a segment under a new name, and fills in where it is.
func (h *StateHandle) putSegment(ctx context.Context, segment *stored.Segment, blocks [][]byte, d demand) error {
	object, extents, err := h.put(ctx, newSegmentName(h.pipeline), d, partsOfSegment(blocks)...)
	if err != nil {
		return err
	}
	placeSegment(segment, object, extents)
	set(&h.inventory.known, object.Name, object.First)
	set(&h.inventory.uncommitted, object.Name, true)
	set(&h.inventory.sound, object.Name, true)
	return nil
}

func entryBytes(segments []stored.Segment) (n int64) {
	for i := range segments {
		n += segments[i].Bytes
	}
	return n
}

func storedBytes(segments []stored.Segment) (n int64) {
	for i := range segments {
		n += segments[i].Stored
	}
	return n
}

// WriteEntries makes some lists of entries the keyed state of c, for [StateHandle.Rebase] to store. If storage is full, it waits
// for room and goes through the lists again. After any other error, c is unchanged and nothing is left of the upload.
//
// It takes no slot, because lists that come from [StateHandle.Entries] hold one already.
func (h *StateHandle) WriteEntries(ctx context.Context, c *stored.Checkpoint, lists iter.Seq2[[]byte, error]) error {
	return h.UntilRoom(ctx, func() error {
		chain := &Chain{handle: h}
		if err := chain.write(ctx, lists); err != nil {
			return chain.abandon(ctx, err)
		}
		chain.sealInto(c)
		return nil
	})
}

func (c *Chain) write(ctx context.Context, lists iter.Seq2[[]byte, error]) error {
	for list, err := range lists {
		c.Pending = append(c.Pending, list...)
		if err == nil && len(c.Pending) >= c.Sizes().Segment {
			err = c.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	if len(c.Pending) > c.Sizes().Tail {
		return c.flush(ctx)
	}
	return nil
}
