package rewrite

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// wazero 1.12 describes two instructions wrongly to its register allocator, so
// they give wrong values when registers are short:
//
//   - On arm64, a remainder keeps its quotient in the register of its result. If
//     that is spilled halfway, it is reloaded from a slot that is not yet written.
//   - On amd64, a select of floats or vectors may lose its second operand.
//
// Both are replaced, as a body is encoded, by instructions that compute the same.
// That is done on every processor, and at the price of the one instruction, so
// that a plugin burns the same fuel everywhere.

// needsReplacing reports whether appendReplacement replaces an instruction.
func needsReplacing(in bytecode.Instr) bool {
	switch in.Op {
	case bytecode.I32RemS, bytecode.I32RemU, bytecode.I64RemS, bytecode.I64RemU:
		return true
	case bytecode.Select:
		return in.Arg != 0
	}
	return false
}

// scratch holds the indexes of the locals that the replacements use.
type scratch struct{ i32, i64 [2]int }

func addScratch(declared []byte, params int) ([]byte, scratch) {
	n := params + countLocals(declared)
	return withLocals(withLocals(declared, 2, typeI32), 2, typeI64), scratch{[2]int{n, n + 1}, [2]int{n + 2, n + 3}}
}

func (s *scratch) appendReplacement(dst []byte, in bytecode.Instr) []byte {
	switch {
	case in.Op != bytecode.Select:
		return s.appendRemainder(dst, in.Op)
	case in.Arg == typeF32:
		return s.appendFloatSelect(dst, s.i32[1], bytecode.I32FromF32Bits, bytecode.F32FromBits)
	case in.Arg == typeF64:
		return s.appendFloatSelect(dst, s.i64[1], bytecode.I64FromF64Bits, bytecode.F64FromBits)
	}
	// The condition becomes a mask of all ones or all zeros.
	return append(dst, bytecode.I32Eqz, bytecode.I32Const, 1, bytecode.I32Sub, bytecode.Vector, vectorI32Splat, bytecode.Vector,
		vectorBitselect)
}

// appendFloatSelect selects between the bits of two floats, as integers.
func (s *scratch) appendFloatSelect(dst []byte, second int, toBits, fromBits byte) []byte {
	condition := s.i32[0]
	dst = appendU32(append(dst, bytecode.LocalSet), condition)
	dst = appendU32(append(dst, toBits, bytecode.LocalSet), second)
	dst = appendU32(append(dst, toBits, bytecode.LocalGet), second)
	dst = appendU32(append(dst, bytecode.LocalGet), condition)
	return append(dst, bytecode.Select, fromBits)
}

// appendRemainder computes a % b as a - a/b*b, which traps alike if b is 0.
func (s *scratch) appendRemainder(dst []byte, op byte) []byte {
	a, b := s.i32[0], s.i32[1]
	var constant, differs, subtract byte = bytecode.I32Const, bytecode.I32Ne, bytecode.I32Sub
	if op >= bytecode.I64RemS {
		a, b = s.i64[0], s.i64[1]
		constant, differs, subtract = bytecode.I64Const, bytecode.I64Ne, bytecode.I64Sub
	}
	// In both types the opcodes run: sub, mul, div_s, div_u, rem_s, rem_u.
	multiply, divide := subtract+1, op-2

	if op == bytecode.I32RemS || op == bytecode.I64RemS {
		// Dividing the least number by -1 traps. Dividing by 1 leaves the same remainder, 0.
		const minusOne = 0x7f
		dst = appendU32(append(dst, bytecode.LocalTee), b)
		dst = appendU32(append(dst, constant, 1, bytecode.LocalGet), b)
		dst = append(dst, constant, minusOne, differs, bytecode.Select)
	}
	dst = appendU32(append(dst, bytecode.LocalSet), b)
	dst = appendU32(append(dst, bytecode.LocalTee), a)
	dst = appendU32(append(dst, bytecode.LocalGet), a)
	dst = appendU32(append(dst, bytecode.LocalGet), b)
	dst = appendU32(append(dst, divide, bytecode.LocalGet), b)
	return append(dst, multiply, subtract)
}
