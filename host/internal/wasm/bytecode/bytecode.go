// Package bytecode is the decoded form of a WebAssembly function, which the
// rewriter and the optimiser both work on.
package bytecode

// PageBytes is the size of a page of linear memory.
const PageBytes = 1 << 16

// The opcodes that the host needs by name. A name with First or Last marks an end of a range.
const (
	Unreachable    = 0x00
	Nop            = 0x01
	Block          = 0x02
	Loop           = 0x03
	If             = 0x04
	Else           = 0x05
	End            = 0x0b
	Br             = 0x0c
	BrIf           = 0x0d
	BrTable        = 0x0e
	Return         = 0x0f
	Call           = 0x10
	CallIndirect   = 0x11
	Drop           = 0x1a
	Select         = 0x1b
	SelectTyped    = 0x1c
	LocalGet       = 0x20
	LocalSet       = 0x21
	LocalTee       = 0x22
	GlobalGet      = 0x23
	GlobalSet      = 0x24
	TableGet       = 0x25
	TableSet       = 0x26
	FirstAccess    = 0x28
	I32Load8U      = 0x2d
	FirstStore     = 0x36
	LastAccess     = 0x3e
	MemorySize     = 0x3f
	MemoryGrow     = 0x40
	I32Const       = 0x41
	I64Const       = 0x42
	F32Const       = 0x43
	F64Const       = 0x44
	I32Eqz         = 0x45
	I32Eq          = 0x46
	I32Ne          = 0x47
	I64Eqz         = 0x50
	I64Eq          = 0x51
	I64Ne          = 0x52
	I64GeS         = 0x59
	I32Sub         = 0x6b
	I32RemS        = 0x6f
	I32RemU        = 0x70
	I32And         = 0x71
	I32Or          = 0x72
	I64Add         = 0x7c
	I64Sub         = 0x7d
	I64RemS        = 0x81
	I64RemU        = 0x82
	I64And         = 0x83
	I64Or          = 0x84
	I64ShrU        = 0x88
	I32WrapI64     = 0xa7
	I64ExtendU     = 0xad
	I32FromF32Bits = 0xbc
	I64FromF64Bits = 0xbd
	F32FromBits    = 0xbe
	F64FromBits    = 0xbf
	LastNumeric    = 0xc4
	RefNull        = 0xd0
	RefIsNull      = 0xd1
	RefFunc        = 0xd2
	Misc           = 0xfc
	Vector         = 0xfd
)

// These instructions exist only inside the host, and are replaced when a body is
// encoded. WebAssembly 2.0 does not use their opcodes.
const (
	// PrepaidLoop is a loop whose header pays only for itself. Its body is paid for
	// once from outside the loop, and again by a Rewind before each branch back.
	PrepaidLoop = 0xf0 + iota
	// Rewind pays for the Arg instructions before it. The balance is checked at the
	// loop's header, which runs next.
	Rewind
	// Probe takes an address, and traps unless the byte at offset Arg from it exists.
	Probe
)

// EmptyBlock is the argument of a block, loop or if without parameters or results. It is -64 as an int32.
const EmptyBlock = 1<<32 - 64

// Instr is one instruction.
//
// Arg holds its first immediate if the host needs that, and the other immediates
// are Src[From:To] of its body. A load or store has both of its immediates there,
// and a copy of its offset in Arg. For br_table, Arg is an index in Body.Tables.
// For select, it is the type of the operands if they are floats or vectors.
//
// Arg is always written in the fewest bytes. wazero reads some immediates, such as a vector
// opcode, as one byte, so it would run any padding as instructions that were never checked.
type Instr struct {
	Op       byte
	Arg      uint32
	From, To uint32
}

// Nesting returns by how much an instruction changes the depth of blocks.
func (in Instr) Nesting() int {
	switch in.Op {
	case Block, Loop, If:
		return 1
	case End:
		return -1
	}
	return 0
}

// Body is the code of one function. Its blocks are balanced, and it ends with End.
type Body struct {
	Src    []byte // the body as it was encoded
	Code   []Instr
	Tables [][]uint32 // the labels of each br_table, with the default last
}

// AddTable stores the labels of a br_table, and returns the instruction's argument.
func (b *Body) AddTable(labels []uint32) uint32 {
	b.Tables = append(b.Tables, labels)
	return uint32(len(b.Tables) - 1)
}

// Labels returns the labels to which an instruction can branch. A single label is stored in one, to avoid an allocation.
func (b *Body) Labels(in Instr, one *[1]uint32) []uint32 {
	switch in.Op {
	case Br, BrIf:
		one[0] = in.Arg
		return one[:]
	case BrTable:
		return b.Tables[in.Arg]
	}
	return nil
}

// Operands returns how many operands an instruction takes. It must have one result, and not be a load.
func Operands(op byte) int {
	switch {
	case op == Select:
		return 3
	case op == LocalTee:
		return 1
	case op < I32Eqz:
		return 0
	case op == I32Eqz, op == I64Eqz,
		op >= 0x67 && op <= 0x69, op >= 0x79 && op <= 0x7b, // counting bits
		op >= 0x8b && op <= 0x91, op >= 0x99 && op <= 0x9f, // from abs to sqrt
		op >= I32WrapI64: // conversions
		return 1
	}
	return 2
}
