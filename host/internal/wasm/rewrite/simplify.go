package rewrite

// opposite maps each integer comparison to the one that gives the other answer.
var opposite = func() (ops [256]byte) {
	for _, eq := range []byte{opI32Eq, opI64Eq} {
		// From eq on they are: eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u.
		for i, other := range []byte{1, 0, 8, 9, 6, 7, 4, 5, 2, 3} {
			ops[eq+byte(i)] = eq + other
		}
	}
	return ops
}()

// simplify shortens, in place, some sequences that Go's compiler writes all the
// time and that wazero would translate one instruction at a time.
func simplify(code []instr) []instr {
	out := code[:0]
	back := func(n int) byte {
		if n > len(out) {
			return opNop
		}
		return out[len(out)-n].op
	}
	for _, in := range code {
		last := len(out) - 1
		switch {
		case in.op == opI32WrapI64 && back(1) == opI64ExtendU:
			out = out[:last]
		case in.op == opI64Eqz && back(1) == opI64ExtendU:
			out = negate(out[:last])
		case in.op == opI32Eqz:
			out = negate(out)
		case in.op == opEnd && back(1) == opBr && back(2) == opIf && out[last].arg > 0 && out[last-1].arg == emptyBlock:
			out[last-1] = instr{op: opBrIf, arg: out[last].arg - 1}
			out = out[:last]
		default:
			out = append(out, in)
		}
	}
	return out
}

// negate appends i32.eqz, or changes the comparison that code ends with.
func negate(code []instr) []instr {
	if len(code) > 0 {
		switch last := &code[len(code)-1]; {
		case opposite[last.op] != 0:
			last.op = opposite[last.op]
			return code
		case last.op == opI32Eqz:
			*last = instr{op: opI32Const}
			return append(code, instr{op: opI32Ne})
		case last.op == opI64Eqz:
			*last = instr{op: opI64Const}
			return append(code, instr{op: opI64Ne})
		}
	}
	return append(code, instr{op: opI32Eqz})
}
