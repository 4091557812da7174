package checkpoint

import (
	"math"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/window"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// encodeSegment makes a segment of the first entries of a list, and returns the rest. The segment has yet to get its place
// in the stream, and blocks holds the stored form of each of its blocks.
func encodeSegment(list []byte, sizes Sizes) (segment stored.Segment, blocks [][]byte, rest []byte, err error) {
	limit := len(list)
	if limit > 2*sizes.Segment {
		limit = sizes.Segment
	}
	entries, rest, err := orderByGroup(list, limit)
	if err != nil {
		return stored.Segment{}, nil, nil, err
	}
	segment = stored.Segment{Bytes: int64(len(entries)), Expires: math.MinInt64}
	var entry window.Entry
	for len(entries) > 0 {
		block, after := stored.Block{FirstGroup: math.MaxUint16}, entries
		for len(after) > 0 && len(entries)-len(after) < sizes.Block {
			after, _ = entry.Decode(after) // orderByGroup has decoded it before
			block.FirstGroup, block.LastGroup = min(block.FirstGroup, entry.Group), entry.Group
			segment.Expires = max(segment.Expires, entry.Expires)
		}
		data, err := stored.EncodeBlock(entries[:len(entries)-len(after)])
		if err != nil {
			return stored.Segment{}, nil, nil, err
		}
		segment.Blocks, blocks, entries = append(segment.Blocks, block), append(blocks, data), after
		segment.Stored += int64(len(data))
	}
	return segment, blocks, rest, nil
}

// orderByGroup takes the entries that start in the first limit bytes of a list, and orders them by key group. Those of one
// group keep their order.
func orderByGroup(list []byte, limit int) (ordered, rest []byte, err error) {
	var entry window.Entry
	var offsets []int // first the size of each group, and then where its next entry goes
	inOrder := true
	for rest = list; len(list)-len(rest) < limit; {
		after, err := entry.Decode(rest)
		if err != nil {
			return nil, nil, err
		}
		for len(offsets) <= int(entry.Group) {
			offsets = append(offsets, 0)
		}
		inOrder = inOrder && int(entry.Group) == len(offsets)-1
		offsets[entry.Group] += len(rest) - len(after)
		rest = after
	}
	taken := list[:len(list)-len(rest)]
	if inOrder {
		return taken, rest, nil
	}
	total := 0
	for group, size := range offsets {
		offsets[group], total = total, total+size
	}
	ordered = make([]byte, total)
	for len(taken) > 0 {
		after, _ := entry.Decode(taken)
		offsets[entry.Group] += copy(ordered[offsets[entry.Group]:], taken[:len(taken)-len(after)])
		taken = after
	}
	return ordered, rest, nil
}

// keepGroups returns those entries of a list whose key groups are wanted. With nil, all are.
func keepGroups(list []byte, wanted func(group uint16) bool) (kept []byte, err error) {
	if wanted == nil {
		return list, nil
	}
	return appendEntries(nil, list, func(e *window.Entry) bool { return wanted(e.Group) })
}

// appendEntries appends those entries of a list that are wanted.
func appendEntries(dst, list []byte, wanted func(*window.Entry) bool) ([]byte, error) {
	var entry window.Entry
	for len(list) > 0 {
		after, err := entry.Decode(list)
		if err != nil {
			return nil, err
		}
		if wanted(&entry) {
			dst = append(dst, list[:len(list)-len(after)]...)
		}
		list = after
	}
	return dst, nil
}

// partsOfSegment returns the parts of a segment's object, as [stored.Segment] describes them.
func partsOfSegment(blocks [][]byte) [][]byte {
	mark := [][]byte{{0}}
	return slices.Concat(mark, blocks, mark)
}

// placeSegment records where those parts have been stored.
func placeSegment(segment *stored.Segment, object store.Object, parts []store.Extent) {
	segment.Object = object
	for i := range segment.Blocks {
		segment.Blocks[i].Extent = parts[i+1]
	}
}
