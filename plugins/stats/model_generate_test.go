package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// This file makes random records, and random configs that the plugin must accept.

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// sqlFields has the fields of the records, by the type of most of their values.
var sqlFields = map[sqlType][]string{
	sqlNumber:  {"qty", "price", "box.size", "legs[1]", "`net weight`"},
	sqlText:    {"city", "label", "$subject", "$header.x-unit"},
	sqlBoolean: {"paid", "`end`"},
	sqlAny:     {"misc"},
}

// wholeField mostly has a small whole number, as a position in a text must be.
const wholeField = "nth"

var (
	sampleNumbers = []string{
		"0", "1", "2", "3", "7", "10", "100", "0.5", "2.5", "0.1", "19.99", "4.10", "7.0", "1e3", "25e-2", "0.005", "999",
	}
	sampleLongNumbers = []string{
		"9223372036854775807", "9223372036854775808", "9223372036854775806", "4611686018427387904", "18446744073709551616",
		"3037000500", "9007199254740993", "0.30000000000000004", "922337203685477580.7", "1e18", "1e-18", "1e19",
		"99999999999999999999999999999999999999", "0.00000000000000000000000000000000000001", "1e37", "1e38", "1e-39", "1.5e200",
	}
	sampleTexts = []string{
		"a", "b", "A", "ab", "abc", "a,b,c", ",a,", " a b ", "it's", "é",
		"Zoë", "日本", "a%", "a_c", `a\"`, "x", "7", "007", "7.0", "9,5",
	}
	sampleMissingWords = []string{"", "NA", "na", "n/a", "N/A", "NaN", "null", "NULL", "-", " ", " NA"}
	samplePatterns     = []string{"%", "a%", "%a", "%b%", "_", "__", "a_c", "%,%,%", "_%_", "A%", "Zo_", "%7", "a%c%", "", "%.%", `a\%`}
)

type sqlGenerator struct {
	*rand.Rand
	names      []*sqlNode // the entries of let or of select that an expression may use
	aggregates []*sqlNode // those that select and having may use
	inWindow   bool       // the expression is one of select or having
}

func (g *sqlGenerator) chance(percent int) bool { return g.IntN(100) < percent }

// unsignedNumber is a long number with the given chance.
func (g *sqlGenerator) unsignedNumber(long int) string {
	switch {
	case !g.chance(long):
		return oneOf(g.Rand, oneOf(g.Rand, sampleNumbers...), strconv.Itoa(g.IntN(5)), fmt.Sprintf("%d.%02d", g.IntN(200), g.IntN(100)))
	case g.chance(50):
		return oneOf(g.Rand, sampleLongNumbers...)
	}
	digits := []byte{byte('1' + g.IntN(9))}
	for range oneOf(g.Rand, 10, 17, 17, 18, 19, 20, 37, 38, 38, 39) - 1 {
		digits = append(digits, byte('0'+g.IntN(10)))
	}
	point := g.IntN(len(digits) + 1)
	if point == 0 {
		return "0." + string(digits)
	}
	return strings.TrimSuffix(string(digits[:point])+"."+string(digits[point:]), ".")
}

// json returns a value that suits a type.
func (g *sqlGenerator) json(typ sqlType, long int) string {
	switch typ {
	case sqlNumber:
		number := oneOf(g.Rand, "", "", "", "-") + g.unsignedNumber(long)
		switch {
		case g.chance(8):
			return asJSON(oneOf(g.Rand, sampleMissingWords...))
		case g.chance(3):
			return asJSON(oneOf(g.Rand, "007", "+5", ".5", "5.", " 5 ", "-999"))
		case g.chance(15):
			return asJSON(number)
		}
		return number
	case sqlText:
		if g.chance(12) {
			return asJSON(oneOf(g.Rand, sampleMissingWords...))
		}
		return strings.Replace(asJSON(oneOf(g.Rand, sampleTexts...)), "é", oneOf(g.Rand, "é", `\u00e9`), 1)
	case sqlBoolean:
		return oneOf(g.Rand, "true", "true", "true", "false", "false", `"true"`, `"TRUE"`, `"False"`)
	case sqlNested:
		return oneOf(g.Rand, `[]`, `[1,"a"]`, `{"a":{"b":1.0}}`)
	}
	return g.json(oneOf(g.Rand, sqlNumber, sqlNumber, sqlNumber, sqlText, sqlText, sqlText, sqlBoolean, sqlNested), long)
}

