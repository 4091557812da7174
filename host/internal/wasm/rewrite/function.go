package rewrite

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
	"github.com/wasmark/wasmark/host/internal/wasm/optimise"
)

// function rewrites one body after another, and reuses its buffers.
type function struct {
	*rewriter
	optimiser *optimise.Optimiser // nil if it is switched off

	bytecode.Body
	params       int
	localTypes   []byte // with the parameters first
	needsScratch bool   // the body has an instruction that may be replaced as it is encoded

	spare   []bytecode.Instr
	totals  []int64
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
	f.Src = r.buf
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
	section.atMost(f.work, limit.ModuleWork, "units of compiler work")
	if section.err != nil {
		return dst
	}

	f.typeSelects()
	f.needsScratch = slices.ContainsFunc(f.Code, func(in bytecode.Instr) bool { return needsReplacing(in) || in.Op == bytecode.Misc })
	f.Code, f.spare = separateAnds(f.spare[:0], f.Code), f.Code
	if f.optimiser == nil {
		return f.appendMetered(dst, declared, f.Code)
	}
	out := f.optimiser.Function(&f.Body, f.params, locals, uint32(f.firstGeneralCopy()+len(f.generalOf)))
	if out.General != nil {
		f.general = f.appendMetered(f.general, declared, out.General)
		f.generalOf = append(f.generalOf, t)
	}
	if out.Tuned {
		declared = withLocals(declared, out.AddedLocals, typeI32)
	}
	return f.appendMetered(dst, declared, out.Code)
}

// newOptimiser lets the optimiser look into any function of a code section.
// It ignores errors in the section, which are reported when that part is rewritten.
func (w *rewriter) newOptimiser(section reader) *optimise.Optimiser {
	var bodies [][]byte
	for n := section.count(limit.ModuleEntries, "functions"); len(bodies) < n && section.err == nil; {
		bodies = append(bodies, section.sized())
	}
	return optimise.New(func(index uint32, maxBytes int) *bytecode.Body {
		place := int(index) - len(w.Imports) - 1
		if place < 0 || place >= len(bodies) || len(bodies[place]) > maxBytes {
			return nil
		}
		t := w.types[w.functions[index-1]]
		f, r := function{rewriter: w}, &reader{buf: bodies[place]}
		f.decode(r, t.params+len(readLocals(r, nil)))
		if r.err != nil || t.results != 1 {
			return nil
		}
		return &f.Body
	})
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
