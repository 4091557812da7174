package window

// touch brings a cell and its key into the cache.
func (c *cell[A]) touch() uint32 {
	if c.key == "" {
		return 0
	}
	return uint32(c.key[0]) + uint32(c.sent)
}

// cachedCells is about as many as a core's own cache holds.
const cachedCells = 8 << 10

// touch brings into the cache what find is likely to read. Each level has a
// loop of its own, so that the processor waits for many misses at once.
func (x *index[A]) touch(hashes []uint32) (sum uint32) {
	if len(x.cells) <= cachedCells {
		return 0
	}
	mask := uint32(len(x.slots) - 1)
	for _, hash := range hashes {
		sum += x.slots[hash&mask].cell
	}
	var room [64]*cell[A]
	hits := room[:0]
	for _, hash := range hashes {
		if s := x.slots[hash&mask]; s.hash == hash && s.cell != 0 {
			hits = append(hits, x.cells[s.cell-1])
		}
	}
	for _, c := range hits {
		sum += c.touch()
	}
	return sum
}

func (f *fixed[A]) Expect(hashes []uint32) {
	if f.recent != nil {
		f.touched += f.recent.touch(hashes)
	}
}

func (s *sessions[A]) Expect([]uint32) {}
