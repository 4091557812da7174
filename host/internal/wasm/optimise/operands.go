package optimise

import "github.com/wasmark/wasmark/host/internal/wasm/bytecode"

// operandStack tracks the operands of code without branches. Each operand has a mark that the caller chose, or none.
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
	case op == bytecode.Nop:
	case op == bytecode.LocalSet, op == bytecode.GlobalSet, op == bytecode.Drop:
		s.pop()
	case op >= bytecode.FirstStore && op <= bytecode.LastAccess:
		s.pop()
		address = s.pop()
	case op >= bytecode.FirstAccess && op < bytecode.FirstStore:
		address = s.pop()
		s.push(none)
	case op == bytecode.LocalGet, op == bytecode.LocalTee, op == bytecode.GlobalGet, op == bytecode.Select, op >= bytecode.I32Const &&
		op <= bytecode.LastNumeric:
		for range bytecode.Operands(op) {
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
