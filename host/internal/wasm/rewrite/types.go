package rewrite

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/wasm/bytecode"
)

// typeSelects finds each select of floats or vectors, and makes it an bytecode.Select
// with that type as its argument. A plain select does not say its type, so this
// follows the type of every operand. It checks nothing: in code that is invalid
// or unreachable it may be wrong, and such code never runs.
func (f *function) typeSelects() {
	if !slices.ContainsFunc(f.Code, func(in bytecode.Instr) bool { return in.Op == bytecode.Select || in.Op == bytecode.SelectTyped }) {
		return
	}
	s := typeStack{blocks: []typedBlock{{}}}
	for i, in := range f.Code {
		switch in.Op {
		case bytecode.Block, bytecode.Loop, bytecode.If:
			if in.Op == bytecode.If {
				s.pop(1)
			}
			params, results := f.blockTypes(in.Arg)
			s.pop(len(params))
			s.blocks = append(s.blocks, typedBlock{len(s.types), params, results})
			s.push(params...)
		case bytecode.Else:
			s.clearBlock()
			s.push(s.block().params...)
		case bytecode.End:
			s.clearBlock()
			s.push(s.block().results...)
			s.blocks = s.blocks[:len(s.blocks)-1]
		case bytecode.Unreachable, bytecode.Br, bytecode.BrTable, bytecode.Return:
			s.clearBlock()
		case bytecode.Call, bytecode.CallIndirect:
			callee := f.calleeType(in)
			if in.Op == bytecode.CallIndirect {
				s.pop(1)
			}
			s.pop(callee.params)
			s.push(callee.resultTypes...)
		case bytecode.Select, bytecode.SelectTyped:
			s.pop(1)
			t := s.top()
			if in.Op == bytecode.SelectTyped {
				t = f.Src[in.From]
			}
			s.pop(2)
			s.push(t)
			if t == typeF32 || t == typeF64 || t == typeV128 {
				f.Code[i] = bytecode.Instr{Op: bytecode.Select, Arg: uint32(t)}
			}
		default:
			taken, result := f.effect(in)
			s.pop(taken)
			if result != typeNone {
				s.push(result)
			}
		}
	}
}

// typeOther stands for an integer or a reference, which need not be told apart.
const typeOther = typeI32

type typeStack struct {
	types  []byte
	blocks []typedBlock // that are open, the function's own first
}

type typedBlock struct {
	height          int // of the stack below its operands
	params, results []byte
}

func (s *typeStack) block() *typedBlock { return &s.blocks[len(s.blocks)-1] }
func (s *typeStack) push(types ...byte) { s.types = append(s.types, types...) }
func (s *typeStack) pop(n int)          { s.types = s.types[:max(len(s.types)-n, s.block().height)] }
func (s *typeStack) clearBlock()        { s.types = s.types[:s.block().height] }

func (s *typeStack) top() byte {
	if len(s.types) == s.block().height {
		return typeOther
	}
	return s.types[len(s.types)-1]
}

func (f *function) blockTypes(arg uint32) (params, results []byte) {
	switch {
	case int32(arg) >= 0:
		return f.types[arg].paramTypes, f.types[arg].resultTypes
	case arg == bytecode.EmptyBlock:
		return nil, nil
	}
	return nil, []byte{byte(arg) & 0x7f}
}

func (f *function) calleeType(call bytecode.Instr) *signature {
	index := call.Arg
	if call.Op == bytecode.CallIndirect {
		return &f.types[index]
	}
	if int(index) > len(f.Imports) { // decode has moved it past the refuel import
		index--
	}
	return &f.types[f.functions[index]]
}

// effect returns how many operands an instruction takes, and the type that it gives or typeNone.
func (f *function) effect(in bytecode.Instr) (taken int, result byte) {
	switch op := in.Op; {
	case op == bytecode.Nop:
		return 0, typeNone
	case op == bytecode.BrIf, op == bytecode.Drop, op == bytecode.LocalSet, op == bytecode.GlobalSet:
		return 1, typeNone
	case op == bytecode.LocalGet:
		return 0, f.localTypes[in.Arg]
	case op == bytecode.LocalTee:
		return 1, f.localTypes[in.Arg]
	case op == bytecode.GlobalGet && int(in.Arg) < len(f.globalTypes):
		return 0, f.globalTypes[in.Arg]
	case op == bytecode.GlobalGet, op == bytecode.MemorySize, op == bytecode.RefNull: // the global stands in for a ref.func
		return 0, typeOther
	case op == bytecode.TableGet, op == bytecode.MemoryGrow, op == bytecode.RefIsNull:
		return 1, typeOther
	case op == bytecode.TableSet, op >= bytecode.FirstStore && op <= bytecode.LastAccess:
		return 2, typeNone
	case op >= bytecode.FirstAccess && op < bytecode.FirstStore:
		return 1, scalarResult(op)
	case op == bytecode.Misc:
		return miscEffect(in.Arg)
	case op == bytecode.Vector:
		return vectorEffect(in.Arg)
	}
	return bytecode.Operands(in.Op), scalarResult(in.Op)
}

// scalarResult returns the type of a load, a constant or a numeric instruction.
func scalarResult(op byte) byte {
	switch {
	case op == 0x2a, op == bytecode.F32Const, op >= 0x8b && op <= 0x98, op >= 0xb2 && op <= 0xb6, op == bytecode.F32FromBits:
		return typeF32
	case op == 0x2b, op == bytecode.F64Const, op >= 0x99 && op <= 0xa6, op >= 0xb7 && op <= 0xbb, op == bytecode.F64FromBits:
		return typeF64
	}
	return typeOther
}

func miscEffect(sub uint32) (taken int, result byte) {
	switch sub {
	case miscDataDrop, miscElemDrop:
		return 0, typeNone
	case miscMemoryInit, miscMemoryCopy, miscMemoryFill, miscTableInit, miscTableCopy, miscTableFill:
		return 3, typeNone
	case miscTableGrow:
		return 2, typeOther
	case miscTableSize:
		return 0, typeOther
	}
	return 1, typeOther // a saturating conversion
}

// unaryVector lists the instructions from one vector to another: abs, neg, rounding, conversions and the like.
var unaryVector = []uint32{
	77, 94, 95, 96, 97, 98, 103, 104, 105, 106, 116, 117, 122, 124, 125, 126, 127, 128, 129, 135, 136, 137, 138, 148,
	160, 161, 167, 168, 169, 170, 192, 193, 199, 200, 201, 202, 224, 225, 227, 236, 237, 239,
	248, 249, 250, 251, 252, 253, 254, 255,
}

func vectorEffect(sub uint32) (taken int, result byte) {
	switch sub {
	case vectorConst:
		return 0, typeV128
	case vectorBitselect:
		return 3, typeV128
	case 11, 88, 89, 90, 91: // stores
		return 2, typeNone
	case 21, 22, 24, 25, 27, 29: // extract an integer lane
		return 1, typeOther
	case 31:
		return 1, typeF32
	case 33:
		return 1, typeF64
	case 83, 99, 100, 131, 132, 163, 164, 195, 196: // any_true, all_true and bitmask
		return 1, typeOther
	}
	load, splat := sub <= 10 || sub == 92 || sub == 93, sub >= 15 && sub <= 20
	if load || splat || slices.Contains(unaryVector, sub) {
		return 1, typeV128
	}
	return 2, typeV128
}
