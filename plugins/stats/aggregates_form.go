package main

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
)

// aggregatesUsage has the functions of aggregates, in which a field is never an expression.
var aggregatesUsage = map[string]string{
	"count": "count or count(FIELD)", "sum": "sum(FIELD)", "avg": "avg(FIELD)", "min": "min(FIELD)", "max": "max(FIELD)",
	"stddev": "stddev(FIELD)", "first": "first(FIELD)", "last": "last(FIELD)", "top": "top(10, FIELD, BY)",
}

// aggregatesEntry plans an entry of aggregates as the same aggregate that select would give.
func (p *planner) aggregatesEntry(e *entry, s *selection) error {
	text, err := e.text("count, or a function such as sum(amount)")
	if err != nil {
		return err
	}
	text = strings.TrimSpace(text)
	sig, fields, err := splitCall(e, text)
	if err != nil {
		return err
	}
	s.text = sig.name
	if len(fields) > 0 {
		s.text += "(" + strings.Join(fields, ", ") + ")"
	}
	for _, name := range fields {
		hasOperator := !strings.Contains(name, "`") && (strings.ContainsAny(name, "*+/") || name[0] == '-')
		if looksComputed(name) || closesEarly(text) || hasOperator {
			p.warn(e, "reads one field called "+strconv.Quote(name)+", since aggregates has no expressions: "+useSelect(e, text))
		}
	}

	a := &plannedAggregate{Aggregate: aggregate.Aggregate{Function: sig.function, Keep: 1, Text: s.text}, ofType: sig.of}
	var o aggregate.Output
	leftOut := absence{effect: "which is left out of " + s.text}
	switch {
	case len(fields) == 0:
		a.Function = aggregate.CountAll
	case sig.name == "top":
		a.Keep, err = strconv.Atoi(fields[0])
		if err != nil || a.Keep < 1 || a.Keep > maxTop {
			return e.fail("asks for the top " + strconv.Quote(fields[0]) + ": write a number from 1 to " + strconv.Itoa(maxTop))
		}
		o.Members, a.byType = topMembers(unquoted(fields[1]), unquoted(fields[2])), expr.NumberType
		a.by, err = p.field(normalPath(fields[2]), leftOut, true)
		if err == nil {
			a.of, err = p.field(normalPath(fields[1]), absence{effect: "so it is null in " + s.text}, false)
		}
	default:
		if sig.name == "min" || sig.name == "max" {
			a.ofType = expr.NumberType
		}
		a.of, err = p.field(normalPath(fields[0]), leftOut, true)
	}
	if err != nil {
		return e.fail(err.Error())
	}
	s.node = p.addAggregate(a, o, s)
	return nil
}

// closesEarly reports whether the first bracket of a text is closed before its end, as in sum(a)/sum(b).
func closesEarly(text string) bool {
	depth := 0
	for _, c := range text[:len(text)-1] {
		switch {
		case c == '(':
			depth++
		case c == ')' && depth == 1:
			return true
		case c == ')':
			depth--
		}
	}
	return false
}

func useSelect(e *entry, text string) string {
	return "write select in place of aggregates, as in select: {" + e.Name() + ": " + strconv.Quote(text) + "}"
}

// splitCall takes apart a text such as top(3, id, amount).
func splitCall(e *entry, text string) (sig signature, fields []string, err error) {
	name, inside, opened := strings.Cut(text, "(")
	name = strings.TrimSpace(name)
	inside, closed := strings.CutSuffix(inside, ")")
	inside = strings.TrimSpace(inside)
	if inside != "" && inside != "*" {
		for argument := range strings.SplitSeq(inside, ",") {
			fields = append(fields, strings.TrimSpace(argument))
		}
	}
	usage, known := aggregatesUsage[strings.ToLower(name)]
	if known {
		sig = signatures[slices.Index(aggregateNames, strings.ToLower(name))]
	}
	isCount := sig.name == "count"
	fits := known && opened == closed && !slices.Contains(fields, "") && (len(fields) == sig.arguments || isCount && len(fields) == 0)
	switch {
	case fits && !(isCount && strings.HasPrefix(strings.ToLower(inside), "distinct ")):
		return sig, fields, nil
	case looksComputed(text) && (!known || fits || !closed || closesEarly(text) || strings.Contains(inside, "(")):
		return sig, nil, e.fail("is " + strconv.Quote(text) + ", which only select can compute: " + useSelect(e, text))
	case known:
		return sig, nil, e.fail("is " + strconv.Quote(text) + ": write " + usage)
	}
	return sig, nil, e.fail("has the unknown function " + strconv.Quote(name) + ": " + suggest.Fix(name, slices.Sorted(maps.Keys(aggregatesUsage))))
}
