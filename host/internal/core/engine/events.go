package engine

import (
	"iter"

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
