package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Entries yields the keyed state of a checkpoint as lists of entries, oldest first. The checkpoint may be that of another
// pipeline or shard. Unless wanted is nil, it yields only the key groups that are wanted, and fetches only their blocks.
//
// An error ends it. A segment that is damaged or missing is [stored.ErrDamaged], and [StateHandle.Load] skips it from then on.
func (h *StateHandle) Entries(ctx context.Context, c *stored.Checkpoint, wanted func(group uint16) bool) iter.Seq2[[]byte, error] {
	segments, tail := c.Segments, c.Tail
	return func(yield func([]byte, error) bool) {
		for _, segment := range segments {
			if !h.yieldSegment(ctx, &segment, wanted, yield) {
				return
			}
		}
		if list, err := keepGroups(tail, wanted); len(list) > 0 || err != nil {
			yield(list, err)
		}
	}
}

// yieldSegment is Entries for one segment. It reports whether to go on.
func (h *StateHandle) yieldSegment(ctx context.Context, s *stored.Segment, wanted func(uint16) bool, yield func([]byte, error) bool) bool {
	release, err := h.store.Slots.acquire(ctx)
	if err != nil {
		yield(nil, err)
		return false
	}
	defer release()
	for _, block := range s.Blocks {
		if !holdsAny(block, wanted) {
			continue
		}
		list, err := h.readBlock(ctx, s, block)
		if err == nil {
			list, err = keepGroups(list, wanted)
		}
		if !yield(list, err) || err != nil {
			return false
		}
	}
	if wanted == nil {
		set(&h.inventory.sound, s.Name, true)
	}
	return true
}

func holdsAny(block stored.Block, wanted func(group uint16) bool) bool {
	for group := int(block.FirstGroup); group <= int(block.LastGroup); group++ {
		if wanted == nil || wanted(uint16(group)) {
			return true
		}
	}
	return false
}

func (h *StateHandle) readBlock(ctx context.Context, s *stored.Segment, block stored.Block) ([]byte, error) {
	data, err := h.fetch(ctx, s.Object, block.Extent)
	if err == nil {
		data, err = stored.DecodeBlock(data)
	}
	if errors.Is(err, stored.ErrDamaged) {
		return nil, h.noteDamage(s, err)
	}
	return data, err
}

func (h *StateHandle) noteDamage(s *stored.Segment, cause error) error {
	cause = fmt.Errorf("%w, in segment %s", cause, s.Name)
	set(&h.inventory.damaged, s.Name, cause)
	return cause
}

// checkLast fails with [stored.ErrDamaged] if the stream has lost the last of some segments. It follows each upload, so a
// stream that loses its newest messages cannot leave a gap before the object that was just stored.
func (h *StateHandle) checkLast(ctx context.Context, segments []stored.Segment) error {
	if len(segments) == 0 {
		return nil
	}
	last := &segments[len(segments)-1]
	_, err := h.fetch(ctx, last.Object, store.Extent{Chunk: last.Chunks - 1, Chunks: 1})
	if errors.Is(err, stored.ErrDamaged) {
		return h.noteDamage(last, err)
	}
	return err
}

// verifyUnshared reads those segments of c that the fallback does not name, unless this run has read or written them. A
// rebase gives up the fallback, which it must not do while only the fallback can be restored.
func (h *StateHandle) verifyUnshared(ctx context.Context, c *stored.Checkpoint) error {
	refs := h.State().Checkpoints
	if len(refs) < 2 || len(c.Segments) == 0 {
		return nil
	}
	shared, err := h.segmentsOf(ctx, refs[1:2])
	if err != nil {
		return err
	}
	unshared := slices.DeleteFunc(slices.Clone(c.Segments), func(s stored.Segment) bool { return shared[s.Name] || h.inventory.sound[s.Name] })
	for _, err := range h.Entries(ctx, &stored.Checkpoint{Segments: unshared}, nil) {
		if err != nil {
			return err
		}
	}
	return nil
}
