package optimise

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// opposite maps each integer comparison to the one that gives the other answer.
var opposite = func() (ops [256]byte) {
	for _, eq := range []byte{bytecode.I32Eq, bytecode.I64Eq} {
		// The opcodes run in this order: eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u. The list gives the offset of each one's opposite.
		for i, other := range []byte{1, 0, 8, 9, 6, 7, 4, 5, 2, 3} {
			ops[eq+byte(i)] = eq + other
		}
	}
	return ops
}()

// simplify shortens, in place, some sequences that Go's compiler writes all the
// time and that wazero would translate one instruction at a time.
func simplify(code []bytecode.Instr) []bytecode.Instr {
	out := code[:0]
	back := func(n int) byte {
		if n > len(out) {
			return bytecode.Nop
		}
		return out[len(out)-n].Op
	}
	for _, in := range code {
		last := len(out) - 1
		switch {
		case in.Op == bytecode.I32WrapI64 && back(1) == bytecode.I64ExtendU:
			out = out[:last]
		case in.Op == bytecode.I64Eqz && back(1) == bytecode.I64ExtendU:
			out = negate(out[:last])
		case in.Op == bytecode.I32Eqz:
			out = negate(out)
		case in.Op == bytecode.End && back(1) == bytecode.Br && back(2) == bytecode.If && out[last].Arg > 0 &&
			out[last-1].Arg == bytecode.EmptyBlock:
			out[last-1] = bytecode.Instr{Op: bytecode.BrIf, Arg: out[last].Arg - 1}
			out = out[:last]
		default:
			out = append(out, in)
		}
	}
	return out
}

// negate appends i32.eqz, or changes the comparison that code ends with.
func negate(code []bytecode.Instr) []bytecode.Instr {
	if len(code) > 0 {
		switch last := &code[len(code)-1]; {
		case opposite[last.Op] != 0:
			last.Op = opposite[last.Op]
			return code
		case last.Op == bytecode.I32Eqz:
			*last = bytecode.Instr{Op: bytecode.I32Const}
			return append(code, bytecode.Instr{Op: bytecode.I32Ne})
		case last.Op == bytecode.I64Eqz:
			*last = bytecode.Instr{Op: bytecode.I64Const}
			return append(code, bytecode.Instr{Op: bytecode.I64Ne})
		}
	}
	return append(code, bytecode.Instr{Op: bytecode.I32Eqz})
}
