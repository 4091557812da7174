package rewrite

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// separateAnds appends "or 0" to each "and" whose result an ordered comparison might read.
//
// wazero 1.12 fuses an "and" with a comparison against 0 that decides a branch. If the
// 0 is the first operand it forgets that, so 0 < x&y becomes x&y < 0. Go compiles
// x&y > 0 to that form. wazero fuses nothing across a branch or a call.
func separateAnds(out, code []bytecode.Instr) []bytecode.Instr {
	ordered := -1 // the place of the next ordered comparison or branch, if that has been looked for
	for at, in := range code {
		out = append(out, in)
		if in.Op != bytecode.I32And && in.Op != bytecode.I64And || usedAtOnce(code[at+1:]) {
			continue
		}
		for ordered = max(ordered, at); !isOrdered(code[ordered].Op) && !endsRun(code[ordered].Op); {
			ordered++
		}
		if !isOrdered(code[ordered].Op) {
			continue
		}
		if in.Op == bytecode.I32And {
			out = append(out, bytecode.Instr{Op: bytecode.I32Const}, bytecode.Instr{Op: bytecode.I32Or})
		} else {
			out = append(out, bytecode.Instr{Op: bytecode.I64Const}, bytecode.Instr{Op: bytecode.I64Or})
		}
	}
	return out
}

// usedAtOnce reports whether code begins by using up the top operand, other than in an ordered comparison.
func usedAtOnce(code []bytecode.Instr) bool {
	op := code[0].Op
	if op == bytecode.I32Const || op == bytecode.I64Const || op == bytecode.LocalGet {
		op = code[1].Op
		if bytecode.Operands(op) != 2 {
			return false
		}
	}
	// A shift by 0 vanishes in wazero, and an extension may in simplify.
	vanishes := op >= 0x74 && op <= 0x76 || op >= 0x86 && op <= bytecode.I64ShrU || op == bytecode.I64ExtendU
	return op >= bytecode.I32Eqz && op <= bytecode.LastNumeric && !isOrdered(op) && !vanishes
}

func isOrdered(op byte) bool {
	return op > bytecode.I32Ne && op < bytecode.I32Ne+9 || op > bytecode.I64Ne && op < bytecode.I64Ne+9
}

// endsRun reports whether an instruction branches or calls. The end that closes a body is one.
func endsRun(op byte) bool { return op >= bytecode.Loop && op <= bytecode.CallIndirect }
