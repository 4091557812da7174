package expr

import (
	"bytes"

	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// function is an operator or a function.
type function struct {
	usage   string
	params  []Type // Any stands for the type that all such arguments have in common
	repeats bool   // the last parameter may be given any number of times
	least   int    // arguments
	result  Type   // Any stands for that common type too

	// One of these says how it is evaluated. apply gets arguments that are not null, and fills in out or returns another value.
	apply func(c *call, args []*Value, out *Value) *Value
	build func(s *Scope, n *Node, args []Evaluator) Evaluator
}

var (
	oneNumber, twoNumbers = []Type{NumberType}, []Type{NumberType, NumberType}
	oneText               = []Type{TextType}
	oneCondition          = []Type{BoolType}
	oneOfAny, twoOfAny    = []Type{Any}, []Type{Any, Any}
)

var functions = map[string]*function{
	"+":      arithmeticOperator(number.Add),
	"-":      arithmeticOperator(number.Subtract),
	"*":      arithmeticOperator(number.Multiply),
	"/":      arithmeticOperator(number.Divide),
	"%":      arithmeticOperator(number.Remainder),
	"sign -": {params: oneNumber, result: NumberType, apply: negate},
	"sign +": {params: oneNumber, result: NumberType, build: onlyArgument},
	"||":     {params: []Type{TextType, TextType}, result: TextType, apply: concat},

	"=":  comparisonOperator(false, true, false),
	"<>": comparisonOperator(true, false, true),
	"<":  comparisonOperator(true, false, false),
	"<=": comparisonOperator(true, true, false),
	">":  comparisonOperator(false, false, true),
	">=": comparisonOperator(false, true, true),

	"in":      {params: twoOfAny, repeats: true, result: BoolType, build: newMembership},
	"like":    {params: []Type{TextType, TextType, TextType}, result: BoolType, apply: like},
	"is null": {params: oneOfAny, result: BoolType, build: newNullTest},
	"not":     {params: oneCondition, result: BoolType, apply: not},
	"and":     {params: oneCondition, repeats: true, result: BoolType, build: newJunction},
	"or":      {params: oneCondition, repeats: true, result: BoolType, build: newJunction},
	"case":    {params: oneOfAny, repeats: true, build: newChoice},

	"abs":   {usage: "abs(x)", params: oneNumber, least: 1, result: NumberType, apply: abs},
	"round": {usage: "round(x) or round(x, places)", params: twoNumbers, least: 1, result: NumberType, apply: rounding(number.Nearest)},
	"floor": {usage: "floor(x)", params: oneNumber, least: 1, result: NumberType, apply: rounding(number.Down)},
	"ceil":  {usage: "ceil(x)", params: oneNumber, least: 1, result: NumberType, apply: rounding(number.Up)},

	"least":    {usage: "least(a, b, …)", params: oneOfAny, repeats: true, least: 1, apply: extreme(-1)},
	"greatest": {usage: "greatest(a, b, …)", params: oneOfAny, repeats: true, least: 1, apply: extreme(1)},
	"coalesce": {usage: "coalesce(a, b, …)", params: oneOfAny, repeats: true, least: 1, build: newCoalesce},
	"nullif":   {usage: "nullif(a, b)", params: twoOfAny, least: 2}, // the parser rewrites a right call of it

	"lower": {usage: "lower(text)", params: oneText, least: 1, result: TextType, apply: changeText(bytes.ToLower)},
	"upper": {usage: "upper(text)", params: oneText, least: 1, result: TextType, apply: changeText(bytes.ToUpper)},
	"trim":  {usage: "trim(text)", params: oneText, least: 1, result: TextType, apply: changeText(trimSpaces)},

	"char_length": {usage: "char_length(text)", params: oneText, least: 1, result: NumberType, apply: charLength},
	"substring": {
		usage:  "substring(text, start) or substring(text, start, length)",
		params: []Type{TextType, NumberType, NumberType}, least: 2, result: TextType, apply: substring,
	},
	"split_part": {
		usage:  "split_part(text, separator, n)",
		params: []Type{TextType, TextType, NumberType}, least: 3, result: TextType, apply: splitPart,
	},

	"cast as number": {usage: "cast(x as number)", params: oneNumber, least: 1, result: NumberType, build: onlyArgument},
	"cast as text":   {usage: "cast(x as text)", params: oneText, least: 1, result: TextType, build: onlyArgument},
}

func (f *function) param(n *Node, i int) Type {
	if n.Name == "case" && i%2 == 0 && i < len(n.Args)-1 {
		return BoolType
	}
	return f.params[min(i, len(f.params)-1)]
}

// orders reports whether a call compares its arguments with each other.
func (f *function) orders(n *Node) bool {
	return n.Name == "least" || n.Name == "greatest" || f.result == BoolType && len(f.params) == 2
}

// commonType returns the type of the arguments that have to share one. Those of a case or a coalesce need not, and then it is Any.
func (f *function) commonType(n *Node) Type {
	var seen [TextType + 1]bool
	for i, arg := range n.Args {
		if f.param(n, i) == Any {
			seen[arg.Type] = true
		}
	}
	common := NullType
	if seen[Any] {
		common = Any
	}
	for _, t := range [...]Type{TextType, NumberType, BoolType} { // the last one wins in a comparison
		if !seen[t] {
			continue
		}
		if common > NullType && !f.orders(n) {
			return Any
		}
		common = t
	}
	return common
}

// needs returns what a call needs of each argument, given what its own place needs.
func (f *function) needs(n *Node, outer Need) []Need {
	common := Need{Type: f.commonType(n), Ordered: outer.Ordered, Optional: outer.Optional || n.Name == "coalesce"}
	switch {
	case n.Name == "is null" || common.Type == NullType:
		common.Type = Any
	case f.result == BoolType && common.Type == TextType:
		common.Type = Any // a JSON number is still ordered as a number against a text that spells one
	case f.result == Any && common.Type == Any && (outer.Type != TextType || !f.orders(n)):
		// So in sum(coalesce(a, b)), b stands in for a missing word too.
		common.Type, common.Ordered = outer.Type, outer.Ordered || f.orders(n)
	case common.Type == Any:
		common.Ordered = true
	}
	needs := make([]Need, len(n.Args))
	for i := range needs {
		needs[i] = Need{Type: f.param(n, i), Optional: outer.Optional}
		if needs[i].Type == Any {
			needs[i] = common
		}
	}
	return needs
}

func negate(_ *call, args []*Value, out *Value) *Value {
	return out.SetNumber(number.Negate(args[0].Number))
}

func abs(c *call, args []*Value, out *Value) *Value {
	if args[0].Number.Sign() < 0 {
		return negate(c, args, out)
	}
	return args[0]
}

func rounding(r number.Rounding) func(*call, []*Value, *Value) *Value {
	return func(c *call, args []*Value, out *Value) *Value {
		places := 0
		if len(args) > 1 {
			places = c.whole(args[1])
		}
		return out.SetNumber(number.Round(args[0].Number, places, r))
	}
}

func not(_ *call, args []*Value, _ *Value) *Value { return BoolValue(!args[0].Bool) }
