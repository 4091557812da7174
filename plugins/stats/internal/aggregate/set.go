package aggregate

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/wasmark/wasmark/abi"
)

// set holds keys, and if it is counted, how often each came.
//
// It is stored as tagState, the number of keys in 4 bytes, and a frame with a run. A run is entries in the order of their keys'
// bytes. An entry is the key's length as a varint, the key, and in a counted set a varint for the count. Stored sets are never
// decoded. Their runs are merged straight into the reply, so a call needs little more memory than its request and its reply.
type set struct {
	counted bool
	runs    []cursor
	added   *scratch // if set, it has keys that are not in a run yet
	size    int      // the number of keys, if there is only one run

	held *tree // while it is set, it has all the keys, and runs and added are empty
}

// cursor is at an entry of a run.
type cursor struct {
	key   []byte
	count uint64
	rest  []byte
}

// advance moves to the next entry, and reports false at the end of the run.
func (c *cursor) advance(counted bool) bool {
	length, size := binary.Uvarint(c.rest)
	if size <= 0 || length > uint64(len(c.rest)-size) {
		return false
	}
	end := size + int(length)
	c.key, c.rest = c.rest[size:end], c.rest[end:]
	if counted {
		c.count, size = binary.Uvarint(c.rest)
		c.rest = c.rest[max(size, 0):]
	}
	return true
}

func appendEntry(dst, key []byte, count uint64, counted bool) []byte {
	dst = append(binary.AppendUvarint(dst, uint64(len(key))), key...)
	if counted {
		dst = binary.AppendUvarint(dst, count)
	}
	return dst
}

// add takes the key that r has just read.
func (s *set) add(r *reader, key []byte) {
	if s.held != nil {
		s.held.insert(key)
		return
	}
	s.added = r.scratch
	s.added.keys = append(s.added.keys, addedKey{headAt(key), uint32(r.i - len(key)), uint32(len(key))})
}

func (s *set) merge(r *reader) {
	r.expect(tagState)
	s.size = r.count()
	if s.held != nil {
		s.held.load(r.frame())
		s.size = s.held.keys
		return
	}
	s.runs = append(s.runs, cursor{rest: r.frame()})
}

// all yields each key once, in order, with its count.
func (s *set) all() iter.Seq2[[]byte, uint64] {
	if s.added != nil {
		s.added.sortKeys(s.counted)
		s.runs, s.added = append(s.runs, cursor{rest: s.added.appendRun(nil, s.counted)}), nil
	}
	return func(yield func([]byte, uint64) bool) {
		heap := make([]*cursor, 0, len(s.runs))
		for _, c := range s.runs {
			if c.advance(s.counted) {
				heap = append(heap, &c)
			}
		}
		slices.SortFunc(heap, func(a, b *cursor) int { return bytes.Compare(a.key, b.key) })
		for len(heap) > 0 {
			key, count := heap[0].key, uint64(0)
			for same := true; same; same = len(heap) > 0 && bytes.Equal(heap[0].key, key) {
				count += heap[0].count
				if !heap[0].advance(s.counted) {
					heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
				}
				siftDown(heap)
			}
			if !yield(key, count) {
				return
			}
		}
	}
}

// siftDown restores a binary heap whose first cursor has moved on. container/heap would call through an interface for each step.
func siftDown(heap []*cursor) {
	for i, child := 0, 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && bytes.Compare(heap[child+1].key, heap[child].key) < 0 {
			child++
		}
		if bytes.Compare(heap[i].key, heap[child].key) <= 0 {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

// store appends the set, unless its run would be longer than most bytes.
func (s *set) store(dst []byte, most int) (_ []byte, fits bool) {
	if s.held != nil {
		return s.held.store(dst), s.held.bytes <= most
	}
	entries, room := s.all(), 0
	for _, c := range s.runs {
		room += len(c.rest)
	}
	// Growing by steps would leave copies of a large set behind, and fill the memory.
	dst = append(slices.Grow(dst, min(room, most)+1<<10), tagState, 0, 0, 0, 0)
	dst, mark := abi.Begin(dst)
	start, keys := len(dst), 0
	for key, count := range entries {
		dst, keys = appendEntry(dst, key, count, s.counted), keys+1
		if len(dst)-start > most {
			return nil, false
		}
	}
	le.PutUint32(dst[mark-4:], uint32(keys))
	return abi.End(dst, mark), true
}

// storeUnion is store for a set that is not counted or held, and has at most one run.
func (s *set) storeUnion(dst []byte, most int) (_ []byte, fits bool) {
	var run []byte
	if len(s.runs) > 0 {
		run = s.runs[0].rest
	}
	dst, mark := abi.Begin(append(dst, tagState, 0, 0, 0, 0))
	start, added := len(dst), 0
	if s.added == nil {
		dst = append(dst, run...)
	} else {
		s.added.sortKeys(false)
		dst, added = s.added.appendUnion(dst, run)
	}
	le.PutUint32(dst[mark-4:], uint32(s.size+added))
	return abi.End(dst, mark), len(dst)-start <= most
}

func (s *set) reset() {
	clear(s.runs)
	s.runs, s.added, s.size = s.runs[:0], nil, 0
}
