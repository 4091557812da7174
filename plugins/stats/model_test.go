package main

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// The files model_*_test.go are a naive second implementation of docs/expressions.md and docs/stats.md, against which
// property_test.go checks the plugin. The model was written from those pages, and shares no code with the plugin. It has no parser:
// expressions are generated as trees, and printed as SQL for the plugin. This file evaluates them.

// sqlType is the type of a value, of an expression or of a place in an expression.
type sqlType int

const (
	sqlNull sqlType = iota
	sqlNumber
	sqlText
	sqlBoolean
	sqlNested // an array or an object
	sqlAny    // a field, or a place that takes a field as it is
)

type modelValue struct {
	kind   sqlType
	text   string // a text, or any other value as it is written; empty for a computed float
	number *big.Rat
	float  bool
	slack  float64 // how far a float may be from number
	field  string  // the field from which it was read, if any

	objects []map[string]modelValue // the result of top
}

func modelText(text string) modelValue { return modelValue{kind: sqlText, text: text} }

func modelBoolean(b bool) modelValue {
	if b {
		return modelValue{kind: sqlBoolean, text: "true"}
	}
	return modelValue{kind: sqlBoolean, text: "false"}
}

// modelJSON returns the value of some JSON, or null for none.
func modelJSON(written string) modelValue {
	switch {
	case written == "" || written == "null":
		return modelValue{}
	case written == "true" || written == "false":
		return modelBoolean(written == "true")
	case written[0] == '[' || written[0] == '{':
		return modelValue{kind: sqlNested, text: written}
	case written[0] == '"':
		var text string
		if err := json.Unmarshal([]byte(written), &text); err != nil {
			panic(err)
		}
		return modelText(text)
	}
	v := modelNumber(ratOf(written))
	v.text = written
	return v
}

func (v modelValue) String() string {
	switch {
	case v.objects != nil:
		return fmt.Sprint(v.objects)
	case v.isNull():
		return "null"
	case v.kind == sqlText:
		return asJSON(v.text)
	case v.text == "":
		return fmt.Sprintf("%.20g ± %.2g", new(big.Float).SetRat(v.number), v.slack)
	}
	return v.text
}

var (
	spelledNumber    = regexp.MustCompile(`^ *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)? *$`)
	spelledWithComma = regexp.MustCompile(`^-?\d+,\d+$`)
)

func (v modelValue) isNull() bool { return v.kind == sqlNull }

func (v modelValue) isTrue() bool { return v.kind == sqlBoolean && v.text == "true" }

func (v modelValue) spellsNumber() bool {
	return v.kind == sqlNumber || v.kind == sqlText && spelledNumber.MatchString(v.text)
}

func (v modelValue) isMissingWord() bool {
	return v.kind == sqlText && slices.Contains([]string{"", "na", "n/a", "nan", "null", "-"}, strings.ToLower(strings.Trim(v.text, " ")))
}

// sqlNode is an expression.
type sqlNode struct {
	op     string // an operator, a function, an aggregate, "constant", "field" or "name"
	typ    sqlType
	args   []*sqlNode
	text   string     // how a constant, a field or a name is written
	value  modelValue // of a constant
	means  *sqlNode   // what a name stands for, or the definition of a form such as "in" by simpler ones
	filter *sqlNode   // of an aggregate
}

// sqlPlaces has the types that the arguments of an operator or a function need. The last holds for any further argument.
var sqlPlaces = map[string][]sqlType{
	"+": {sqlNumber}, "-": {sqlNumber}, "*": {sqlNumber}, "/": {sqlNumber}, "%": {sqlNumber}, "minus": {sqlNumber}, "plus": {sqlNumber},
	"abs": {sqlNumber}, "floor": {sqlNumber}, "ceil": {sqlNumber}, "round": {sqlNumber}, "as number": {sqlNumber},
	"||": {sqlText}, "like": {sqlText}, "lower": {sqlText}, "upper": {sqlText}, "trim": {sqlText}, "char_length": {sqlText},
	"as text": {sqlText}, "substring": {sqlText, sqlNumber}, "split_part": {sqlText, sqlText, sqlNumber},
	"and": {sqlBoolean}, "or": {sqlBoolean}, "not": {sqlBoolean}, "is null": {sqlAny},
}

