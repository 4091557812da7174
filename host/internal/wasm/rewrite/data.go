package rewrite

import (
	"cmp"
	"slices"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

// maxDataGap is the most zeros that are put between two data segments to join them.
const maxDataGap = 32

// joinData joins data segments that lie close together. Go's linker starts a new one after every eight zeros, so builtin:stats has
// 47,000, and wazero takes time for each whenever it loads a module or starts an instance. docs/performance.md has the gain.
//
// It changes nothing unless all segments are active at constant addresses and none overlap, so that their order does not matter.
// No instruction may name a segment.
func joinData(data *section) {
	type segment struct {
		address  int64
		contents []byte
	}
	var segments, joined []segment
	r := &reader{buf: data.body}
	for range data.number {
		if r.byte() != 0 || r.byte() != bytecode.I32Const {
			return
		}
		address := r.signed(32)
		if address < 0 || r.byte() != bytecode.End {
			return
		}
		segments = append(segments, segment{address, r.sized()})
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.address, b.address) })
	var end int64
	for _, s := range segments {
		gap := s.address - end
		if gap < 0 {
			return
		}
		if len(joined) == 0 || gap > maxDataGap {
			joined, gap = append(joined, segment{address: s.address}), 0
		}
		last := &joined[len(joined)-1]
		last.contents = append(append(last.contents, make([]byte, gap)...), s.contents...)
		end = s.address + int64(len(s.contents))
	}
	*data = section{present: true}
	for _, s := range joined {
		head := append(appendSigned([]byte{0, bytecode.I32Const}, s.address), bytecode.End)
		data.add(appendSized(head, s.contents)...)
	}
}
