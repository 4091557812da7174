package rewrite

import (
	"bytes"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

// The places of what the rewriter adds. They are known once the code section is reached.

func (w *rewriter) fuelGlobal() int       { return w.globals }
func (w *rewriter) lengthGlobal() int     { return w.globals + 1 }
func (w *rewriter) firstReference() int   { return w.globals + 2 }
func (w *rewriter) refillFunction() int   { return len(w.functions) + 1 }
func (w *rewriter) firstGeneralCopy() int { return len(w.functions) + 2 }

// assemble adds the rewriter's own declarations, and writes the module and its outline.
func (w *rewriter) assemble() (wasm, outline []byte) {
	refuelType, refillType := len(w.types), len(w.types)+1
	w.out[sectionType].add(typeFunc, 1, typeI64, 1, typeI64)
	w.out[sectionType].add(typeFunc, 0, 0)

	name := appendSized(appendSized(nil, RefuelModule), RefuelName)
	w.out[sectionImport].add(appendU32(append(name, kindFunction), refuelType)...)

	w.out[sectionGlobal].add(typeI64, 1, bytecode.I64Const, 0, bytecode.End)
	w.out[sectionGlobal].add(typeI32, 1, bytecode.I32Const, 0, bytecode.End)
	referenced := make([]uint32, len(w.references))
	for function, place := range w.references {
		referenced[place] = function
	}
	for _, function := range referenced {
		w.out[sectionGlobal].add(append(appendU32([]byte{typeFuncref, 0, bytecode.RefFunc}, function), bytecode.End)...)
	}

	// Charges call the host through this function, which keeps their code short.
	refill := appendU32([]byte{0, bytecode.GlobalGet}, w.fuelGlobal())
	refill = appendU32(append(refill, bytecode.Call), len(w.Imports))
	refill = appendU32(append(refill, bytecode.GlobalSet), w.fuelGlobal())
	w.out[sectionFunction].add(appendU32(nil, refillType)...)
	code := &w.out[sectionCode]
	code.add(appendSized(nil, append(refill, bytecode.End))...)

	for _, t := range w.generalOf {
		w.out[sectionFunction].add(appendU32(nil, t)...)
	}
	code.number += len(w.generalOf)
	code.body = append(code.body, w.general...)

	wasm = w.write()
	code.body = bytes.Repeat([]byte{3, 0, bytecode.Unreachable, bytecode.End}, code.number)
	return wasm, w.write()
}

func (w *rewriter) write() []byte {
	size := len(header)
	for _, s := range w.out {
		size += len(s.body) + 11
	}
	out := append(make([]byte, 0, size), header...)
	for _, id := range sectionOrder {
		if s := w.out[id]; s.present {
			number := appendU32(nil, s.number)
			out = appendU32(append(out, id), len(number)+len(s.body))
			out = append(append(out, number...), s.body...)
		}
	}
	return out
}
