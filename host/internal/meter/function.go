package meter

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/limit"
)

// function rewrites one body after another, and reuses its buffers.
type function struct {
	*rewriter
	callees *callees

	src    []byte // the body
	code   []instr
	tables [][]uint32 // the labels of each br_table, the default last

	changed, spare []instr
	totals         []int64
	encoded        []byte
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
	t := f.functions[index]
	locals := f.types[t].params + readLocals(r)
	declared := r.buf[:r.pos]
	work := f.decode(r, locals)
	r.atMost(work, limit.FunctionWork, "units of compiler work")
	if r.err != nil {
		section.fail("%w (in function %d)", r.err, index)
	}
	f.work += work
	if section.atMost(f.work, limit.ModuleWork, "units of compiler work"); section.err != nil {
		return dst
	}

	f.code, f.spare = shieldAnds(f.spare[:0], f.code), f.code
	if !f.optimise {
		return f.appendMetered(dst, declared, f.code)
	}
	f.code, f.spare = f.callees.cutDeadEnds(f.spare[:0], f.code), f.code
	d, ok := f.findDispatcher()
	switch {
	case !ok && stackPointer(f.code) == none:
		return f.appendMetered(dst, declared, f.code)
	case !ok: // Go leaves the loop out of a function that never jumps
		return f.appendTuned(dst, declared, locals, f.code)
	}
	general := uint32(f.firstGeneralCopy() + len(f.generalOf))
	if f.changed, ok = f.specialise(f.changed[:0], &d, f.types[t].params, general); !ok {
		f.changed = f.thread(f.changed, &d)
		return f.appendMetered(dst, declared, f.changed)
	}
	dst = f.appendTuned(dst, declared, locals, f.changed)
	f.changed = f.thread(f.changed, &d)
	f.general, f.generalOf = f.appendMetered(f.general, declared, f.changed), append(f.generalOf, t)
	return dst
}

// appendTuned is appendMetered for code that is worth a pass over its memory accesses, which it overwrites.
func (f *function) appendTuned(dst, declared []byte, locals int, code []instr) []byte {
	var added int
	f.spare, added = f.shareAddresses(f.spare[:0], simplify(f.foldOffsets(code)), locals)
	f.changed = probeFarthest(f.changed[:0], f.spare, locals+added, stackPointer(f.code))
	return f.appendMetered(dst, withLocals(declared, added), f.changed)
}

// stackPointer returns the local that holds it, if a body begins as Go's do, or else none.
func stackPointer(code []instr) int {
	if len(code) < 3 || code[0].op != opGlobalGet || code[1].op != opLocalSet {
		return none
	}
	at := 2
	for code[at].op == opBlock || code[at].op == opLoop {
		at++
	}
	if code[at].op != opLocalGet || code[at+1].op != opBrTable {
		return none
	}
	return int(code[1].arg)
}

func readLocals(r *reader) int {
	var n uint64
	for range r.count(limit.FunctionLocals, "groups of locals") {
		n += uint64(r.u32())
		r.valueType()
	}
	r.atMost(n, limit.FunctionLocals, "locals")
	return int(n)
}

// withLocals adds n locals of type i32 to a declaration.
func withLocals(declared []byte, n int) []byte {
	r := &reader{buf: declared}
	groups := appendU32(nil, r.u32()+1)
	return slices.Concat(groups, declared[r.pos:], appendU32(nil, n), []byte{typeI32})
}
