package window

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// ranked is a cell's place in a list, with eight telling bytes of its key, so that sorting seldom has to visit it.
type ranked struct {
	rank uint64
	at   int
}

// byKey returns the places of cells in bytewise order of their keys.
func byKey[A any](cells []*cell[A]) []ranked {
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
	list := make([]ranked, len(cells))
	for i, c := range cells {
		var next [8]byte
		copy(next[:], c.key[len(shared):])
		list[i] = ranked{binary.BigEndian.Uint64(next[:]), i}
	}
	sortRanked(list, 56, func(a, b ranked) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return cmp.Compare(cells[a.at].key, cells[b.at].key)
	})
	return list
}

// sortRanked sorts in place by the rank's byte at shift, then each group by the
// bytes below it. With half a million keys this takes a third of the time that
// comparing does.
func sortRanked(list []ranked, shift int, compare func(a, b ranked) int) {
	if len(list) < 48 || shift < 0 {
		slices.SortFunc(list, compare)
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
			sortRanked(list[from:end], shift-8, compare)
		}
		from = end
	}
}
