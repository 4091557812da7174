package expr

import (
	"errors"

	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// Evaluator gives the value of an expression for the current event or window. The value holds until the next one, and the caller
// must not change it. After a fault it is of no use, and [Scope.Err] has the cause.
type Evaluator interface{ Eval() *Value }

// Scope holds what the evaluators of one config share.
type Scope struct {
	Err      error // the first fault since Next
	round    uint64
	compiled map[use]Evaluator
}

type use struct {
	node *Node
	need Need
}

// Next must be called before each event and each window.
func (s *Scope) Next() { s.Err, s.round = nil, s.round+1 }

// Fail notes a fault, unless there is one already, and returns null.
func (s *Scope) Fail(message string) *Value {
	if s.Err == nil {
		s.Err = errors.New(message)
	}
	return null
}

// Compile returns the evaluator of a node that Resolve has checked.
func (s *Scope) Compile(n *Node, need Need) Evaluator {
	if e := s.compiled[use{n, need}]; e != nil {
		return e
	}
	e := s.convert(s.build(n, need), n, need.Type)
	if (n.Form == Call || n.isLookup) && n.uses > 1 {
		e = &shared{scope: s, Evaluator: e}
	}
	if s.compiled == nil {
		s.compiled = map[use]Evaluator{}
	}
	s.compiled[use{n, need}] = e
	return e
}

// DropNodes frees the trees once the last of them is compiled.
func (s *Scope) DropNodes() { s.compiled = nil }

func (s *Scope) build(n *Node, need Need) Evaluator {
	switch n.Form {
	case Constant:
		return &constant{n.Value}
	case Input:
		return n.open(need)
	}
	f := functions[n.Name]
	args := make([]Evaluator, len(n.Args))
	for i, need := range f.needs(n, need) {
		args[i] = s.Compile(n.Args[i], need)
	}
	if f.build != nil {
		return f.build(s, n, args)
	}
	return &call{scope: s, text: n.Text, result: n.Type, apply: f.apply, args: args, values: make([]*Value, len(args))}
}

func (s *Scope) convert(e Evaluator, n *Node, to Type) Evaluator {
	c := conversion{scope: s, arg: e, text: n.Text}
	switch {
	case to == n.Type || n.Type == NullType:
	case to == NumberType:
		return &toNumber{c}
	case to == TextType:
		return &toText{c}
	case to == BoolType:
		return &toBool{c}
	}
	return e
}

type constant struct{ value Value }

func (c *constant) Eval() *Value { return &c.value }

// shared is a node that several others use, such as an entry of let. It is evaluated once for each event or window.
type shared struct {
	Evaluator
	scope *Scope
	round uint64
	value *Value
}

func (s *shared) Eval() *Value {
	if s.round != s.scope.round {
		s.round, s.value = s.scope.round, s.Evaluator.Eval()
	}
	return s.value
}

// call is a function that gives null if an argument is null.
type call struct {
	scope  *Scope
	text   string
	result Type
	apply  func(c *call, args []*Value, out *Value) *Value
	args   []Evaluator
	values []*Value
	out    Value
}

func (c *call) Eval() *Value {
	anyNull := false
	for i, arg := range c.args {
		c.values[i] = arg.Eval()
		anyNull = anyNull || c.values[i].Kind == Null
	}
	if anyNull {
		return null
	}
	return c.apply(c, c.values, &c.out)
}

// whole returns an argument that has to be a whole number.
func (c *call) whole(v *Value) int {
	n, ok := v.Number.Whole()
	if !ok {
		c.scope.Mismatch("an argument of "+c.text, v, "a whole number")
	}
	return n
}

type arithmetic struct {
	left, right Evaluator
	operate     func(a, b number.Number) number.Number
	out         Value
}

func arithmeticOperator(operate func(a, b number.Number) number.Number) *function {
	build := func(_ *Scope, _ *Node, args []Evaluator) Evaluator {
		return &arithmetic{left: args[0], right: args[1], operate: operate}
	}
	return &function{params: twoNumbers, result: NumberType, build: build}
}

func (e *arithmetic) Eval() *Value {
	a, b := e.left.Eval(), e.right.Eval()
	if a.Kind == Null || b.Kind == Null {
		return null
	}
	return e.out.SetNumber(e.operate(a.Number, b.Number))
}

// onlyArgument builds a function that does no more than convert its argument.
func onlyArgument(_ *Scope, _ *Node, args []Evaluator) Evaluator { return args[0] }

type nullTest struct{ arg Evaluator }

func newNullTest(_ *Scope, _ *Node, args []Evaluator) Evaluator { return &nullTest{args[0]} }

func (e *nullTest) Eval() *Value { return BoolValue(e.arg.Eval().Kind == Null) }

// junction is and or or.
type junction struct {
	terms    []Evaluator
	decisive bool // the value that one term needs to have for the whole to have it
}

func newJunction(_ *Scope, n *Node, args []Evaluator) Evaluator {
	return &junction{args, n.Name == "or"}
}

func (e *junction) Eval() *Value {
	result := BoolValue(!e.decisive)
	for _, term := range e.terms {
		if v := term.Eval(); v.Kind == Null {
			result = null
		} else if v.Bool == e.decisive {
			return BoolValue(e.decisive)
		}
	}
	return result
}

// choice is case. It holds a condition and a value for each branch, and then the value of else.
type choice struct{ args []Evaluator }

func newChoice(_ *Scope, _ *Node, args []Evaluator) Evaluator { return &choice{args} }

func (e *choice) Eval() *Value {
	args := e.args
	for ; len(args) > 1; args = args[2:] {
		if args[0].Eval().IsTrue() {
			return args[1].Eval()
		}
	}
	return args[0].Eval()
}

type coalesce struct{ args []Evaluator }

func newCoalesce(_ *Scope, _ *Node, args []Evaluator) Evaluator { return &coalesce{args} }

func (e *coalesce) Eval() *Value {
	for _, arg := range e.args {
		if v := arg.Eval(); v.Kind != Null {
			return v
		}
	}
	return null
}
