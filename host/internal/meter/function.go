package meter

import (
	"fmt"

	"github.com/wasmark/wasmark/host/internal/limit"
)

// function rewrites one body after another, and reuses its buffers.
type function struct {
	*rewriter
	src    []byte // the body
	locals []byte // its declaration of locals
	code   []instr
	tables [][]uint32 // the labels of each br_table, the default last

	encoded []byte
}

func (f *function) rewrite(section *reader, dst []byte) []byte {
	index := len(f.Imports) + f.out[sectionCode].number
	r := &reader{buf: section.sized()}
	if index >= len(f.functions) {
		section.malformed("a body has no function")
	}
	if section.err != nil {
		return dst
	}
	f.src = r.buf
	r.atMost(uint64(len(r.buf)), limit.FunctionBytes, "bytes")
	locals := f.readLocals(r) + f.types[f.functions[index]].params
	work := f.decode(r, locals)
	f.work += work
	r.atMost(work, limit.FunctionWork, "units of compiler work")
	if r.err != nil {
		section.fail("%w", fmt.Errorf("%w (in function %d)", r.err, index))
		return dst
	}
	section.atMost(f.work, limit.ModuleWork, "units of compiler work")
	return f.appendMetered(dst, f.code)
}

func (f *function) readLocals(r *reader) int {
	var n uint64
	for range r.count(limit.FunctionLocals, "groups of locals") {
		n += uint64(r.u32())
		r.valueType()
	}
	r.atMost(n, limit.FunctionLocals, "locals")
	f.locals = r.buf[:r.pos]
	return int(n)
}