// place returns the type that argument i needs, when n itself stands in a place of the type outer.
func (n *sqlNode) place(i int, outer sqlType) sqlType {
	switch {
	case sqlPlaces[n.op] != nil:
		return sqlPlaces[n.op][min(i, len(sqlPlaces[n.op])-1)]
	case slices.Contains(sqlComparisons, n.op):
		if other := n.args[1-i].typ; other == sqlNumber || other == sqlBoolean {
			return other
		}
		return sqlAny
	case n.op == "case" && i%2 == 0 && i+1 < len(n.args):
		return sqlBoolean
	case n.typ != sqlAny:
		return n.typ
	case outer == sqlText && (n.op == "least" || n.op == "greatest"):
		return sqlAny
	}
	return outer
}

var sqlComparisons = []string{"=", "<>", "<", "<=", ">", ">="}

// modelScope evaluates expressions for one record or one window. It goes on after a fault, so that it finds all the fields
// that a rejection may name.
type modelScope struct {
	read   func(*sqlNode) modelValue // gives a field or an aggregate
	faults []string                  // the fields that did not fit their places, or "" for a computed value
	unsure bool                      // the outcome depends on how floats are rounded or written
}

func (e *modelScope) doubt(unsure bool) { e.unsure = e.unsure || unsure }

func (e *modelScope) reject(values ...modelValue) modelValue {
	for _, v := range values {
		e.faults = append(e.faults, v.field)
	}
	return modelValue{}
}

func (e *modelScope) convert(v modelValue, to sqlType) (converted modelValue) {
	switch {
	case v.isNull() || to == sqlAny:
		return v
	case to == sqlNumber && v.kind == sqlNumber && v.float:
		converted = v
	case to == sqlNumber && v.kind == sqlNumber:
		converted = modelNumber(v.number)
	case to == sqlNumber && v.spellsNumber():
		converted = modelNumber(ratOf(strings.Trim(v.text, " ")))
	case to == sqlNumber && v.isMissingWord():
		return modelValue{}
	case to == sqlText && v.kind != sqlNested:
		e.doubt(v.float && v.text == "")
		converted = modelText(v.text)
	case to == sqlBoolean && (strings.EqualFold(v.text, "true") || strings.EqualFold(v.text, "false")):
		converted = modelBoolean(strings.EqualFold(v.text, "true"))
	default:
		return e.reject(v)
	}
	if converted.float {
		converted.text = ""
	}
	converted.field = v.field
	return converted
}

// holds reports whether a condition is true or absent.
func (e *modelScope) holds(condition *sqlNode) bool {
	return condition == nil || e.value(condition, sqlBoolean).isTrue()
}

func (e *modelScope) value(n *sqlNode, place sqlType) modelValue {
	return e.convert(e.evaluate(n, place), place)
}

func (e *modelScope) evaluate(n *sqlNode, place sqlType) modelValue {
	arg := func(i int) modelValue { return e.value(n.args[i], n.place(i, place)) }
	switch {
	case n.means != nil:
		return e.value(n.means, place)
	case n.op == "constant":
		return n.value
	case n.op == "field" || n.isAggregate():
		return e.read(n)
	}
	switch n.op {
	case "and", "or":
		decisive := modelBoolean(n.op == "or")
		left := arg(0)
		if left.text == decisive.text {
			return decisive
		}
		if right := arg(1); right.text == decisive.text || right.isNull() {
			return right
		}
		return left
	case "is null":
		return modelBoolean(arg(0).isNull())
	case "coalesce":
		for i := range n.args {
			if v := arg(i); !v.isNull() {
				return v
			}
		}
		return modelValue{}
	case "case":
		for i := 0; i < len(n.args); i += 2 {
			if i+1 == len(n.args) {
				return arg(i)
			}
			if arg(i).isTrue() {
				return arg(i + 1)
			}
		}
		return modelValue{}
	}
	var args []modelValue
	for i := range n.args {
		args = append(args, arg(i))
	}
	if slices.ContainsFunc(args, modelValue.isNull) {
		return modelValue{}
	}
	return e.apply(n, args, place)
}

