// Package expr is the expression language of builtin:stats. docs/expressions.md is its reference.
//
// An expression goes through three steps. [Parse] turns its text into a tree. [Resolve] lets the caller say what its fields and
// aggregates stand for, and checks its types. [Scope.Compile] turns the checked tree into an [Evaluator].
package expr

import "hash/fnv"

// The limits of one expression. They bound the memory of a config, and the stack that one record takes.
const (
	MaxLength = 16 << 10
	MaxDepth  = 200
)

// Error is a fault in an expression.
type Error struct {
	Position int // in bytes, counted from 1
	Message  string
}

func (e *Error) Error() string { return e.Message }

// Form says what a node is.
type Form uint8

// The forms.
const (
	Constant Form = iota
	Field         // a name, which Resolve replaces
	Call          // an operator, a function or an aggregate
	Input         // a value that comes from outside the expression
)

// Node is a part of an expression. One node may be the argument of several others, and is then evaluated only once.
type Node struct {
	Form     Form
	Name     string // the path of a field, or an operator or a function in lower case
	Args     []*Node
	Value    Value  // of a constant
	Text     string // as it was written
	Position int    // of its first token, or of its operator
	Hint     string // for a field: what else it may have been meant as, in case records do not have it

	Member string // for a lookup: the path that follows it, or ""

	// The parts of a call that only an aggregate may have.
	Star, Distinct bool
	Filter         *Node

	// The rest holds for the nodes that Resolve returns.
	Type     Type
	ID       ID
	HasInput bool                 // it is not made of constants alone
	open     func(Need) Evaluator // of an input
	isLookup bool
	depth    int
	uses     int
}

// Fault returns an error at the node's position.
func (n *Node) Fault(message string) error { return &Error{n.Position, message} }

// ID is equal for nodes that compute the same, however they were spelled. Fingerprints are made of IDs, so a change to what goes
// into one needs a new version of the fingerprint.
type ID [16]byte

// NewID returns the ID of what a word and some other IDs stand for together.
func NewID(word string, parts ...ID) (id ID) {
	hash := fnv.New128a()
	hash.Write([]byte{byte(len(parts) >> 8), byte(len(parts))})
	for i := range parts {
		hash.Write(parts[i][:])
	}
	hash.Write([]byte(word))
	hash.Sum(id[:0])
	return id
}

// NewInput returns a checked node for a value from outside. Compile calls open for each place that needs the value,
// and converts what that evaluator gives.
func NewInput(text string, t Type, id ID, open func(Need) Evaluator) *Node {
	return &Node{Form: Input, Text: text, Type: t, ID: id, HasInput: true, open: open}
}

// Type is what is known of a value before it is evaluated.
type Type uint8

// The types. A value of any of them may also be null.
const (
	Any Type = iota // it depends on the record
	NullType
	BoolType
	NumberType
	TextType
)

func (t Type) String() string {
	return [...]string{"any value", "null", "a condition", "a number", "a text"}[t]
}

// Need says what a place in an expression does with its value.
type Need struct {
	Type     Type
	Ordered  bool // a value of any type is ordered, so it counts as a number if it spells one
	Optional bool // another value stands in for a missing one
}
