package sdk

import (
	"bytes"
	"reflect"
	"slices"
)

// writeEntries writes the entries of a map in an order that does not depend on Go's.
func (c *codec) writeEntries(w *writer, v reflect.Value) {
	if c.parts[0].hasReferences || c.parts[1].hasReferences {
		c.writeEntriesWithReferences(w, v)
		return
	}
	key, element := reflect.New(c.parts[0].goType).Elem(), reflect.New(c.parts[1].goType).Elem()
	s := sorter{entries: make([]sortEntry, 0, v.Len())}
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		element.SetIterValue(entry)
		c.parts[0].write(&s.writer, key)
		c.parts[1].write(&s.writer, element)
		s.endEntry()
	}
	s.sort(w)
	w.bytes = slices.Grow(w.bytes, s.size)
	for _, entry := range s.entries {
		w.bytes = append(w.bytes, s.bytesOf(entry)...)
	}
}

// writeEntriesWithReferences sorts the entries before it writes them, because what
// is written for a shared pointer depends on what has been written before it.
func (c *codec) writeEntriesWithReferences(w *writer, v reflect.Value) {
	keys := reflect.MakeSlice(reflect.SliceOf(c.parts[0].goType), v.Len(), v.Len())
	elements := reflect.MakeSlice(reflect.SliceOf(c.parts[1].goType), v.Len(), v.Len())
	s := sorter{entries: make([]sortEntry, 0, v.Len())}
	for entry := v.MapRange(); entry.Next(); {
		key, element := keys.Index(len(s.entries)), elements.Index(len(s.entries))
		key.SetIterKey(entry)
		element.SetIterValue(entry)
		c.parts[0].writeSortKey(&s.writer, key, sortKeyDepth)
		if c.parts[0].hasReferences { // two pointers may lead to equal values
			c.parts[1].writeSortKey(&s.writer, element, sortKeyDepth)
		}
		s.endEntry()
	}
	s.sort(w)
	for _, entry := range s.entries {
		c.parts[0].write(w, keys.Index(int(entry.index)))
		c.parts[1].write(w, elements.Index(int(entry.index)))
	}
}

// sortKeyDepth is how many pointers and slices a sort key follows, so that it
// ends in a cycle. Entries that differ only further down are in no fixed order.
const sortKeyDepth = 2

// writeSortKey writes bytes by which to order v. They are never read back.
func (c *codec) writeSortKey(w *writer, v reflect.Value, depth int) {
	switch {
	case !c.hasReferences:
		c.write(w, v)
	case c.kind == reflect.Struct:
		for i, part := range c.parts {
			part.writeSortKey(w, fieldOf(v, i), depth)
		}
	case c.kind == reflect.Array:
		for i := range v.Len() {
			c.parts[0].writeSortKey(w, v.Index(i), depth)
		}
	case v.IsNil() || depth == 0:
		w.uint(0)
	case c.kind == reflect.Pointer:
		w.uint(1)
		c.parts[0].writeSortKey(w, v.Elem(), depth-1)
	case c.kind == reflect.Slice:
		w.uint(uint64(v.Len()) + 1)
		for i := range v.Len() {
			c.parts[0].writeSortKey(w, v.Index(i), depth-1)
		}
	default:
		w.uint(uint64(v.Len()) + 1)
	}
}

// sorter collects the bytes of each entry of a map. It keeps them in chunks,
// because one buffer that grows would need several times their memory.
type sorter struct {
	writer  // of the last chunk
	chunks  [][]byte
	start   int // of the entry that is being written
	size    int // of all entries
	entries []sortEntry
}

type sortEntry struct{ index, chunk, start, end uint32 }

const chunkBytes = 32 << 10

// endEntry makes an entry of what has been written since the last one.
func (s *sorter) endEntry() {
	s.entries = append(s.entries, sortEntry{uint32(len(s.entries)), uint32(len(s.chunks)), uint32(s.start), uint32(len(s.bytes))})
	s.size += len(s.bytes) - s.start
	s.start = len(s.bytes)
	if len(s.bytes) >= chunkBytes-chunkBytes/32 {
		s.chunks = append(s.chunks, s.bytes)
		s.bytes, s.start = make([]byte, 0, chunkBytes), 0
	}
}

// sort orders the entries by their bytes, and hands any error on to w.
func (s *sorter) sort(w *writer) {
	if s.err != nil {
		w.err = s.err
	}
	s.chunks = append(s.chunks, s.bytes)
	slices.SortFunc(s.entries, func(a, b sortEntry) int { return bytes.Compare(s.bytesOf(a), s.bytesOf(b)) })
}

func (s *sorter) bytesOf(e sortEntry) []byte { return s.chunks[e.chunk][e.start:e.end] }
