package rewrite

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// Prices, in fuel. Any other instruction costs one.
const (
	chargeFuel = 16  // a charge itself, with its call or backward jump
	exitFuel   = 256 // an instruction that wazero leaves to Go
	bulkFuel   = 32  // a bulk instruction, besides its length

	shortLength = 1 << 10 // of a bulk instruction that can be paid for in advance
)

// appendMetered encodes a body, with a charge at its entry, at every loop header
// and before every bulk instruction of unknown length.
func (f *function) appendMetered(dst, locals []byte, code []bytecode.Instr) []byte {
	prices := f.price(code)
	pay := func(out []byte) []byte {
		out = appendU32(append(out, bytecode.GlobalGet), f.fuelGlobal())
		out, prices = appendSigned(append(out, bytecode.I64Const), prices[0]), prices[1:]
		return appendU32(append(out, bytecode.I64Sub, bytecode.GlobalSet), f.fuelGlobal())
	}
	var s scratch
	if f.needsScratch {
		locals, s = addScratch(locals, f.params)
	}
	out := f.appendCheck(pay(append(f.encoded[:0], locals...)))
	for i := 0; i < len(code); i++ {
		in := code[i]
		if length, instructions := shortCopyAt(code[i:]); instructions > 0 {
			i += instructions - 1
			out = s.appendShortCopy(out, length, code[i].Arg == miscMemoryFill)
			continue
		}
		if shift, bulk := bulkShift(in); bulk && !shortBulk(code, i) {
			out = f.appendLengthCharge(out, shift)
		}
		switch in.Op {
		case bytecode.Loop, bytecode.PrepaidLoop:
			out = f.appendCheck(pay(f.appendInstr(out, bytecode.Instr{Op: bytecode.Loop, Arg: in.Arg})))
		case bytecode.Rewind:
			out = pay(out)
		case bytecode.Probe:
			out = append(appendU32(append(out, bytecode.I32Load8U, 0), in.Arg), bytecode.Drop)
		default:
			if needsReplacing(in) {
				out = s.appendReplacement(out, in)
			} else {
				out = f.appendInstr(out, in)
			}
		}
	}
	f.encoded = out
	return appendSized(dst, out)
}

// price returns what the function's entry pays, and then each loop and rewind in
// order. An instruction is paid for by the innermost loop around it, since it
// can run again only by way of that loop's header.
func (f *function) price(code []bytecode.Instr) []int64 {
	prices := []int64{chargeFuel}
	totals := f.totals[:0] // of the prices before each instruction
	var total int64
	var outer []int
	payer := 0
	for i, in := range code {
		totals = append(totals, total)
		fuel := int64(1)
		switch in.Op {
		case bytecode.Block, bytecode.If:
			outer = append(outer, payer)
		case bytecode.Loop:
			outer = append(outer, payer)
			payer, prices = len(prices), append(prices, chargeFuel)
		case bytecode.PrepaidLoop:
			outer = append(outer, payer)
			prices = append(prices, chargeFuel)
		case bytecode.Rewind:
			prices = append(prices, total-totals[i-int(in.Arg)])
		case bytecode.End:
			if n := len(outer) - 1; n >= 0 {
				payer, outer = outer[n], outer[:n]
			}
		case bytecode.MemoryGrow:
			fuel = exitFuel
		case bytecode.Misc:
			fuel = miscPrice(code, i)
		}
		prices[payer] += fuel
		total += fuel
	}
	f.totals = totals
	return prices
}

func miscPrice(code []bytecode.Instr, i int) int64 {
	shift, bulk := bulkShift(code[i])
	switch {
	case !bulk:
		return 1
	case code[i].Arg == miscTableGrow:
		return exitFuel + shortLength
	case shortBulk(code, i):
		return bulkFuel + int64(code[i-1].Arg>>shift)
	}
	return bulkFuel
}

// bulkShift reports whether an instruction's last operand is a length, and by
// how much to shift that to get its price.
func bulkShift(in bytecode.Instr) (shift byte, bulk bool) {
	if in.Op == bytecode.Misc {
		switch in.Arg {
		case miscMemoryInit, miscMemoryCopy, miscMemoryFill:
			return 1, true
		case miscTableInit, miscTableCopy, miscTableGrow, miscTableFill:
			return 0, true
		}
	}
	return 0, false
}

// shortBulk reports whether a bulk instruction has a small constant length, and
// so can be paid for in advance. Go copies and clears every struct this way.
func shortBulk(code []bytecode.Instr, i int) bool {
	return i > 0 && code[i-1].Op == bytecode.I32Const && code[i-1].Arg <= shortLength
}

// appendLengthCharge charges for the length on top of the stack, and leaves it there.
func (f *function) appendLengthCharge(dst []byte, shift byte) []byte {
	dst = appendU32(append(dst, bytecode.GlobalSet), f.lengthGlobal())
	dst = appendU32(append(dst, bytecode.GlobalGet), f.lengthGlobal())
	dst = appendU32(append(dst, bytecode.GlobalGet), f.fuelGlobal())
	dst = appendU32(append(dst, bytecode.GlobalGet), f.lengthGlobal())
	dst = append(dst, bytecode.I64ExtendU, bytecode.I64Const, shift, bytecode.I64ShrU)
	return f.appendCheck(appendU32(append(dst, bytecode.I64Sub, bytecode.GlobalSet), f.fuelGlobal()))
}

// appendCheck calls the host if the balance is below zero. With the call in the
// else branch, wazero's code is faster than with a plain if or a br_if.
func (f *function) appendCheck(dst []byte) []byte {
	dst = appendU32(append(dst, bytecode.GlobalGet), f.fuelGlobal())
	dst = append(dst, bytecode.I64Const, 0, bytecode.I64GeS, bytecode.If, typeNone, bytecode.Else)
	return append(appendU32(append(dst, bytecode.Call), f.refillFunction()), bytecode.End)
}
