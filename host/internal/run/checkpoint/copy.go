package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/wasmark/wasmark/host/internal/core/window"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// This file reads and writes checkpoints without a run, for queries and backups.

// ErrReplaced says that a checkpoint was removed while it was being read. The pipeline then has a newer one, unless it is damaged.
var ErrReplaced = errors.New("the checkpoint has been replaced, or is damaged")

// ReadManifest returns a manifest as it is stored, and decoded.
func (s Store) ReadManifest(ctx context.Context, ref *stored.CheckpointRef) ([]byte, *stored.Checkpoint, error) {
	data, err := s.ReadBlock(ctx, ref.Object, store.Extent{Chunks: ref.Chunks})
	if err != nil {
		return nil, nil, err
	}
	c, err := stored.DecodeCheckpoint(data)
	return data, c, err
}

// ReadBlock returns a part of a segment as it is stored.
func (s Store) ReadBlock(ctx context.Context, segment store.Object, block store.Extent) ([]byte, error) {
	data, err := s.Objects.GetPart(ctx, segment, block)
	if errors.Is(err, jetstream.ErrNoMessage) {
		return nil, ErrReplaced
	}
	return data, err
}

// EntriesOfKey returns the entries of a checkpoint that have a key. It reads only the blocks of the key groups that are wanted.
func (s Store) EntriesOfKey(ctx context.Context, c *stored.Checkpoint, key string, wanted func(group uint16) bool) ([]byte, error) {
	var found []byte
	ofKey := func(e *window.Entry) bool { return string(e.Key) == key }
	for _, segment := range c.Segments {
		for _, block := range segment.Blocks {
			if !holdsAny(block, wanted) {
				continue
			}
			list, err := s.ReadBlock(ctx, segment.Object, block.Extent)
			if err == nil {
				list, err = stored.DecodeBlock(list)
			}
			if err == nil {
				found, err = appendEntries(found, list, ofKey)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return appendEntries(found, c.Tail, ofKey)
}

// PutCopy stores a copy of a manifest for a pipeline or shard that is not running, and of its segments, whose blocks come from
// blocksOf. It returns from, changed to point to the copy.
func (s Store) PutCopy(
	ctx context.Context, key string, from stored.CheckpointRef, manifest []byte, blocksOf func(*stored.Segment) ([][]byte, error),
) (stored.CheckpointRef, error) {
	c, err := stored.DecodeCheckpoint(manifest)
	if err != nil {
		return from, err
	}
	for i := range c.Segments {
		segment := &c.Segments[i]
		blocks, err := blocksOf(segment)
		if err != nil {
			return from, err
		}
		object, extents, err := s.Objects.PutParts(ctx, newSegmentName(key), partsOfSegment(blocks)...)
		if err != nil {
			return from, err
		}
		placeSegment(segment, object, extents)
	}
	if len(c.Segments) > 0 {
		manifest, err = c.Encode()
		if err != nil {
			return from, err
		}
	}
	from.Object, err = s.Objects.Put(ctx, objectPrefix(key)+"."+rand.Text(), manifest)
	from.SegmentsFrom = refTo(from.Object, c).SegmentsFrom
	return from, err
}