func (g *sqlGenerator) records() []modelRecord {
	absent, misplaced, long := oneOf(g.Rand, 0, 10, 30), oneOf(g.Rand, 0, 3, 15), oneOf(g.Rand, 0, 10, 60)
	records := make([]modelRecord, 1+g.IntN(oneOf(g.Rand, 4, 16, 16, 40)))
	for i := range records {
		fields := map[string]string{wholeField: strconv.Itoa(g.IntN(9) - 4)}
		for _, typ := range []sqlType{sqlNumber, sqlText, sqlBoolean, sqlAny} {
			for _, name := range sqlFields[typ] {
				switch {
				case name == "$subject":
					fields[name] = asJSON(oneOf(g.Rand, "a", "a.b.7", "7"))
				case g.chance(absent):
					if g.chance(50) {
						fields[name] = "null"
					}
				case g.chance(misplaced) && name[0] != '$':
					fields[name] = g.json(sqlAny, long)
				default:
					fields[name] = g.json(typ, long)
				}
			}
		}
		if g.chance(misplaced) {
			fields[wholeField] = g.json(sqlAny, long)
		}
		records[i] = modelRecord{g.IntN(6), fields}
	}
	return records
}

func sqlOf(op string, typ sqlType, args ...*sqlNode) *sqlNode {
	return &sqlNode{op: op, typ: typ, args: args}
}

func sqlField(name string) *sqlNode { return &sqlNode{op: "field", typ: sqlAny, text: name} }

func sqlName(name string, n *sqlNode) *sqlNode {
	return &sqlNode{op: "name", typ: n.typ, text: name, means: n}
}

// sqlConstant takes a number, true, false or null.
func sqlConstant(text string) *sqlNode {
	if text[0] == '-' {
		return sqlOf("minus", sqlNumber, sqlConstant(text[1:]))
	}
	v := modelJSON(text)
	return &sqlNode{op: "constant", typ: v.kind, text: text, value: new(modelScope).convert(v, v.kind)}
}

func sqlString(text string) *sqlNode {
	return &sqlNode{op: "constant", typ: sqlText, text: "'" + strings.ReplaceAll(text, "'", "''") + "'", value: modelText(text)}
}

// sqlNegated returns the form of n that has "not" in it.
func sqlNegated(n *sqlNode) *sqlNode {
	op := strings.Replace("not "+n.op, "not is", "is not", 1)
	return &sqlNode{op: op, typ: sqlBoolean, args: n.args, means: sqlOf("not", sqlBoolean, n)}
}

// sqlBranchType is the type of a choice among branches: that of a branch which is not a field, if there is one.
func sqlBranchType(branches ...*sqlNode) sqlType {
	for _, branch := range branches {
		if branch.typ != sqlAny && branch.typ != sqlNull {
			return branch.typ
		}
	}
	return sqlAny
}

func (g *sqlGenerator) anyType() sqlType {
	return oneOf(g.Rand, sqlNumber, sqlNumber, sqlNumber, sqlText, sqlText, sqlBoolean)
}

func (g *sqlGenerator) constant(typ sqlType) *sqlNode {
	switch typ {
	case sqlNumber:
		return sqlConstant(g.unsignedNumber(8))
	case sqlText:
		return sqlString(oneOf(g.Rand, oneOf(g.Rand, sampleTexts...), oneOf(g.Rand, sampleTexts...), oneOf(g.Rand, "", "NA", "true")))
	}
	return sqlConstant(oneOf(g.Rand, "true", "false"))
}

