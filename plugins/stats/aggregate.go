package main

import (
	"slices"
	"strconv"
	"strings"
)

// maxTop bounds a ranking, which every open window holds and every add reads whole.
const maxTop = 1000

type function uint8

const (
	countAll function = iota
	countOf
	avgOf // up to here, an accumulator holds a count
	sumOf // up to here, values are added up
	minOf
	maxOf // up to here, a whole value takes the short way
	stddevOf
	firstOf
	lastOf
	topOf
)

var functions = [...]struct {
	name      string
	arguments int
	usage     string
}{
	countAll: {"count", 0, "count or count(FIELD)"},
	countOf:  {"count", 1, "count or count(FIELD)"},
	sumOf:    {"sum", 1, "sum(FIELD)"},
	avgOf:    {"avg", 1, "avg(FIELD)"},
	stddevOf: {"stddev", 1, "stddev(FIELD)"},
	minOf:    {"min", 1, "min(FIELD)"},
	maxOf:    {"max", 1, "max(FIELD)"},
	firstOf:  {"first", 1, "first(FIELD)"},
	lastOf:   {"last", 1, "last(FIELD)"},
	topOf:    {"top", 3, "top(10, FIELD, BY)"},
}

// aggregate is one member of the result.
type aggregate struct {
	function function
	member   []byte  // what precedes its value in the result
	of, by   *column // nil where the function has none
	keep     int     // how many picks first, last and top hold

	ofMember, byMember string // the names within top's entries
}

// numeric reports whether the aggregate takes one number from each record.
func (a *aggregate) numeric() bool { return a.function-avgOf <= stddevOf-avgOf }

func (a *aggregate) columns() []*column {
	return slices.DeleteFunc([]*column{a.of, a.by}, func(c *column) bool { return c == nil })
}

func (a *aggregate) String() string {
	switch a.function {
	case countAll:
		return "count"
	case topOf:
		return "top(" + strconv.Itoa(a.keep) + ", " + a.of.path + ", " + a.by.path + ")"
	default:
		return functions[a.function].name + "(" + a.of.path + ")"
	}
}

func (cs *columns) parseAggregate(e *entry) (a aggregate, err error) {
	text, err := e.text("count, or a function such as sum(amount)")
	if err != nil {
		return a, err
	}
	var arguments []string
	if a.function, arguments, err = parseCall(e, strings.TrimSpace(text)); err != nil {
		return a, err
	}
	if a.function == countOf && strings.HasPrefix(strings.ToLower(arguments[0]), "distinct ") {
		return a, e.fail("counts distinct values, which stats cannot: put the field in key to count each value, or estimate with the example plugin sketches")
	}
	a.keep = 1
	if a.function == topOf {
		if a.keep, err = strconv.Atoi(arguments[0]); err != nil || a.keep < 1 || a.keep > maxTop {
			return a, e.fail("asks for the top " + strconv.Quote(arguments[0]) + ": write a number from 1 to " + strconv.Itoa(maxTop))
		}
		if a.by, err = cs.column(arguments[2], e); err != nil {
			return a, err
		}
		arguments = arguments[1:]
		a.ofMember, a.byMember = memberName(arguments[0]), memberName(arguments[1])
	}
	if a.function != countAll {
		a.of, err = cs.column(arguments[0], e)
	}
	return a, err
}

func parseCall(e *entry, text string) (function, []string, error) {
	name, inside, opened := strings.Cut(text, "(")
	name = strings.TrimSpace(name)
	inside, closed := strings.CutSuffix(inside, ")")
	var arguments []string
	if inside = strings.TrimSpace(inside); inside != "" && inside != "*" {
		for argument := range strings.SplitSeq(inside, ",") {
			arguments = append(arguments, strings.TrimSpace(argument))
		}
	}
	var names []string
	var usage string
	for i, f := range functions {
		names = append(names, f.name)
		if !strings.EqualFold(f.name, name) {
			continue
		}
		if opened == closed && len(arguments) == f.arguments && !slices.Contains(arguments, "") {
			return function(i), arguments, nil
		}
		usage = f.usage
	}
	if usage != "" {
		return 0, nil, e.fail("is " + strconv.Quote(text) + ": write " + usage)
	}
	return 0, nil, e.fail("has the unknown function " + strconv.Quote(name) + ": " + suggest(name, slices.Compact(names)))
}
