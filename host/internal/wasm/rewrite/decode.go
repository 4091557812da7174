package rewrite

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	opUnreachable    = 0x00
	opNop            = 0x01
	opBlock          = 0x02
	opLoop           = 0x03
	opIf             = 0x04
	opElse           = 0x05
	opEnd            = 0x0b
	opBr             = 0x0c
	opBrIf           = 0x0d
	opBrTable        = 0x0e
	opReturn         = 0x0f
	opCall           = 0x10
	opCallIndirect   = 0x11
	opDrop           = 0x1a
	opSelect         = 0x1b
	opSelectTyped    = 0x1c
	opLocalGet       = 0x20
	opLocalSet       = 0x21
	opLocalTee       = 0x22
	opGlobalGet      = 0x23
	opGlobalSet      = 0x24
	opTableGet       = 0x25
	opTableSet       = 0x26
	opFirstAccess    = 0x28
	opI32Load8U      = 0x2d
	opFirstStore     = 0x36
	opLastAccess     = 0x3e
	opMemorySize     = 0x3f
	opMemoryGrow     = 0x40
	opI32Const       = 0x41
	opI64Const       = 0x42
	opF32Const       = 0x43
	opF64Const       = 0x44
	opI32Eqz         = 0x45
	opI32Eq          = 0x46
	opI32Ne          = 0x47
	opI64Eqz         = 0x50
	opI64Eq          = 0x51
	opI64Ne          = 0x52
	opI64GeS         = 0x59
	opI32Sub         = 0x6b
	opI32RemS        = 0x6f
	opI32RemU        = 0x70
	opI32And         = 0x71
	opI32Or          = 0x72
	opI64Add         = 0x7c
	opI64Sub         = 0x7d
	opI64RemS        = 0x81
	opI64RemU        = 0x82
	opI64And         = 0x83
	opI64Or          = 0x84
	opI64ShrU        = 0x88
	opI32WrapI64     = 0xa7
	opI64ExtendU     = 0xad
	opI32FromF32Bits = 0xbc
	opI64FromF64Bits = 0xbd
	opF32FromBits    = 0xbe
	opF64FromBits    = 0xbf
	opLastNumeric    = 0xc4
	opRefNull        = 0xd0
	opRefIsNull      = 0xd1
	opRefFunc        = 0xd2
	opMisc           = 0xfc
	opVector         = 0xfd
)

// What follows opMisc and opVector.
const (
	miscMemoryInit = 8
	miscDataDrop   = 9
	miscMemoryCopy = 10
	miscMemoryFill = 11
	miscTableInit  = 12
	miscElemDrop   = 13
	miscTableCopy  = 14
	miscTableGrow  = 15
	miscTableSize  = 16
	miscTableFill  = 17

	vectorConst     = 12
	vectorShuffle   = 13
	vectorI32Splat  = 17
	vectorBitselect = 82
)

var unassignedVector = []uint32{
	154, 162, 165, 166, 175, 176, 178, 179, 180, 187, 194, 197, 198, 207, 208, 210, 211, 212, 226, 238,
}

// emptyBlock is the argument of a block, loop or if that takes and gives nothing: -64.
const emptyBlock = 1<<32 - typeNone

// instr is one instruction. Its first immediate is in arg if the rewriter needs
// it, and the others are src[from:to]; a load or store has both of its own there,
// and a copy of its offset in arg. Those in arg are written back in their
// shortest form, because wazero reads some, such as a vector opcode, as one
// byte, and would take the rest of a padded one for code that we never saw.
type instr struct {
	op       byte
	arg      uint32 // for br_table, the index of its labels in function.tables; for select, the type that typeSelects found
	from, to uint32
}

// nesting returns by how much an instruction changes the depth of blocks.
func (in instr) nesting() int {
	switch in.op {
	case opBlock, opLoop, opIf:
		return 1
	case opEnd:
		return -1
	}
	return 0
}

// decode reads the instructions of a body into f.code, and returns an estimate
// of the compiler's work on them.
func (f *function) decode(r *reader, locals int) (work uint64) {
	f.code, f.tables = f.code[:0], f.tables[:0]
	const callWeight = 8 // a reloaded global costs an instruction, a local at a branch only a note
	var edges, values int
	for depth := 1; depth > 0 && r.err == nil; {
		in := instr{op: r.byte()}
		rest := -1
		switch op := in.op; op {
		case opBlock, opLoop, opIf:
			in.arg = f.readBlockType(r)
			if int32(in.arg) >= 0 && r.err == nil {
				values = max(values, f.types[in.arg].params+f.types[in.arg].results)
			}
			depth++
			edges++
			r.atMost(uint64(depth-1), limit.FunctionNesting, "nested blocks")
		case opEnd:
			depth--
		case opBr, opBrIf:
			in.arg = r.index(depth, "label")
			edges++
		case opBrTable:
			labels := make([]uint32, r.count(limit.FunctionBytes, "labels")+1)
			for i := range labels {
				labels[i] = r.index(depth, "label")
			}
			in.arg = f.addTable(labels)
			edges += len(labels)
		case opCall:
			if callee := r.index(len(f.functions), "function"); r.err == nil {
				in.arg = f.moved(callee)
				work += callWeight * f.callWork(f.functions[callee])
			}
		case opCallIndirect:
			if in.arg = r.index(len(f.types), "type"); r.err == nil {
				work += callWeight * f.callWork(in.arg)
			}
			rest = r.pos
			r.u32()
		case opLocalGet, opLocalSet, opLocalTee:
			in.arg = r.index(locals, "local")
		case opGlobalGet, opGlobalSet:
			in.arg = r.index(f.globals, "global")
		case opTableGet, opTableSet:
			in.arg = r.u32()
		case opI32Const:
			in.arg = uint32(r.signed(32))
		case opRefFunc:
			in = instr{op: opGlobalGet, arg: f.reference(r)}
		case opSelectTyped:
			if in.arg = r.u32(); in.arg != 1 {
				r.unsupported("number of types in select", in.arg)
			}
			rest = r.pos
			r.valueType()
		case opMisc:
			in.arg = r.u32()
			rest = r.pos
			skipMisc(r, in.arg)
			work += callWeight * uint64(f.mutable) // it may gain a charge, which holds a call
			edges += 2
		case opVector:
			in.arg = r.u32()
			rest = r.pos
			skipVector(r, in.arg)
		default:
			rest = r.pos
			if op >= opFirstAccess && op <= opLastAccess {
				in.arg = readOffset(r)
			} else {
				skipPlain(r, op)
			}
		}
		if in.op == opLoop {
			work += callWeight * uint64(f.mutable)
		}
		if rest >= 0 {
			in.from, in.to = uint32(rest), uint32(r.pos)
		}
		f.code = append(f.code, in)
	}
	if r.more() {
		r.malformed("code follows the end of the function")
	}
	return work + uint64(edges+1)*uint64(locals+values) + uint64(f.globals+len(f.references))
}