// field returns a field that mostly suits a type, or the entry of let that hides it.
func (g *sqlGenerator) field(typ sqlType) *sqlNode {
	if g.chance(4) {
		typ = oneOf(g.Rand, sqlAny, sqlAny, sqlText, sqlBoolean)
	}
	name := oneOf(g.Rand, sqlFields[typ]...)
	if i := slices.IndexFunc(g.names, func(n *sqlNode) bool { return n.text == name }); i >= 0 {
		return g.names[i]
	}
	return sqlField(name)
}

func (g *sqlGenerator) leaf(typ sqlType) *sqlNode {
	choices := g.names
	if g.inWindow && (choices == nil || g.chance(40)) {
		choices = g.aggregates
	}
	choices = slices.DeleteFunc(slices.Clone(choices), func(n *sqlNode) bool { return n.typ != typ && (n.typ != sqlAny || g.chance(50)) })
	switch {
	case len(choices) > 0 && (g.inWindow && g.chance(80) || g.chance(20)):
		return oneOf(g.Rand, choices...)
	case g.inWindow || g.chance(25):
		return g.constant(typ)
	}
	return g.field(typ)
}

// expression returns an expression that has a type, or is a field that can stand in the place of one.
func (g *sqlGenerator) expression(typ sqlType, depth int) *sqlNode {
	switch {
	case depth <= 0 || g.chance(12):
		return g.leaf(typ)
	case g.chance(20):
		return g.choice(typ, depth-1)
	case typ == sqlNumber:
		return g.number(depth - 1)
	case typ == sqlText:
		return g.text(depth - 1)
	}
	return g.condition(depth - 1)
}

func (g *sqlGenerator) orNull(n *sqlNode) *sqlNode {
	if g.chance(4) {
		return sqlConstant("null")
	}
	return n
}

// list returns at least one expression, and at most n.
func (g *sqlGenerator) list(typ sqlType, depth, n int) []*sqlNode {
	list := []*sqlNode{g.expression(typ, depth)}
	for range g.IntN(n) {
		list = append(list, g.orNull(g.expression(typ, depth-1)))
	}
	return list
}

func (g *sqlGenerator) position() *sqlNode {
	if !g.inWindow && g.chance(25) {
		return sqlField(wholeField)
	}
	return sqlConstant(oneOf(g.Rand, "-3", "-1", "0", "1", "1", "2", "2", "3", "20"))
}

func (g *sqlGenerator) number(depth int) *sqlNode {
	x := g.expression(sqlNumber, depth)
	if x.op == "field" && g.chance(10) {
		x = sqlOf("trim", sqlText, x)
	}
	switch op := oneOf(g.Rand, "+", "+", "-", "-", "*", "*", "/", "/", "%", "unary", "unary", "round", "char_length", "as number"); op {
	case "unary":
		return sqlOf(oneOf(g.Rand, "minus", "minus", "plus", "abs", "floor", "ceil", "round"), sqlNumber, x)
	case "round":
		return sqlOf(op, sqlNumber, x, g.position())
	case "char_length":
		return sqlOf(op, sqlNumber, g.expression(sqlText, depth))
	case "as number":
		return sqlOf(op, sqlNumber, x)
	default:
		return sqlOf(op, sqlNumber, x, g.orNull(g.expression(sqlNumber, depth)))
	}
}

func (g *sqlGenerator) text(depth int) *sqlNode {
	s := g.expression(sqlText, depth)
	switch op := oneOf(g.Rand, "||", "||", "lower", "upper", "trim", "substring", "substring", "split_part", "as text"); op {
	case "||":
		return sqlOf(op, sqlText, s, g.orNull(g.expression(oneOf(g.Rand, sqlText, sqlText, sqlNumber), depth)))
	case "substring":
		return sqlOf(op, sqlText, []*sqlNode{s, g.position(), g.position()}[:2+g.IntN(2)]...)
	case "split_part":
		return sqlOf(op, sqlText, s, sqlString(oneOf(g.Rand, ",", ",", ".", " ", "a", ",b")), g.position())
	case "as text":
		return sqlOf(op, sqlText, g.expression(g.anyType(), depth))
	default:
		return sqlOf(op, sqlText, s)
	}
}