// apply computes an operator or a function whose arguments are not null.
func (e *modelScope) apply(n *sqlNode, args []modelValue, place sqlType) modelValue {
	a := args[0]
	switch n.op {
	case "+", "-", "*", "/", "%":
		return e.arithmetic(n.op, a, args[1])
	case "plus", "as number", "as text":
		a.field = ""
		return a
	case "minus", "abs":
		r := new(big.Rat).Neg(a.number)
		if n.op == "abs" {
			r.Abs(r)
		}
		if a.float {
			return modelFloat(r, a.slack)
		}
		return modelNumber(r)
	case "floor", "ceil":
		return modelNumber(e.rounded(a, map[string]func(*big.Rat) *big.Rat{"floor": floorRat, "ceil": ceilRat}[n.op]))
	case "round":
		places := 0
		if len(args) > 1 {
			places = e.whole(args[1])
		}
		return modelNumber(e.rounded(a, func(r *big.Rat) *big.Rat { return roundRat(r, places) }))
	case "not":
		return modelBoolean(!a.isTrue())
	case "=", "<>", "<", "<=", ">", ">=":
		order, known := e.compare(a, args[1], n.args[0].typ, n.args[1].typ, n.op != "=" && n.op != "<>")
		if !known {
			return modelValue{}
		}
		return modelBoolean(strings.Contains(n.op, []string{"<", "=", ">"}[order+1]))
	case "least", "greatest":
		typ := n.place(0, place)
		for _, b := range args[1:] {
			order, known := e.compare(b, a, typ, typ, true)
			if !known {
				return modelValue{}
			}
			if n.op == "least" && order < 0 || n.op == "greatest" && order > 0 {
				a = b
			}
		}
		return a
	}
	return e.applyToText(n.op, a.text, args[1:])
}

// compare returns -1, 0 or 1, or false if the comparison is null. A field beside a number or a boolean is already converted.
func (e *modelScope) compare(a, b modelValue, typeA, typeB sqlType, ordered bool) (order int, known bool) {
	twoFields := typeA == sqlAny && typeB == sqlAny
	hasNumber := a.kind == sqlNumber || b.kind == sqlNumber
	switch {
	case a.kind == sqlNested || b.kind == sqlNested:
		e.reject(a, b)
		return 0, false
	case a.spellsNumber() && b.spellsNumber() && (twoFields || hasNumber && (ordered || typeA != sqlText && typeB != sqlText)):
		a, b = e.convert(a, sqlNumber), e.convert(b, sqlNumber)
		e.doubt(a.near(b))
		return a.number.Cmp(b.number), true
	case twoFields && (a.spellsNumber() && b.isMissingWord() || a.isMissingWord() && b.spellsNumber()):
		return 0, false
	case twoFields && hasNumber && ordered:
		e.reject(a, b)
		return 0, false
	case twoFields && hasNumber:
		return 1, true
	}
	return strings.Compare(e.convert(a, sqlText).text, e.convert(b, sqlText).text), true
}

// whole returns a count or a position. No text or number here is so long that it matters how far one is beyond 1,000.
func (e *modelScope) whole(v modelValue) int {
	e.doubt(v.float)
	if !v.number.IsInt() {
		e.reject(v)
	}
	return v.number.Sign() * int(min(magnitudeOf(v.number), 1000))
}

func (e *modelScope) applyToText(op, s string, rest []modelValue) modelValue {
	switch op {
	case "||":
		return modelText(s + rest[0].text)
	case "lower":
		return modelText(strings.ToLower(s))
	case "upper":
		return modelText(strings.ToUpper(s))
	case "trim":
		return modelText(strings.Trim(s, " "))
	case "char_length":
		return modelInteger(len([]rune(s)))
	case "like":
		escape := rune(-1)
		if len(rest) > 1 {
			escape = []rune(rest[1].text)[0]
		}
		return modelBoolean(modelLike([]rune(s), []rune(rest[0].text), escape))
	case "substring":
		characters := []rune(s)
		start, length := e.whole(rest[0]), len(characters)
		if len(rest) > 1 {
			length = e.whole(rest[1])
		}
		from := max(start-1, 0)
		if start < 0 {
			from = len(characters) + start
		}
		if length < 0 {
			return modelValue{}
		}
		if from < 0 || from >= len(characters) {
			return modelText("")
		}
		return modelText(string(characters[from:min(from+length, len(characters))]))
	case "split_part":
		parts, n := strings.Split(s, rest[0].text), e.whole(rest[1])
		switch {
		case n == 0:
			return modelValue{}
		case n > len(parts) || -n > len(parts):
			return modelText("")
		case n < 0:
			return modelText(parts[len(parts)+n])
		}
		return modelText(parts[n-1])
	}
	panic("the model does not know " + op)
}

func modelLike(s, pattern []rune, escape rune) bool {
	switch {
	case len(pattern) == 0:
		return len(s) == 0
	case pattern[0] == escape:
		return len(s) > 0 && s[0] == pattern[1] && modelLike(s[1:], pattern[2:], escape)
	case pattern[0] == '%':
		return modelLike(s, pattern[1:], escape) || len(s) > 0 && modelLike(s[1:], pattern, escape)
	}
	return len(s) > 0 && (pattern[0] == '_' || s[0] == pattern[0]) && modelLike(s[1:], pattern[1:], escape)
}
