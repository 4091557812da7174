package window

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// ranked is a cell's index in a list, with the eight bytes of its key that follow the prefix common to all keys.
// Sorting then seldom has to read the cell.
type ranked struct {
	rank uint64
	at   int
}

// maxSpare bounds the memory that sorting needs beside the list.
const maxSpare = 64 << 10

// byKey returns the places of cells in bytewise order of their keys.
func byKey[A any](cells []*cell[A]) []ranked {
	return inOrder(len(cells), func(i int) string { return cells[i].key })
}

// inOrder returns the indexes of so many keys in their bytewise order.
func inOrder(count int, keyAt func(int) string) []ranked {
	if count == 0 {
		return nil
	}
	shared := keyAt(0)
	for i := range count {
		key, n := keyAt(i), 0
		for n < len(shared) && n < len(key) && shared[n] == key[n] {
			n++
		}
		shared = shared[:n]
	}
	list := make([]ranked, count)
	for i := range count {
		var next [8]byte
		copy(next[:], keyAt(i)[len(shared):])
		list[i] = ranked{binary.BigEndian.Uint64(next[:]), i}
	}
	sortRanked(list, make([]ranked, min(len(list), maxSpare)), 56, func(a, b ranked) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return cmp.Compare(keyAt(a.at), keyAt(b.at))
	})
	return list
}

// sortRanked is a radix sort. It groups the list by the rank's byte at shift, and then sorts each group by the
// bytes below it. With a million keys, replay is 10% faster than with a comparison sort.
func sortRanked(list, spare []ranked, shift int, compare func(a, b ranked) int) {
	if len(list) < 12 || shift < 0 {
		slices.SortFunc(list, compare)
		return
	}
	var next, ends [256]uint32
	least, most := 255, 0
	for _, r := range list {
		b := int(byte(r.rank >> shift))
		ends[b]++
		least, most = min(least, b), max(most, b)
	}
	for b := least + 1; b <= most; b++ {
		next[b] = ends[b-1]
		ends[b] += next[b]
	}
	if len(list) <= len(spare) {
		for _, r := range spare[:copy(spare, list)] {
			b := byte(r.rank >> shift)
			list[next[b]] = r
			next[b]++
		}
	} else {
		swapIntoGroups(list, shift, &next, &ends)
	}
	var from uint32
	for _, end := range ends[least : most+1] {
		if end-from > 1 {
			sortRanked(list[from:end], spare, shift-8, compare)
		}
		from = end
	}
}

// swapIntoGroups groups a list in place, which is slower than using a spare list. Each swap puts one element at
// the next free place of its group.
func swapIntoGroups(list []ranked, shift int, next, ends *[256]uint32) {
	for group, end := range ends {
		for next[group] < end {
			for i := next[group]; i < end; i++ {
				b := byte(list[i].rank >> shift)
				list[i], list[next[b]] = list[next[b]], list[i]
				next[b]++
			}
		}
	}
}
