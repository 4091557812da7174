package rewrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
	sectionDataCount
	sectionKinds
)

var sectionOrder = []byte{
	sectionType, sectionImport, sectionFunction, sectionTable, sectionMemory, sectionGlobal,
	sectionExport, sectionStart, sectionElement, sectionDataCount, sectionCode, sectionData,
}

const (
	typeI32       = 0x7f
	typeI64       = 0x7e
	typeF32       = 0x7d
	typeF64       = 0x7c
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
	typeFunc      = 0x60
	typeNone      = 0x40

	kindFunction = 0
)

var (
	typeNames = [256]string{
		typeI32: "i32", typeI64: "i64", typeF32: "f32", typeF64: "f64", typeV128: "v128",
		typeFuncref: "funcref", typeExternref: "externref",
	}
	kindNames = []string{"function", "table", "memory", "global"}
)

// section is a section of the output: a number and what follows it. The number
// counts entries, except in the start and data count sections, which hold nothing else.
type section struct {
	present bool
	number  int
	body    []byte
}

func (s *section) add(entry ...byte) {
	s.present = true
	s.number++
	s.body = append(s.body, entry...)
}

type signature struct {
	params, results         int
	paramTypes, resultTypes []byte
	text                    string
}

// rewriter holds a module as far as it has been read. The refuel import goes
// after the guest's imports, and so moves every other function up by one. All
// else that is added goes at the end of its index space.
type rewriter struct {
	Module
	optimise bool
	out      [sectionKinds]section

	types       []signature
	functions   []uint32 // the type of each, imports first
	globals     int
	globalTypes []byte
	mutable     int               // globals
	references  map[uint32]uint32 // for each function that ref.func names, its place among the added globals
	general     []byte            // the bodies of the general copies that the optimiser adds
	generalOf   []uint32          // their types
	work        uint64
}

func (w *rewriter) readSections(r *reader) error {
	remaining := sectionOrder
	for r.more() {
		id := r.byte()
		s := &reader{buf: r.sized()}
		// Names and debug information would be wrong for the new code.
		if r.err != nil || id == sectionCustom {
			continue
		}
		at := slices.Index(remaining, id)
		if id >= sectionKinds {
			s.unsupported("section", uint32(id))
		} else if at < 0 {
			s.malformed("section %d is out of order", id)
		} else {
			remaining = remaining[at+1:]
			w.readSection(id, s)
		}
		if s.more() {
			s.malformed("section %d is longer than its contents", id)
		}
		if s.err != nil {
			return s.err
		}
	}
	if w.out[sectionCode].number != w.out[sectionFunction].number {
		r.malformed("a function has no body")
	}
	return r.err
}

func (w *rewriter) readSection(id byte, r *reader) {
	out := &w.out[id]
	out.present = true
	each := func(most int, what string, read func(*reader, []byte) []byte) {
		for n := r.count(most, what); out.number < n && r.err == nil; out.number++ {
			out.body = read(r, out.body)
		}
	}
	switch id {
	case sectionType:
		each(limit.ModuleDeclarations, "types", w.readType)
	case sectionImport:
		each(limit.ModuleDeclarations, "imports", w.readImport)
	case sectionFunction:
		each(limit.ModuleEntries, "functions", w.readFunction)
	case sectionTable:
		w.readTables(r)
	case sectionMemory:
		each(1, "memories", w.readMemory)
	case sectionGlobal:
		each(limit.ModuleDeclarations, "globals", w.readGlobal)
	case sectionExport:
		each(limit.ModuleDeclarations, "exports", w.readExport)
	case sectionStart:
		out.number = int(w.readFunctionIndex(r))
	case sectionElement:
		var entries uint64
		each(limit.ModuleEntries, "element segments", func(r *reader, dst []byte) []byte {
			return w.readElement(r, dst, &entries)
		})
	case sectionDataCount:
		n := r.u32()
		r.atMost(uint64(n), limit.ModuleEntries, "data segments")
		out.number = int(n)
	case sectionCode:
		out.body = make([]byte, 0, len(r.buf)+len(r.buf)/4)
		f := &function{rewriter: w}
		if w.optimise {
			f.optimiser = w.newOptimiser(*r)
		}
		each(limit.ModuleEntries, "functions", f.rewrite)
	case sectionData:
		out.body = make([]byte, 0, len(r.buf))
		each(limit.ModuleEntries, "data segments", w.readData)
		if !w.out[sectionDataCount].present { // an instruction can name a segment only after that section
			joinData(out)
		}
	}
}

func (w *rewriter) readType(r *reader, dst []byte) []byte {
	start := r.pos
	if form := r.byte(); form != typeFunc {
		r.unsupported("type", uint32(form))
	}
	list := func(what string) (types []byte, names []string) {
		for range r.count(limit.FunctionValues, what) {
			t := r.valueType()
			types, names = append(types, t), append(names, typeNames[t])
		}
		return types, names
	}
	paramTypes, params := list("parameters")
	resultTypes, results := list("results")
	text := fmt.Sprintf("(%s) -> (%s)", strings.Join(params, ", "), strings.Join(results, ", "))
	w.types = append(w.types, signature{len(params), len(results), paramTypes, resultTypes, text})
	return append(dst, r.buf[start:r.pos]...)
}

func (w *rewriter) readImport(r *reader, dst []byte) []byte {
	start := r.pos
	module, name := string(r.sized()), string(r.sized())
	if r.byte() != kindFunction || module == RefuelModule {
		r.fail("an import that is not offered: %.80q from %.80q; a plugin can import only WASI functions", name, module)
	}
	if t := r.index(len(w.types), "type"); r.err == nil {
		w.functions = append(w.functions, t)
		w.Imports = append(w.Imports, Import{module, name, w.types[t].text})
	}
	return append(dst, r.buf[start:r.pos]...)
}