func (g *sqlGenerator) condition(depth int) *sqlNode {
	typ := g.anyType()
	x := g.expression(typ, depth)
	var n *sqlNode
	switch op := oneOf(g.Rand, "and", "and", "or", "or", "not", "=", "=", "=", "=", "is null", "in", "between", "like"); op {
	case "and", "or":
		return sqlOf(op, sqlBoolean, g.expression(sqlBoolean, depth), g.orNull(g.expression(sqlBoolean, depth)))
	case "not":
		return sqlOf(op, sqlBoolean, g.expression(sqlBoolean, depth))
	case "=":
		if x.typ == sqlAny && g.chance(20) {
			typ = g.anyType()
		}
		return sqlOf(oneOf(g.Rand, sqlComparisons...), sqlBoolean, x, g.orNull(g.expression(typ, depth)))
	case "is null":
		n = sqlOf(op, sqlBoolean, x)
	case "in":
		n = sqlOf(op, sqlBoolean, append([]*sqlNode{x}, g.list(typ, depth-1, 4)...)...)
		n.means = sqlOf("=", sqlBoolean, x, n.args[1])
		for _, item := range n.args[2:] {
			n.means = sqlOf("or", sqlBoolean, n.means, sqlOf("=", sqlBoolean, x, item))
		}
	case "between":
		n = sqlOf(op, sqlBoolean, x, g.orNull(g.expression(typ, depth)), g.expression(typ, depth))
		n.means = sqlOf("and", sqlBoolean, sqlOf(">=", sqlBoolean, x, n.args[1]), sqlOf("<=", sqlBoolean, x, n.args[2]))
	case "like":
		n = sqlOf(op, sqlBoolean, g.expression(sqlText, depth), sqlString(oneOf(g.Rand, samplePatterns...)))
		if g.chance(20) {
			n.args[1] = g.expression(sqlText, depth)
		} else if g.chance(25) {
			n.args = []*sqlNode{n.args[0], sqlString(oneOf(g.Rand, "a!%", "%!_%", "_!_c", "%!!", "a%")), sqlString("!")}
		}
	}
	if g.chance(40) {
		return sqlNegated(n)
	}
	return n
}

// choice returns an expression that gives one of its arguments.
func (g *sqlGenerator) choice(typ sqlType, depth int) *sqlNode {
	branches := g.list(typ, depth, 3)
	switch op := oneOf(g.Rand, "coalesce", "coalesce", "least", "greatest", "nullif", "case", "case", "case of"); op {
	case "nullif":
		a, b := branches[0], g.expression(typ, depth)
		n := sqlOf(op, a.typ, a, b)
		n.means = sqlOf("case", a.typ, sqlOf("=", sqlBoolean, a, b), sqlConstant("null"), a)
		return n
	case "case", "case of":
		subjectType := g.anyType()
		searched := sqlOf("case", sqlBranchType(branches...))
		simple := &sqlNode{op: "case of", typ: searched.typ, args: []*sqlNode{g.expression(subjectType, depth)}, means: searched}
		for i, branch := range branches {
			if isElse := i > 0 && i == len(branches)-1 && g.chance(70); !isElse {
				value, when := g.expression(subjectType, 0), g.expression(sqlBoolean, depth)
				if op == "case of" {
					when = sqlOf("=", sqlBoolean, simple.args[0], value)
				}
				searched.args, simple.args = append(searched.args, when), append(simple.args, value)
			}
			searched.args, simple.args = append(searched.args, branch), append(simple.args, branch)
		}
		if op == "case of" {
			return simple
		}
		return searched
	default:
		branches = append(branches, g.expression(typ, 0))
		return sqlOf(op, sqlBranchType(branches...), branches...)
	}
}

