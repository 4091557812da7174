package meter

// Prices, in fuel. Any other instruction costs one.
const (
	chargeFuel    = 8   // a charge itself, with its call or backward jump
	exitFuel      = 256 // an instruction that wazero leaves to Go
	bulkFuel      = 32  // a bulk instruction, besides its length
	bytesPerFuel  = 1   // as a shift: two bytes
	shortBulkSize = 1 << 10
)

// appendMetered encodes a body, with a charge at its entry, at every loop header
// and before every bulk instruction of unknown length.
func (f *function) appendMetered(dst []byte, code []instr) []byte {
	prices := price(code)
	out := f.appendCharge(append(f.encoded[:0], f.locals...), prices[0])
	for i, in := range code {
		if shift, bulk := bulkShift(in); bulk && !shortBulk(code, i) {
			out = f.appendLengthCharge(out, shift)
		}
		out = f.appendInstr(out, in)
		if in.op == opLoop {
			prices = prices[1:]
			out = f.appendCharge(out, prices[0])
		}
	}
	f.encoded = out
	return appendSized(dst, out)
}

// price returns what the function's entry pays, and then each loop in order.
// An instruction is paid for by the innermost loop around it, since it can run
// again only by way of that loop's header.
func price(code []instr) []int64 {
	prices := []int64{chargeFuel}
	var outer []int
	payer := 0
	for i, in := range code {
		switch in.op {
		case opBlock:
			outer = append(outer, payer)
		case opIf:
			outer = append(outer, payer)
			prices[payer]++
		case opLoop:
			outer = append(outer, payer)
			payer, prices = len(prices), append(prices, chargeFuel)
		case opEnd:
			if n := len(outer) - 1; n >= 0 {
				payer, outer = outer[n], outer[:n]
			}
		case opMemoryGrow:
			prices[payer] += exitFuel
		case opMisc:
			prices[payer] += miscPrice(code, i)
		default:
			prices[payer]++
		}
	}
	return prices
}

func miscPrice(code []instr, i int) int64 {
	shift, bulk := bulkShift(code[i])
	switch {
	case !bulk:
		return 1
	case code[i].arg == miscTableGrow:
		return exitFuel + shortBulkSize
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
			return bytesPerFuel, true
		case miscTableInit, miscTableCopy, miscTableGrow, miscTableFill:
			return 0, true
		}
	}
	return 0, false
}

// shortBulk reports whether a bulk instruction has a small constant length, and
// so can be paid for in advance. Go copies and clears every struct this way.
func shortBulk(code []instr, i int) bool {
	return i > 0 && code[i-1].op == opI32Const && code[i-1].arg <= shortBulkSize
}

func (f *function) appendCharge(dst []byte, fuel int64) []byte {
	dst = appendU32(append(dst, opGlobalGet), f.fuelGlobal())
	return f.appendPayment(appendSigned(append(dst, opI64Const), fuel))
}

// appendLengthCharge charges for the length on top of the stack, and leaves it there.
func (f *function) appendLengthCharge(dst []byte, shift byte) []byte {
	dst = appendU32(append(dst, opGlobalSet), f.lengthGlobal())
	dst = appendU32(append(dst, opGlobalGet), f.lengthGlobal())
	dst = appendU32(append(dst, opGlobalGet), f.fuelGlobal())
	dst = appendU32(append(dst, opGlobalGet), f.lengthGlobal())
	return f.appendPayment(append(dst, opI64ExtendU, opI64Const, shift, opI64ShrU))
}

// appendPayment takes the balance and a price off the stack.
func (f *function) appendPayment(dst []byte) []byte {
	dst = appendU32(append(dst, opI64Sub, opGlobalSet), f.fuelGlobal())
	dst = appendU32(append(dst, opGlobalGet), f.fuelGlobal())
	dst = appendU32(append(dst, opI64Const, 0, opI64LtS, opIf, typeNone, opCall), f.refillFunction())
	return append(dst, opEnd)
}
