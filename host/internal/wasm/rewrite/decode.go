package rewrite

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

// What follows bytecode.Misc and bytecode.Vector.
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

	vectorLoad      = 0
	vectorStore     = 11
	vectorConst     = 12
	vectorShuffle   = 13
	vectorI32Splat  = 17
	vectorBitselect = 82
)

var unassignedVector = []uint32{
	154, 162, 165, 166, 175, 176, 178, 179, 180, 187, 194, 197, 198, 207, 208, 210, 211, 212, 226, 238,
}

// decode reads the instructions of a body into f.Code, and returns an estimate
// of the compiler's work on them.
func (f *function) decode(r *reader, locals int) (work uint64) {
	f.Code, f.Tables = f.Code[:0], f.Tables[:0]
	const callWeight = 8 // a reloaded global costs an instruction, a local at a branch only a note
	var edges, values int
	for depth := 1; depth > 0 && r.err == nil; {
		in := bytecode.Instr{Op: r.byte()}
		rest := -1
		switch op := in.Op; op {
		case bytecode.Block, bytecode.Loop, bytecode.If:
			in.Arg = f.readBlockType(r)
			if int32(in.Arg) >= 0 && r.err == nil {
				values = max(values, f.types[in.Arg].params+f.types[in.Arg].results)
			}
			depth++
			edges++
			r.atMost(uint64(depth-1), limit.FunctionNesting, "nested blocks")
		case bytecode.End:
			depth--
		case bytecode.Br, bytecode.BrIf:
			in.Arg = r.index(depth, "label")
			edges++
		case bytecode.BrTable:
			labels := make([]uint32, r.count(limit.FunctionBytes, "labels")+1)
			for i := range labels {
				labels[i] = r.index(depth, "label")
			}
			in.Arg = f.AddTable(labels)
			edges += len(labels)
		case bytecode.Call:
			if callee := r.index(len(f.functions), "function"); r.err == nil {
				in.Arg = f.moved(callee)
				work += callWeight * f.callWork(f.functions[callee])
			}
		case bytecode.CallIndirect:
			in.Arg = r.index(len(f.types), "type")
			if r.err == nil {
				work += callWeight * f.callWork(in.Arg)
			}
			rest = r.pos
			r.u32()
		case bytecode.LocalGet, bytecode.LocalSet, bytecode.LocalTee:
			in.Arg = r.index(locals, "local")
		case bytecode.GlobalGet, bytecode.GlobalSet:
			in.Arg = r.index(f.globals, "global")
		case bytecode.TableGet, bytecode.TableSet:
			in.Arg = r.u32()
		case bytecode.I32Const:
			in.Arg = uint32(r.signed(32))
		case bytecode.RefFunc:
			in = bytecode.Instr{Op: bytecode.GlobalGet, Arg: f.reference(r)}
		case bytecode.SelectTyped:
			in.Arg = r.u32()
			if in.Arg != 1 {
				r.unsupported("number of types in select", in.Arg)
			}
			rest = r.pos
			r.valueType()
		case bytecode.Misc:
			in.Arg = r.u32()
			rest = r.pos
			skipMisc(r, in.Arg)
			work += callWeight * uint64(f.mutable) // it may gain a charge, which holds a call
			edges += 2
		case bytecode.Vector:
			in.Arg = r.u32()
			rest = r.pos
			skipVector(r, in.Arg)
		default:
			rest = r.pos
			if op >= bytecode.FirstAccess && op <= bytecode.LastAccess {
				in.Arg = readOffset(r)
			} else {
				skipPlain(r, op)
			}
		}
		if in.Op == bytecode.Loop {
			work += callWeight * uint64(f.mutable)
		}
		if rest >= 0 {
			in.From, in.To = uint32(rest), uint32(r.pos)
		}
		f.Code = append(f.Code, in)
	}
	if r.more() {
		r.malformed("code follows the end of the function")
	}
	return work + uint64(edges+1)*uint64(locals+values) + uint64(f.globals+len(f.references))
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
	case op >= bytecode.I32Eqz && op <= bytecode.LastNumeric:
	case op == bytecode.I64Const:
		r.signed(64)
	case op == bytecode.F32Const:
		r.bytes(4)
	case op == bytecode.F64Const:
		r.bytes(8)
	case op == bytecode.MemorySize, op == bytecode.MemoryGrow:
		r.zero("memory")
	case op == bytecode.RefNull:
		r.refType()
	case op == bytecode.Unreachable, op == bytecode.Nop, op == bytecode.Else, op == bytecode.Return, op == bytecode.Drop,
		op == bytecode.Select, op == bytecode.RefIsNull:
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
func (f *function) appendInstr(dst []byte, in bytecode.Instr) []byte {
	dst = append(dst, in.Op)
	switch in.Op {
	case bytecode.Block, bytecode.Loop, bytecode.If, bytecode.I32Const:
		return appendSigned(dst, int64(int32(in.Arg)))
	case bytecode.I64Const:
		if in.From == in.To { // a 0 that this package wrote
			return append(dst, 0)
		}
	case bytecode.BrTable:
		labels := f.Tables[in.Arg]
		dst = appendU32(dst, len(labels)-1)
		for _, label := range labels {
			dst = appendU32(dst, label)
		}
	case bytecode.Br, bytecode.BrIf, bytecode.Call, bytecode.CallIndirect, bytecode.SelectTyped, bytecode.LocalGet, bytecode.LocalSet,
		bytecode.LocalTee,
		bytecode.GlobalGet, bytecode.GlobalSet, bytecode.TableGet, bytecode.TableSet, bytecode.Misc, bytecode.Vector:
		dst = appendU32(dst, in.Arg)
	}
	if in.From == in.To {
		if in.Op >= bytecode.FirstAccess && in.Op <= bytecode.LastAccess { // one that foldOffsets wrote
			return appendU32(append(dst, 0), in.Arg)
		}
		return dst
	}
	return append(dst, f.Src[in.From:in.To]...)
}
