package main

import (
	"cmp"
	"maps"
	"slices"
)

const maxCounters = 499

// top finds the commonest values with a Misra-Gries summary. A count is never too high, and it is too low by at most missed.
// A value that has no count has occurred at most missed times.
//
// Whenever missed rises by one, at least maxCounters+1 counts fall by one. So missed is at most 1/500 of the number of values.
type top struct {
	counts map[string]uint64
	missed uint64
}

func (t *top) add(value string) {
	if t.counts == nil {
		t.counts = map[string]uint64{}
	}
	t.counts[value]++
	t.trim()
}

func (t *top) merge(other top) {
	if t.counts == nil {
		*t = other
		return
	}
	for value, count := range other.counts {
		t.counts[value] += count
	}
	t.missed += other.missed
	t.trim()
}

// trim lowers all the counts by the same amount, and drops those that reach zero, so that at most maxCounters remain.
func (t *top) trim() {
	if len(t.counts) <= maxCounters {
		return
	}
	cut := slices.Sorted(maps.Values(t.counts))[len(t.counts)-maxCounters-1]
	t.missed += cut
	for value, count := range t.counts {
		if count > cut {
			t.counts[value] -= cut
		} else {
			delete(t.counts, value)
		}
	}
}

type ranking struct {
	Values []ranked `json:"values"`
	Error  uint64   `json:"error"` // a true count is at most this much higher
}

type ranked struct {
	Value string `json:"value"`
	Count uint64 `json:"count"`
}

func (t *top) ranking(k int) ranking {
	all := make([]ranked, 0, len(t.counts))
	for value, count := range t.counts {
		all = append(all, ranked{value, count})
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Value, b.Value)) })
	return ranking{all[:min(k, len(all))], t.missed}
}