func (w *rewriter) readFunction(r *reader, dst []byte) []byte {
	t := r.index(len(w.types), "type")
	w.functions = append(w.functions, t)
	return appendU32(dst, t)
}

// moved returns the index that a function has in the output.
func (w *rewriter) moved(function uint32) uint32 {
	if int(function) < len(w.Imports) {
		return function
	}
	return function + 1
}

func (w *rewriter) readFunctionIndex(r *reader) uint32 {
	return w.moved(r.index(len(w.functions), "function"))
}

func readLimits(r *reader) (least, most uint32) {
	flags := r.byte()
	if flags > 1 {
		r.unsupported("kind of memory or table", uint32(flags))
	}
	least = r.u32()
	if flags == 0 {
		return least, 1<<32 - 1
	}
	return least, r.u32()
}

// readTables gives every table a maximum, by sharing out the entries that the limit leaves.
func (w *rewriter) readTables(r *reader) {
	type table struct {
		kind        byte
		least, most uint32
	}
	tables := make([]table, r.count(limit.Tables, "tables"))
	var entries uint64
	for i := range tables {
		t := &tables[i]
		t.kind = r.refType()
		t.least, t.most = readLimits(r)
		entries += uint64(t.least)
	}
	r.atMost(entries, limit.TableEntries, "table entries")
	for _, t := range tables {
		spare := uint32(limit.TableEntries-entries) / uint32(len(tables))
		w.out[sectionTable].add(appendU32(appendU32([]byte{t.kind, 1}, t.least), min(t.most, t.least+spare))...)
	}
}

func (w *rewriter) readMemory(r *reader, dst []byte) []byte {
	start := r.pos
	pages, _ := readLimits(r)
	r.atMost(uint64(pages), limit.GuestMemory/bytecode.PageBytes, "pages of memory")
	w.Memory = int64(pages) * bytecode.PageBytes
	return append(dst, r.buf[start:r.pos]...)
}

func (w *rewriter) readGlobal(r *reader, dst []byte) []byte {
	kind, mutable := r.valueType(), r.byte()
	w.globals++
	w.globalTypes = append(w.globalTypes, kind)
	w.mutable += int(mutable & 1)
	return w.readConstant(r, append(dst, kind, mutable))
}

// readConstant reads a constant expression. It cannot be global.get, which in
// Wasm 2.0 may name only an imported global.
func (w *rewriter) readConstant(r *reader, dst []byte) []byte {
	op := r.byte()
	dst = append(dst, op)
	start := r.pos
	switch op {
	case bytecode.I32Const:
		r.signed(32)
	case bytecode.I64Const:
		r.signed(64)
	case bytecode.F32Const:
		r.bytes(4)
	case bytecode.F64Const:
		r.bytes(8)
	case bytecode.RefNull:
		r.refType()
	case bytecode.RefFunc:
		dst = appendU32(dst, w.readFunctionIndex(r))
		start = r.pos
	case bytecode.Vector:
		if sub := r.u32(); sub != vectorConst {
			r.unsupported("constant expression", sub)
		}
		dst, start = append(dst, vectorConst), r.pos
		r.bytes(16)
	default:
		r.unsupported("constant expression", uint32(op))
	}
	if end := r.byte(); end != bytecode.End {
		r.unsupported("constant expression", uint32(end))
	}
	return append(dst, r.buf[start:r.pos]...)
}

func (w *rewriter) readExport(r *reader, dst []byte) []byte {
	name, kind := r.sized(), r.byte()
	var index uint32
	switch kind {
	case kindFunction:
		index = r.index(len(w.functions), "function")
	case 1:
		index = r.index(w.out[sectionTable].number, "table")
	case 2:
		index = r.index(w.out[sectionMemory].number, "memory")
	case 3:
		index = r.index(w.globals, "global")
	default:
		r.unsupported("kind of export", uint32(kind))
	}
	if r.err != nil {
		return dst
	}
	text := kindNames[kind]
	if kind == kindFunction {
		text, index = w.types[w.functions[index]].text, w.moved(index)
	}
	w.Exports[string(name)] = text
	return appendU32(append(appendSized(dst, name), kind), index)
}

func (w *rewriter) readElement(r *reader, dst []byte, entries *uint64) []byte {
	const inactive, namesTable, expressions = 1, 2, 4
	flags := r.index(8, "kind of element segment")
	dst = appendU32(dst, flags)
	if flags&inactive == 0 {
		if flags&namesTable != 0 {
			dst = appendU32(dst, r.u32())
		}
		dst = w.readConstant(r, dst)
	}
	if flags&(inactive|namesTable) != 0 {
		if flags&expressions != 0 {
			dst = append(dst, r.refType())
		} else {
			r.zero("kind of element")
			dst = append(dst, 0)
		}
	}
	n := r.count(limit.TableEntries, "elements")
	*entries += uint64(n)
	r.atMost(*entries, limit.TableEntries, "elements")
	dst = appendU32(dst, n)
	for ; n > 0 && r.err == nil; n-- {
		if flags&expressions != 0 {
			dst = w.readConstant(r, dst)
		} else {
			dst = appendU32(dst, w.readFunctionIndex(r))
		}
	}
	return dst
}

func (w *rewriter) readData(r *reader, dst []byte) []byte {
	const passive, namesMemory = 1, 2
	flags := r.index(3, "kind of data segment")
	dst = appendU32(dst, flags)
	if flags == namesMemory {
		dst = appendU32(dst, r.u32())
	}
	if flags != passive {
		dst = w.readConstant(r, dst)
	}
	return appendSized(dst, r.sized())
}