func (g *sqlGenerator) share() *sqlNode {
	return sqlConstant(oneOf(g.Rand, "0", "0.1", "0.25", "0.5", "0.7", "0.9", "0.99", "1"))
}

func (g *sqlGenerator) aggregate() *sqlNode {
	depth := oneOf(g.Rand, 0, 0, 1, 2, 3)
	ordered := func() *sqlNode { return g.expression(oneOf(g.Rand, sqlNumber, sqlNumber, sqlText), depth) }
	n := sqlOf(oneOf(g.Rand, sqlAggregates...), sqlNumber)
	switch n.op {
	case "count(*)":
	case "sum", "avg", "stddev":
		n.args = []*sqlNode{g.expression(sqlNumber, depth)}
	case "percentile", "approx_percentile":
		n.args = []*sqlNode{g.expression(sqlNumber, depth), g.share()}
	case "min", "max":
		n.args = []*sqlNode{ordered()}
	case "min_by", "max_by":
		n.args = []*sqlNode{g.expression(g.anyType(), depth), ordered()}
	case "top":
		x, by := sqlField(oneOf(g.Rand, "label", "misc", "paid")), sqlField(oneOf(g.Rand, "qty", "qty", "city"))
		if len(g.names) > 0 && g.chance(40) {
			x = oneOf(g.Rand, g.names...)
		}
		n.typ, n.args = sqlNested, []*sqlNode{sqlConstant(oneOf(g.Rand, "1", "2", "5")), x, by}
	default:
		n.args = []*sqlNode{g.expression(g.anyType(), depth)}
	}
	if slices.Contains(sqlChoosingAggregates, n.op) {
		n.typ = n.args[0].typ
	}
	if g.chance(35) {
		n.filter = g.expression(sqlBoolean, 2)
	}
	return n
}

// config returns a config, and leaves the generator with its entries of let and the aggregates that its select could use.
func (g *sqlGenerator) config() *modelConfig {
	c := &modelConfig{nulls: oneOf(g.Rand, nil, nil, nil, []string{}, []string{"", "NA"}, []string{"x", "-999", "7"})}
	for i := range g.IntN(4) {
		name := sqlName(fmt.Sprint("let", i), g.expression(g.anyType(), 2))
		if i == 0 && g.chance(30) {
			name = sqlName("price", sqlOf("*", sqlNumber, sqlField("price"), g.leaf(sqlNumber)))
		}
		g.names = append(g.names, name)
	}
	c.lets = g.names
	if g.chance(40) {
		c.where = g.expression(sqlBoolean, 3)
	}
	g.addAggregates(1 + g.IntN(5))
	g.chooseSelect(c, "out")
	return c
}

func (g *sqlGenerator) addAggregates(n int) {
	for range n {
		g.aggregates = append(g.aggregates, g.aggregate())
	}
}

// chooseSelect gives a config a select and perhaps a having. The names of the entries start with prefix.
func (g *sqlGenerator) chooseSelect(c *modelConfig, prefix string) {
	window := &sqlGenerator{Rand: g.Rand, aggregates: g.aggregates, inWindow: true}
	var selects []*sqlNode
	for _, i := range g.Perm(len(g.aggregates)) {
		if selects == nil || g.chance(75) {
			selects = append(selects, sqlName(fmt.Sprint(prefix, len(selects)), g.aggregates[i]))
		}
		if g.chance(35) {
			selects = append(selects, sqlName(fmt.Sprint(prefix, len(selects)), window.expression(g.anyType(), 1+g.IntN(3))))
		}
	}
	var having *sqlNode
	if g.chance(20) {
		window.names = selects
		having = window.condition(g.IntN(2))
	}
	c.setSelect(selects, having)
}
