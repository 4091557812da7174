package window

import (
	"hash/maphash"
	"slices"
	"strings"
	"unsafe"
)

// The seed differs from run to run, so that nobody can choose keys that
// collide. No order that leaves this package depends on it.
var seed = maphash.MakeSeed()

// Hash returns the hash that an [Event] carries for its key.
func Hash(key []byte) uint32 { return uint32(maphash.Bytes(seed, key)) }

// cell holds the state of one key in a table.
type cell[A any] struct {
	key     string
	hash    uint32
	group   uint16
	changed bool   // in a pane, since the last early results; in a block, since it was last merged
	copies  copies // of a pane's cell
	acc     A
	sent    uint64 // the results sent for this key, if the table stands for a window
}

// copies says where there is a copy of a cell that is up to date.
type copies uint8

const (
	saved copies = 1 << iota
	onDisk
)

// index finds cells by key. Unlike a Go map it takes a hash that another
// goroutine has computed, and keeps the order of insertion.
type index[A any] struct {
	cells []*cell[A]
	slots []slot // open addressing; a power of two, at most three quarters full
}

type slot struct{ hash, cell uint32 } // cell counts from 1

func find[A any, K string | []byte](x *index[A], key K, hash uint32) *cell[A] {
	if len(x.slots) == 0 {
		return nil
	}
	mask := uint32(len(x.slots) - 1)
	for i := hash & mask; x.slots[i].cell != 0; i = (i + 1) & mask {
		if s := x.slots[i]; s.hash == hash {
			if c := x.cells[s.cell-1]; c.key == string(key) {
				return c
			}
		}
	}
	return nil
}

// put adds a cell whose key is not there yet.
func (x *index[A]) put(c *cell[A]) {
	x.cells = append(x.cells, c)
	if 4*len(x.cells) > 3*len(x.slots) {
		x.moveTo(make([]slot, max(2, 2*len(x.slots))))
		x.cells = slices.Grow(x.cells, 3*len(x.slots)/4+1-len(x.cells)) // append's small steps would leave more garbage
	}
	x.place(slot{c.hash, uint32(len(x.cells))})
}

func (x *index[A]) moveTo(empty []slot) {
	old := x.slots
	x.slots = empty
	for _, s := range old {
		if s.cell != 0 {
			x.place(s)
		}
	}
}

// reuseArrays takes over the arrays of a large index that has expired, so that a steady load does not grow them again for each
// window. Arrays that were mostly empty are left to the collector. docs/performance.md has what it gains.
func (x *index[A]) reuseArrays(old *index[A]) {
	if len(old.cells) <= max(cachedCells, len(old.slots)/4) || len(old.slots) <= len(x.slots) {
		return
	}
	clear(old.cells)
	clear(old.slots)
	x.cells = append(old.cells[:0], x.cells...)
	x.moveTo(old.slots)
	*old = index[A]{}
}

func (x *index[A]) place(s slot) {
	mask := uint32(len(x.slots) - 1)
	i := s.hash & mask
	for x.slots[i].cell != 0 {
		i = (i + 1) & mask
	}
	x.slots[i] = s
}

// includeChanged adds those of cells that have changed, if their keys are not there yet.
func (x *index[A]) includeChanged(cells []*cell[A]) {
	for _, c := range cells {
		if c.changed && find(x, c.key, c.hash) == nil {
			x.put(c)
		}
	}
}

// table is an index that owns its cells. Cells and keys are allocated in chunks, and none is ever removed: a
// table is dropped whole.
type table[A any] struct {
	Span
	index[A]
	spare []cell[A]
	keys  strings.Builder
	bytes int64
}

const (
	chunkCells = 512
	chunkBytes = 16 << 10
	indexBytes = 28 // a cell's pointer, and its slots at the mean load
)

// cellBytes returns the memory that a cell takes in a table, apart from its key.
func cellBytes[A any]() int64 { return int64(unsafe.Sizeof(cell[A]{})) + indexBytes }

func insert[A any, K string | []byte](t *table[A], key K, hash uint32, group uint16) *cell[A] {
	if len(t.spare) == 0 {
		t.spare = make([]cell[A], min(len(t.cells)/2+1, chunkCells))
	}
	c := &t.spare[0]
	t.spare = t.spare[1:]
	if t.keys.Cap()-t.keys.Len() < len(key) {
		size := max(len(key), min(2*t.keys.Cap(), chunkBytes))
		t.keys.Reset()
		t.keys.Grow(size)
	}
	from := t.keys.Len()
	t.keys.WriteString(string(key))
	c.key, c.hash, c.group = t.keys.String()[from:], hash, group
	t.put(c)
	t.bytes += cellBytes[A]() + int64(len(key))
	return c
}
