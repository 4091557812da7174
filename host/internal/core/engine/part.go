package engine

import (
	"iter"

	"github.com/wasmark/wasmark/abi"
)

// Part is a view of one entry of an extracted batch. With it a caller can extract a whole
// batch at once, then process the entries one by one and inspect the engine after each.
type Part struct {
	Batch // shares the memory of the whole, and must only be processed
}

// Parts yields the entries of an extracted batch. Each is valid until the next.
func (b *Batch) Parts() iter.Seq[*Part] {
	return func(yield func(*Part) bool) {
		p := &Part{*b}
		for i := range b.entries {
			p.entries = b.entries[i : i+1]
			if !yield(p) {
				return
			}
		}
	}
}

// Arrival returns the entry's arrival time, if it has one.
func (p *Part) Arrival() (int64, bool) { return p.entries[0].arrival, p.entries[0].hasArrival }

// Times yields each event time in the entry. The flag is true for an event, and false for a time that only moves
// the watermark.
func (p *Part) Times() iter.Seq2[int64, bool] {
	return func(yield func(int64, bool) bool) {
		en := &p.entries[0]
		for i := en.first; i < en.first+en.n; i++ {
			it := &p.items[i]
			if (it.kind == abi.KindEvent || it.kind == abi.KindTime) && !yield(it.time, it.kind == abi.KindEvent) {
				return
			}
		}
	}
}
