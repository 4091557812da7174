package engine

import (
	"iter"
	"math"

	"github.com/wasmark/wasmark/abi"
)

// Events yields the key and time of each event that the i-th record of an extracted batch gave.
func (b *Batch) Events(i int) iter.Seq2[[]byte, int64] { return b.eventsOf(&b.entries[i]) }

func (b *Batch) eventsOf(en *batchEntry) iter.Seq2[[]byte, int64] {
	return func(yield func([]byte, int64) bool) {
		if en.kind != forPlugin || en.rejected {
			return
		}
		for j := range en.n {
			if it := &b.items[en.first+j]; it.kind == abi.KindEvent && !yield(b.key(it), it.time) {
				return
			}
		}
	}
}

// LatestOf returns the greatest time that the i-th record of an extracted batch gave, or math.MinInt64.
func (b *Batch) LatestOf(i int) int64 {
	latest := int64(math.MinInt64)
	if en := &b.entries[i]; en.kind == forPlugin && !en.rejected {
		for _, it := range b.items[en.first : en.first+en.n] {
			if it.kind != abi.KindWarning {
				latest = max(latest, it.time)
			}
		}
	}
	return latest
}

// ArrivalOf returns the arrival time of the i-th record, or math.MinInt64 if it has none.
func (b *Batch) ArrivalOf(i int) int64 {
	if en := &b.entries[i]; en.hasArrival {
		return en.arrival
	}
	return math.MinInt64
}
