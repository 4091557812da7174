package rewrite

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// function rewrites one body after another, and reuses its buffers.
type function struct {
	*rewriter
	callees *callees

	src          []byte // the body
	params       int
	localTypes   []byte // with the parameters first
	needsScratch bool   // the body has an instruction that appendShielded replaces
	code         []instr
	tables       [][]uint32 // the labels of each br_table, the default last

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
	f.params = f.types[t].params
	f.localTypes = readLocals(r, append(f.localTypes[:0], f.types[t].paramTypes...))
	locals := len(f.localTypes)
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

	f.typeSelects()
	f.needsScratch = slices.ContainsFunc(f.code, isShielded)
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
	return f.appendMetered(dst, withLocals(declared, added, typeI32), f.changed)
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

// readLocals appends the type of each local that a body declares.
func readLocals(r *reader, types []byte) []byte {
	var n uint64
	for range r.count(limit.FunctionLocals, "groups of locals") {
		count, t := r.u32(), r.valueType()
		n += uint64(count)
		if n <= limit.FunctionLocals {
			for range count {
				types = append(types, t)
			}
		}
	}
	r.atMost(n, limit.FunctionLocals, "locals")
	return types
}

// countLocals returns how many locals a declaration has.
func countLocals(declared []byte) (n int) {
	r := &reader{buf: declared}
	for range r.u32() {
		n += int(r.u32())
		r.byte()
	}
	return n
}

// withLocals adds n locals of one type to a declaration.
func withLocals(declared []byte, n int, t byte) []byte {
	r := &reader{buf: declared}
	groups := appendU32(nil, r.u32()+1)
	return slices.Concat(groups, declared[r.pos:], appendU32(nil, n), []byte{t})
}
