package rewrite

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

// isShielded reports whether appendShielded replaces an instruction.
func isShielded(in instr) bool {
	switch in.op {
	case opI32RemS, opI32RemU, opI64RemS, opI64RemU:
		return true
	case opSelect:
		return in.arg != 0
	}
	return false
}

// scratch holds the indexes of the locals that the replacements use.
type scratch struct{ i32, i64 [2]int }

func addScratch(declared []byte, params int) ([]byte, scratch) {
	n := params + countLocals(declared)
	return withLocals(withLocals(declared, 2, typeI32), 2, typeI64), scratch{[2]int{n, n + 1}, [2]int{n + 2, n + 3}}
}

func (s *scratch) appendShielded(dst []byte, in instr) []byte {
	switch {
	case in.op != opSelect:
		return s.appendRemainder(dst, in.op)
	case in.arg == typeF32:
		return s.appendFloatSelect(dst, s.i32[1], opI32FromF32Bits, opF32FromBits)
	case in.arg == typeF64:
		return s.appendFloatSelect(dst, s.i64[1], opI64FromF64Bits, opF64FromBits)
	}
	// The condition becomes a mask of all ones or all zeros.
	return append(dst, opI32Eqz, opI32Const, 1, opI32Sub, opVector, vectorI32Splat, opVector, vectorBitselect)
}

// appendFloatSelect selects between the bits of two floats, as integers.
func (s *scratch) appendFloatSelect(dst []byte, second int, toBits, fromBits byte) []byte {
	condition := s.i32[0]
	dst = appendU32(append(dst, opLocalSet), condition)
	dst = appendU32(append(dst, toBits, opLocalSet), second)
	dst = appendU32(append(dst, toBits, opLocalGet), second)
	dst = appendU32(append(dst, opLocalGet), condition)
	return append(dst, opSelect, fromBits)
}

// appendRemainder computes a % b as a - a/b*b, which traps alike if b is 0.
func (s *scratch) appendRemainder(dst []byte, op byte) []byte {
	a, b := s.i32[0], s.i32[1]
	var constant, differs, subtract byte = opI32Const, opI32Ne, opI32Sub
	if op >= opI64RemS {
		a, b = s.i64[0], s.i64[1]
		constant, differs, subtract = opI64Const, opI64Ne, opI64Sub
	}
	// In both types the opcodes run: sub, mul, div_s, div_u, rem_s, rem_u.
	multiply, divide := subtract+1, op-2

	if op == opI32RemS || op == opI64RemS {
		// Dividing the least number by -1 traps. Dividing by 1 leaves the same remainder, 0.
		const minusOne = 0x7f
		dst = appendU32(append(dst, opLocalTee), b)
		dst = appendU32(append(dst, constant, 1, opLocalGet), b)
		dst = append(dst, constant, minusOne, differs, opSelect)
	}
	dst = appendU32(append(dst, opLocalSet), b)
	dst = appendU32(append(dst, opLocalTee), a)
	dst = appendU32(append(dst, opLocalGet), a)
	dst = appendU32(append(dst, opLocalGet), b)
	dst = appendU32(append(dst, divide, opLocalGet), b)
	return append(dst, multiply, subtract)
}
