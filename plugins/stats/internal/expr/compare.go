package expr

import (
	"bytes"
	"slices"

	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// comparison is one of the six operators that compare.
type comparison struct {
	ordering
	left, right Evaluator
	holds       [3]bool // if the left side is less, equal and greater
}

func comparisonOperator(ifLess, ifEqual, ifGreater bool) *function {
	build := func(s *Scope, n *Node, args []Evaluator) Evaluator {
		o := ordering{scope: s, text: n.Text, onlyEquality: ifLess == ifGreater}
		o.withText = n.Args[0].Type == TextType || n.Args[1].Type == TextType
		return &comparison{o, args[0], args[1], [3]bool{ifLess, ifEqual, ifGreater}}
	}
	return &function{params: twoOfAny, result: BoolType, build: build}
}

func (c *comparison) Eval() *Value {
	a, b := c.left.Eval(), c.right.Eval()
	if a.Kind == Null || b.Kind == Null {
		return null
	}
	order, known := c.compare(a, b)
	if !known {
		return null
	}
	return BoolValue(c.holds[order+1])
}

// membership is in with a list of constants. It gives what = gives for each of them, at the cost of one.
type membership struct {
	ordering
	subject  Evaluator
	numbers  []number.Number // nil if the constants are compared as texts
	texts    map[string]bool // the constants as they are written
	spelling []byte
}

func newMembership(s *Scope, n *Node, args []Evaluator) Evaluator {
	m := &membership{ordering: ordering{scope: s, text: n.Text}, subject: args[0], texts: map[string]bool{}}
	for _, constant := range args[1:] {
		if v := constant.Eval(); v.Kind == Number {
			m.numbers = append(m.numbers, v.Number)
		} else {
			m.texts[string(v.Text)] = true
		}
	}
	slices.SortFunc(m.numbers, number.Order)
	return m
}

func (m *membership) Eval() *Value {
	v := m.subject.Eval()
	switch {
	case v.Kind == Null || !m.canCompare(v):
		return null
	case m.numbers != nil:
		_, found := slices.BinarySearchFunc(m.numbers, v.Number, number.Compare)
		return BoolValue(found)
	case v.Kind == Text:
		return BoolValue(m.texts[string(v.Text)])
	}
	m.spelling = v.AppendText(m.spelling[:0])
	return BoolValue(m.texts[string(m.spelling)])
}

// extreme returns least if the sign is -1, and greatest if it is 1.
func extreme(sign int) func(*call, []*Value, *Value) *Value {
	return func(c *call, args []*Value, _ *Value) *Value {
		o := ordering{scope: c.scope, text: c.text, withText: c.result == TextType}
		best := args[0]
		for _, v := range args[1:] {
			order, known := o.compare(v, best)
			if !known {
				return null
			}
			if order == sign {
				best = v
			}
		}
		return best
	}
}

// ordering compares values by the table in docs/expressions.md.
type ordering struct {
	scope        *Scope
	text         string
	withText     bool // one side is a text whatever the record holds
	onlyEquality bool
}

func (o *ordering) canCompare(v *Value) bool {
	if v.Kind == Other {
		o.scope.Fail(v.Describe("a value") + ", which " + o.text + " cannot compare")
	}
	return v.Kind != Other
}

// compare takes values that are not null. It returns -1, 0 or 1, or false if the answer is null.
func (o *ordering) compare(a, b *Value) (order int, known bool) {
	switch {
	case a.Kind == Number && b.Kind == Number:
		return number.Compare(a.Number, b.Number), true
	case a.Kind == Text && b.Kind == Text && o.withText:
		return bytes.Compare(a.Text, b.Text), true
	}
	if !o.canCompare(a) || !o.canCompare(b) {
		return 0, false
	}
	x, readingOfA := a.ReadNumber()
	y, readingOfB := b.ReadNumber()
	switch {
	case o.withText && o.onlyEquality: // so the code 7 is not '007'
	case readingOfA == IsNumber && readingOfB == IsNumber:
		return number.Compare(x, y), true
	case o.withText:
	case readingOfA == IsNumber && readingOfB == IsMissingWord, readingOfA == IsMissingWord && readingOfB == IsNumber:
		return 0, false
	case (a.Kind == Number || b.Kind == Number) && o.onlyEquality:
		return 1, true
	case a.Kind == Number || b.Kind == Number:
		if a.Kind == Number {
			a = b
		}
		o.scope.Fail(a.Describe("a value") + ", which " + o.text + " cannot compare with a number")
		return 0, false
	}
	if a.Kind == Text && b.Kind == Text {
		return bytes.Compare(a.Text, b.Text), true
	}
	var first, second [32]byte
	return bytes.Compare(a.AppendText(first[:0]), b.AppendText(second[:0])), true
}
