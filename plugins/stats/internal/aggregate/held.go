package aggregate

import "slices"

// Held is an accumulator that stays in the instance between calls.
//
// Only the sets of count(distinct x) and of the percentiles grow with a window's events, so only they are decoded, each into a
// tree. The other cells are stored and read for every call, as they are without a Held. They therefore give the same results.
type Held struct {
	list  *List
	trees []*tree // for each member of the list; nil if it has no such set
	rest  []byte  // the accumulator, with an empty set in place of each tree
	spare []byte  // an earlier rest, for reuse
}

// Hold decodes an accumulator.
func (l *List) Hold(accumulator []byte) (*Held, error) {
	h := &Held{list: l, trees: make([]*tree, len(l.members))}
	for i := range l.members {
		if s := growingSet(l.members[i].cell); s != nil {
			h.trees[i] = &tree{counted: s.counted}
		}
	}
	h.Attach()
	defer h.Detach()
	var err error
	h.rest, err = l.foldCells(nil, accumulator, nil, false)
	return h, err
}

// growingSet returns the cell's set, if it has one that can grow large.
func growingSet(c cell) *set {
	switch c := c.(type) {
	case *distinctCell:
		return &c.values
	case *percentileCell:
		return &c.values
	case *approxPercentileCell:
		return &c.rounded
	}
	return nil
}

// Attach has the list's sets use the trees until Detach. It returns the accumulator to load meanwhile.
func (h *Held) Attach() []byte {
	for i, t := range h.trees {
		if t != nil {
			growingSet(h.list.members[i].cell).held = t
		}
	}
	return h.rest
}

// Detach ends what Attach began.
func (h *Held) Detach() {
	for i, t := range h.trees {
		if t != nil {
			growingSet(h.list.members[i].cell).held, t.storesKeys = nil, false
		}
	}
}

// Add adds a list of events.
func (h *Held) Add(values []byte) error {
	defer h.Detach()
	rest, err := h.list.foldCells(h.spare[:0], h.Attach(), values, true)
	h.rest, h.spare = rest, h.rest
	return err
}

// Encode appends the whole accumulator.
func (h *Held) Encode(dst []byte) ([]byte, error) {
	size := len(h.rest)
	for _, t := range h.trees {
		if t != nil {
			t.storesKeys = true
			size += t.bytes
		}
	}
	defer h.Detach()
	return h.list.foldCells(slices.Grow(dst, size), h.Attach(), nil, false)
}
