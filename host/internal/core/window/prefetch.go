package window

// With many keys, most of a store's time goes on waiting for memory. The functions in this file read cells shortly before they
// are needed, in tight loops in which the processor waits for many cache misses at once. They change no result, and a new store
// needs none of them. With a million keys, prefetching makes replay 1.33 times as fast.

const (
	// PrefetchEvents is the most events that one call of Store.Prefetch covers.
	PrefetchEvents = 32
	// prefetchFirings is how many cells are read ahead while a window fires.
	prefetchFirings = 64
	// cachedCells is about as many cells as a core's own cache holds. A smaller pane is not prefetched.
	cachedCells = 8 << 10
)

func (s *sessions[A]) Prefetch([]uint32) {}

func (f *fixed[A]) Prefetch(hashes []uint32) {
	if f.recent != nil {
		f.prefetched += f.recent.prefetch(hashes[:min(len(hashes), PrefetchEvents)])
	}
}

// prefetchSorted reads the cells that fire next. In order of key, they lie all over memory.
func (f *fixed[A]) prefetchSorted(cells []*cell[A], remaining []ranked) {
	for _, next := range remaining[:min(len(remaining), prefetchFirings)] {
		f.prefetched += cells[next.at].prefetch()
	}
}

// prefetch reads what find is likely to read. Each level of pointers has a loop of its own, so that no read in a loop has to
// wait for another.
func (x *index[A]) prefetch(hashes []uint32) (sum uint32) {
	if len(x.cells) <= cachedCells {
		return 0
	}
	mask := uint32(len(x.slots) - 1)
	for _, hash := range hashes {
		sum += x.slots[hash&mask].cell
	}
	var buffer [64]*cell[A]
	hits := buffer[:0]
	for _, hash := range hashes {
		if s := x.slots[hash&mask]; s.hash == hash && s.cell != 0 {
			hits = append(hits, x.cells[s.cell-1])
		}
	}
	for _, c := range hits {
		sum += c.prefetch()
	}
	return sum
}

// prefetch reads a cell and its key.
func (c *cell[A]) prefetch() uint32 {
	if c.key == "" {
		return 0
	}
	return uint32(c.key[0]) + uint32(c.sent)
}

// Prefetch is as for a [Store].
func (s *ByKey[A]) Prefetch(hashes []uint32) {
	x := &s.keys
	if x.count <= cachedCells {
		return
	}
	hashes = hashes[:min(len(hashes), PrefetchEvents)]
	var sum uint32
	for _, hash := range hashes {
		sum += x.slots[hash&x.mask()].hash
	}
	var buffer [PrefetchEvents]*keyState[A]
	hits := buffer[:0]
	for _, hash := range hashes {
		i := hash & x.mask()
		for x.slots[i].key != nil && x.slots[i].hash != hash {
			i = (i + 1) & x.mask()
		}
		if k := x.slots[i].key; k != nil {
			hits = append(hits, k)
		}
	}
	s.prefetched += sum + prefetchKeys(hits)
}

// prefetchDue reads what is needed to remove the keys at the end of an agenda's list, which come up next.
func (s *ByKey[A]) prefetchDue(l *keyList[A]) {
	if s.keys.count <= cachedCells || len(l.keys)%prefetchFirings != 0 {
		return
	}
	keys := l.keys[max(len(l.keys)-prefetchFirings, 0):]
	var sum uint32
	for _, k := range keys {
		sum += s.keys.slots[k.hash&s.keys.mask()].hash
	}
	for _, k := range keys {
		if k.link.next != nil {
			sum += k.link.next.round + k.link.prev.round
		}
	}
	s.prefetched += sum
}

// prefetchKeys reads keys, and their first and last parts.
func prefetchKeys[A any](keys []*keyState[A]) (sum uint32) {
	for _, k := range keys {
		sum += uint32(len(k.key)) + uint32(k.own.Fired) + uint32(k.earlyTo) + k.hash + uint32(k.firstLatest[0])
	}
	for _, k := range keys {
		if n := len(k.parts); n > 0 {
			sum += uint32(k.parts[0].End) + uint32(k.parts[0].expires) + uint32(k.parts[n-1].End)
		}
		if k.key != "" {
			sum += uint32(k.key[0])
		}
	}
	return sum
}
