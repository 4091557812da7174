package rewrite

// operandStack follows the operands of straight code. Each holds a mark of its user's, or none.
type operandStack []int

func (s *operandStack) push(mark int) { *s = append(*s, mark) }

func (s *operandStack) pop() int {
	n := len(*s) - 1
	if n < 0 {
		return none
	}
	mark := (*s)[n]
	*s = (*s)[:n]
	return mark
}

// step applies an instruction, whose result has no mark, and returns the mark of
// its address if it is a load or a store. Only accesses, variables and arithmetic
// are straight. At anything else all marks are forgotten.
func (s *operandStack) step(op byte) (address int, straight bool) {
	address = none
	switch {
	case op == opNop:
	case op == opLocalSet, op == opGlobalSet, op == opDrop:
		s.pop()
	case op >= opFirstStore && op <= opLastAccess:
		s.pop()
		address = s.pop()
	case op >= opFirstAccess && op < opFirstStore:
		address = s.pop()
		s.push(none)
	case op == opLocalGet, op == opLocalTee, op == opGlobalGet, op == opSelect, op >= opI32Const && op <= opLastNumeric:
		for range operands(op) {
			s.pop()
		}
		s.push(none)
	default:
		*s = (*s)[:0]
		return none, false
	}
	return address, true
}

// mark puts a mark on the top operand.
func (s operandStack) mark(mark int) { s[len(s)-1] = mark }

// operands returns how many are taken by an instruction that gives one, other than a load.
func operands(op byte) int {
	switch {
	case op == opSelect:
		return 3
	case op == opLocalTee:
		return 1
	case op < opI32Eqz:
		return 0
	case op == opI32Eqz, op == opI64Eqz,
		op >= 0x67 && op <= 0x69, op >= 0x79 && op <= 0x7b, // counting bits
		op >= 0x8b && op <= 0x91, op >= 0x99 && op <= 0x9f, // from abs to sqrt
		op >= opI32WrapI64: // conversions
		return 1
	}
	return 2
}