func (f *function) addTable(labels []uint32) uint32 {
	f.tables = append(f.tables, labels)
	return uint32(len(f.tables) - 1)
}

func (f *function) callWork(t uint32) uint64 {
	return uint64(f.mutable + f.types[t].params + f.types[t].results)
}

func (f *function) readBlockType(r *reader) uint32 {
	t := r.signed(33)
	if short := byte(t) & 0x7f; t >= int64(len(f.types)) || t < -typeNone ||
		t < 0 && short != typeNone && typeNames[short] == "" {
		r.unsupported("block type", uint32(t))
	}
	return uint32(t)
}

// reference returns a constant global that stands in for a ref.func. Each time
// wazero runs that instruction, it allocates on the host and keeps the result.
func (f *function) reference(r *reader) uint32 {
	function := f.readFunctionIndex(r)
	place, ok := f.references[function]
	if !ok {
		if f.references == nil {
			f.references = map[uint32]uint32{}
		}
		place = uint32(len(f.references))
		f.references[function] = place
		r.atMost(uint64(len(f.references)), limit.ModuleDeclarations, "functions named by ref.func")
	}
	return uint32(f.firstReference()) + place
}

func skipPlain(r *reader, op byte) {
	switch {
	case op >= opI32Eqz && op <= opLastNumeric:
	case op == opI64Const:
		r.signed(64)
	case op == opF32Const:
		r.bytes(4)
	case op == opF64Const:
		r.bytes(8)
	case op == opMemorySize, op == opMemoryGrow:
		r.zero("memory")
	case op == opRefNull:
		r.refType()
	case op == opUnreachable, op == opNop, op == opElse, op == opReturn, op == opDrop, op == opSelect, op == opRefIsNull:
	default:
		r.unsupported("instruction", uint32(op))
	}
}

func readOffset(r *reader) uint32 {
	if align := r.u32(); align > 4 {
		r.unsupported("alignment", align)
	}
	return r.u32()
}

func skipMisc(r *reader, sub uint32) {
	switch sub {
	case miscMemoryInit:
		r.u32()
		r.zero("memory")
	case miscMemoryCopy:
		r.zero("memory")
		r.zero("memory")
	case miscMemoryFill:
		r.zero("memory")
	case miscTableInit, miscTableCopy:
		r.u32()
		r.u32()
	case miscDataDrop, miscElemDrop, miscTableGrow, miscTableSize, miscTableFill:
		r.u32()
	default:
		if sub > miscTableFill {
			r.unsupported("instruction 0xfc", sub)
		}
	}
}

func skipVector(r *reader, sub uint32) {
	switch {
	case sub < vectorConst, sub == 92, sub == 93: // loads and stores
		readOffset(r)
	case sub == vectorConst, sub == vectorShuffle:
		r.bytes(16)
	case sub >= 21 && sub <= 34: // extract or replace a lane
		r.byte()
	case sub >= 84 && sub <= 91: // load or store a lane
		readOffset(r)
		r.byte()
	case sub > 255, slices.Contains(unassignedVector, sub):
		r.unsupported("instruction 0xfd", sub)
	}
}

// appendInstr is the inverse of decode, for one instruction.
func (f *function) appendInstr(dst []byte, in instr) []byte {
	dst = append(dst, in.op)
	switch in.op {
	case opBlock, opLoop, opIf, opI32Const:
		return appendSigned(dst, int64(int32(in.arg)))
	case opI64Const:
		if in.from == in.to { // a 0 that this package wrote
			return append(dst, 0)
		}
	case opBrTable:
		labels := f.tables[in.arg]
		dst = appendU32(dst, len(labels)-1)
		for _, label := range labels {
			dst = appendU32(dst, label)
		}
	case opBr, opBrIf, opCall, opCallIndirect, opSelectTyped, opLocalGet, opLocalSet, opLocalTee,
		opGlobalGet, opGlobalSet, opTableGet, opTableSet, opMisc, opVector:
		dst = appendU32(dst, in.arg)
	}
	if in.from == in.to {
		if in.op >= opFirstAccess && in.op <= opLastAccess { // one that foldOffsets wrote
			return appendU32(append(dst, 0), in.arg)
		}
		return dst
	}
	return append(dst, f.src[in.from:in.to]...)
}
