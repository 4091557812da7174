package rewrite

// shieldAnds ors with 0 the result of each and that an ordered comparison might read.
//
// wazero 1.12 fuses an and with a comparison against 0 that decides a branch. If the
// 0 is the first operand it forgets that, so 0 < x&y becomes x&y < 0; and Go
// writes x&y > 0 that way. It fuses nothing across a branch or a call.
func shieldAnds(out, code []instr) []instr {
	ordered := -1 // the place of the next ordered comparison or branch, if that has been looked for
	for at, in := range code {
		if out = append(out, in); in.op != opI32And && in.op != opI64And || usedAtOnce(code[at+1:]) {
			continue
		}
		for ordered = max(ordered, at); !isOrdered(code[ordered].op) && !endsRun(code[ordered].op); {
			ordered++
		}
		if !isOrdered(code[ordered].op) {
			continue
		}
		if in.op == opI32And {
			out = append(out, instr{op: opI32Const}, instr{op: opI32Or})
		} else {
			out = append(out, instr{op: opI64Const}, instr{op: opI64Or})
		}
	}
	return out
}

// usedAtOnce reports whether code begins by using up the top operand, other than in an ordered comparison.
func usedAtOnce(code []instr) bool {
	op := code[0].op
	if op == opI32Const || op == opI64Const || op == opLocalGet {
		if op = code[1].op; operands(op) != 2 {
			return false
		}
	}
	// A shift by 0 vanishes in wazero, and an extension may in simplify.
	vanishes := op >= 0x74 && op <= 0x76 || op >= 0x86 && op <= opI64ShrU || op == opI64ExtendU
	return op >= opI32Eqz && op <= opLastNumeric && !isOrdered(op) && !vanishes
}

func isOrdered(op byte) bool {
	return op > opI32Ne && op < opI32Ne+9 || op > opI64Ne && op < opI64Ne+9
}

// endsRun reports whether an instruction branches or calls. The end that closes a body is one.
func endsRun(op byte) bool { return op >= opLoop && op <= opCallIndirect }
