package statedisk

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

// benchKey is like a store's: a pane, and then a key in it.
func benchKey(dst []byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst[:0], "pane0000customer"...), n)
}

// fill writes that many rows as a store does that spills four times: each burst is in order, and spans all keys.
func fill(b *testing.B, d *Disk, rows int) {
	b.Helper()
	var key []byte
	value := make([]byte, 32)
	for burst := range 4 {
		for n := burst; n < rows; n += 4 {
			key = benchKey(key, uint64(2*n))
			if err := d.Set(key, value); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkSet(b *testing.B) { fill(b, newTestStore(b).disk(), b.N) }

func BenchmarkGet(b *testing.B) {
	const rows = 2_000_000
	d := newTestStore(b).disk()
	fill(b, d, rows)
	for absent, name := range []string{"present", "absent"} {
		b.Run(name, func(b *testing.B) {
			var key []byte
			for b.Loop() {
				key = benchKey(key, uint64(2*rand.IntN(rows)+absent))
				if value, err := d.Get(key); err != nil || (value == nil) != (absent == 1) {
					b.Fatalf("got %q, %v", value, err)
				}
			}
		})
	}
}

// BenchmarkSmallPanes expires one pane of four rows in each step, as a store does: it scans the pane, and deletes its range.
func BenchmarkSmallPanes(b *testing.B) {
	d := newTestStore(b).disk()
	fill(b, d, 4*b.N)
	for pane := range uint64(b.N) {
		from, to := benchKey(nil, 8*pane), benchKey(nil, 8*pane+8)
		must(b, d.Scan(from, to, func(_, _ []byte) bool { return true }))
		must(b, d.DeleteRange(from, to))
	}
}
