package rewrite

import (
	"fmt"
	"testing"

	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// Each function writes a pattern, copies or fills, and returns a hash of the memory around both places.
func TestShortCopiesComputeTheSame(t *testing.T) {
	const span, store, load, multiply, add = 320, "\x37\x00\x00", "\x29\x00\x00", "\x7e", "\x7c"
	var write, hash string
	for at := 0; at < span; at += 8 {
		write += w.Const(at) + w.Const64(0x0807060504030201+int64(at)*0x0101010101010101) + store
		hash += w.Const64(1_000_003) + multiply + w.Const(at) + load + add
	}
	m := w.Module{Pages: 1}
	to, from := w.Get(0)+wrap, w.Get(1)+wrap
	for _, length := range []int{15, 16, 17, 24, 31, 32, 100, 128, 129} {
		for name, code := range map[string]string{
			"copy":        to + from + w.Const(length) + w.MemoryCopy,
			"copy from 0": to + w.Const(0) + w.Const(length) + w.MemoryCopy,
			"clear":       to + w.Const(0) + w.Const(length) + w.MemoryFill,
			"fill":        to + w.Const(7) + w.Const(length) + w.MemoryFill,
		} {
			m.Funcs = append(m.Funcs, w.Func{
				Name: fmt.Sprint(name, length), Params: w.I64 + w.I64, Results: w.I64, Code: write + code + w.Const64(1) + hash,
			})
		}
	}
	const end = 1 << 16
	expectSame(t, m, []uint64{0, 150}, []uint64{3, 8}, []uint64{8, 3}, []uint64{40, 40},
		[]uint64{end - 24, 0}, []uint64{0, end - 24}, []uint64{1<<32 - 8, 0}, []uint64{0, 1<<32 - 8})
}
