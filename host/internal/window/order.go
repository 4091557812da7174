package window

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// ranked is a cell with eight telling bytes of its key, so that sorting seldom has to visit it.
type ranked[A any] struct {
	rank uint64
	cell *cell[A]
}

// byKey returns cells in bytewise order of their keys.
func byKey[A any](cells []*cell[A]) []ranked[A] {
	if len(cells) == 0 {
		return nil
	}
	shared := cells[0].key
	for _, c := range cells {
		n := 0
		for n < len(shared) && n < len(c.key) && shared[n] == c.key[n] {
			n++
		}
		shared = shared[:n]
	}
	list := make([]ranked[A], len(cells))
	for i, c := range cells {
		var next [8]byte
		copy(next[:], c.key[len(shared):])
		list[i] = ranked[A]{binary.BigEndian.Uint64(next[:]), c}
	}
	sortRanked(list, 56)
	return list
}

// sortRanked sorts in place by the rank's byte at shift, then each group by the
// bytes below it. With half a million keys this takes a third of the time that
// comparing does.
func sortRanked[A any](list []ranked[A], shift int) {
	if len(list) < 48 || shift < 0 {
		slices.SortFunc(list, func(a, b ranked[A]) int {
			if a.rank != b.rank {
				return cmp.Compare(a.rank, b.rank)
			}
			return cmp.Compare(a.cell.key, b.cell.key)
		})
		return
	}
	var next, ends [256]int
	for _, r := range list {
		ends[byte(r.rank>>shift)]++
	}
	for b := 1; b < len(ends); b++ {
		next[b] = ends[b-1]
		ends[b] += next[b]
	}
	from := 0
	for b, end := range ends {
		for next[b] < end {
			i := next[b]
			home := byte(list[i].rank >> shift)
			list[i], list[next[home]] = list[next[home]], list[i]
			next[home]++
		}
		if end-from > 1 {
			sortRanked(list[from:end], shift-8)
		}
		from = end
	}
}
