package rewrite

// Prices, in fuel. Any other instruction costs one.
const (
	chargeFuel = 16  // a charge itself, with its call or backward jump
	exitFuel   = 256 // an instruction that wazero leaves to Go
	bulkFuel   = 32  // a bulk instruction, besides its length

	shortLength = 1 << 10 // of a bulk instruction that can be paid for in advance
)

// Instructions that only this package writes. Wasm 2.0 does not use their opcodes.
const (
	// opPrepaidLoop is a loop that pays for its own turn alone. What is in it is
	// paid for once from outside, and again by an opRewind before each branch back.
	opPrepaidLoop = 0xf0 + iota
	// opRewind pays for the arg instructions before it. The charge at the loop's
	// header, which follows, is what looks at the balance.
	opRewind
	// opProbe takes an address, and traps unless the byte arg past it exists.
	opProbe
)

// appendMetered encodes a body, with a charge at its entry, at every loop header
// and before every bulk instruction of unknown length.
func (f *function) appendMetered(dst, locals []byte, code []instr) []byte {
	prices := f.price(code)
	pay := func(out []byte) []byte {
		out = appendU32(append(out, opGlobalGet), f.fuelGlobal())
		out, prices = appendSigned(append(out, opI64Const), prices[0]), prices[1:]
		return appendU32(append(out, opI64Sub, opGlobalSet), f.fuelGlobal())
	}
	var s scratch
	if f.needsScratch {
		locals, s = addScratch(locals, f.params)
	}
	out := f.appendCheck(pay(append(f.encoded[:0], locals...)))
	for i, in := range code {
		if shift, bulk := bulkShift(in); bulk && !shortBulk(code, i) {
			out = f.appendLengthCharge(out, shift)
		}
		switch in.op {
		case opLoop, opPrepaidLoop:
			out = f.appendCheck(pay(f.appendInstr(out, instr{op: opLoop, arg: in.arg})))
		case opRewind:
			out = pay(out)
		case opProbe:
			out = append(appendU32(append(out, opI32Load8U, 0), in.arg), opDrop)
		default:
			if isShielded(in) {
				out = s.appendShielded(out, in)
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
func (f *function) price(code []instr) []int64 {
	prices := []int64{chargeFuel}
	totals := f.totals[:0] // of the prices before each instruction
	var total int64
	var outer []int
	payer := 0
	for i, in := range code {
		totals = append(totals, total)
		fuel := int64(1)
		switch in.op {
		case opBlock, opIf:
			outer = append(outer, payer)
		case opLoop:
			outer = append(outer, payer)
			payer, prices = len(prices), append(prices, chargeFuel)
		case opPrepaidLoop:
			outer = append(outer, payer)
			prices = append(prices, chargeFuel)
		case opRewind:
			prices = append(prices, total-totals[i-int(in.arg)])
		case opEnd:
			if n := len(outer) - 1; n >= 0 {
				payer, outer = outer[n], outer[:n]
			}
		case opMemoryGrow:
			fuel = exitFuel
		case opMisc:
			fuel = miscPrice(code, i)
		}
		prices[payer] += fuel
		total += fuel
	}
	f.totals = totals
	return prices
}

func miscPrice(code []instr, i int) int64 {
	shift, bulk := bulkShift(code[i])
	switch {
	case !bulk:
		return 1
	case code[i].arg == miscTableGrow:
		return exitFuel + shortLength
	case shortBulk(code, i):
		return bulkFuel + int64(code[i-1].arg>>shift)
	}
	return bulkFuel
}

// bulkShift reports whether an instruction's last operand is a length, and by
// how much to shift that to get its price.
func bulkShift(in instr) (shift byte, bulk bool) {
	if in.op == opMisc {
		switch in.arg {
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
func shortBulk(code []instr, i int) bool {
	return i > 0 && code[i-1].op == opI32Const && code[i-1].arg <= shortLength
}

// appendLengthCharge charges for the length on top of the stack, and leaves it there.
func (f *function) appendLengthCharge(dst []byte, shift byte) []byte {
	dst = appendU32(append(dst, opGlobalSet), f.lengthGlobal())
	dst = appendU32(append(dst, opGlobalGet), f.lengthGlobal())
	dst = appendU32(append(dst, opGlobalGet), f.fuelGlobal())
	dst = appendU32(append(dst, opGlobalGet), f.lengthGlobal())
	dst = append(dst, opI64ExtendU, opI64Const, shift, opI64ShrU)
	return f.appendCheck(appendU32(append(dst, opI64Sub, opGlobalSet), f.fuelGlobal()))
}

// appendCheck calls the host if the balance is below zero. With the call in the
// else branch, wazero's code is faster than with a plain if or a br_if.
func (f *function) appendCheck(dst []byte) []byte {
	dst = appendU32(append(dst, opGlobalGet), f.fuelGlobal())
	dst = append(dst, opI64Const, 0, opI64GeS, opIf, typeNone, opElse)
	return append(appendU32(append(dst, opCall), f.refillFunction()), opEnd)
}
