package main

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
	"github.com/wasmark/wasmark/sdk/field"
)

// whereMap is the map form of where, as an evaluator.
type whereMap []*filter

// filter is one entry of that map: a field and the values that it may have.
type filter struct {
	field    expr.Evaluator
	texts    []string
	booleans [][]byte // in any letter case, since spreadsheets write TRUE
	numbers  []number.Number
	orNull   bool
	nulls    []string // of the config
	spelling []byte
}

func (p *planner) setWhereMap(where *entry) error {
	members, err := where.members(maxFields, "{status: ok, region: [east, west]}")
	if err != nil {
		return err
	}
	var filters whereMap
	var phrases []string
	for _, e := range members {
		n, err := p.field(normalPath(e.Name()), absence{effect: "which where therefore drops"}, false)
		if err != nil {
			return e.fail(err.Error())
		}
		if looksComputed(e.Name()) {
			p.warn(e, "is taken as the name of one field: write the whole condition as one text, as in where: qty > 0")
		}
		f := &filter{}
		shown, err := p.readChoices(e, f)
		if err != nil {
			return err
		}
		f.field = p.asWritten(n, f.orNull)
		filters, phrases = append(filters, f), append(phrases, e.Name()+" is "+suggest.List(shown, "or"))
	}
	if len(filters) > 0 {
		p.where, p.condition = filters, suggest.List(phrases, "and")
	}
	return nil
}

// asWritten compiles a field so that it is never null for its text, because a filter can ask for "" or NA.
func (p *planner) asWritten(n *expr.Node, expectsMissing bool) expr.Evaluator {
	e := p.scope.Compile(n, expr.Need{})
	if c, ok := e.(*columnEvaluator); ok {
		p.noteUse(c.column, expr.Need{Type: expr.TextType}, 0)
		return &columnEvaluator{column: c.column, columns: c.columns, keepsNulls: true, expectsMissing: expectsMissing}
	}
	return e
}

func (p *planner) readChoices(e *entry, f *filter) (shown []string, err error) {
	choices := e.oneOrMore()
	if len(choices) == 0 {
		return nil, e.fail("is an empty list, which nothing matches: list the values to keep")
	}
	for _, choice := range choices {
		shown = append(shown, string(choice.JSON()))
		switch v := new(expr.Value).SetJSON(choice.Value); {
		case v.Kind == expr.Null:
			f.orNull, f.nulls = true, p.nulls
		case v.Kind == expr.Bool:
			f.booleans = append(f.booleans, bytes.Clone(choice.JSON()))
		case v.Kind == expr.Number:
			f.numbers = append(f.numbers, v.Number)
		case v.Kind == expr.Text:
			f.texts = append(f.texts, string(v.Text))
			p.warnOfCondition(e.Name(), choice, string(v.Text))
		case choice.Kind() == field.Number:
			return nil, choice.fail("is beyond the greatest number: put it in quotes to match it as text")
		default:
			return nil, choice.fail("is " + choice.Kind().String() + ": write the value to keep, or a list of them; " +
				"a nested field is a dotted path, and a comparison is one text, as in where: qty > 0")
		}
	}
	return shown, nil
}

// warnOfCondition cannot refuse what looks like the rest of a condition, because ">50K" is a real category in some data.
func (p *planner) warnOfCondition(name string, choice *entry, text string) {
	if n, err := expr.Parse(name); err != nil || n.Form != expr.Field {
		name = "`" + name + "`"
	}
	rest := strings.TrimSpace(text)
	if after, found := strings.CutPrefix(rest, "=="); found {
		rest = "=" + after
	}
	if operator := rest[:len(rest)-len(strings.TrimLeft(rest, "<>=!"))]; operator != "" && operator != "!" {
		value := strings.TrimSpace(rest[len(operator):])
		if _, isNumber := number.Parse([]byte(value)); !isNumber && !strings.HasPrefix(value, "'") {
			value = "'" + strings.ReplaceAll(value, "'", "''") + "'"
		}
		rest = operator + " " + value
	}
	condition := name + " " + rest
	hasOperator := strings.ContainsAny(text, "<=>") || strings.Contains(text, " ") && strings.ContainsAny(text, "*+/")
	if hasOperator && looksComputed(text) {
		p.warn(choice, "keeps only the very text "+strconv.Quote(text)+": write the whole condition as one text, as in where: qty > 0")
	} else if rest != "" && !strings.ContainsAny(rest[:1], "+-*/%|(") && looksComputed(condition) {
		p.warn(choice, "keeps only the very text "+strconv.Quote(text)+": to test a condition, write where: "+strconv.Quote(condition))
	}
}

// Eval goes through all the filters, so that each field that is missing gets its warning.
func (filters whereMap) Eval() *expr.Value {
	kept := true
	for _, f := range filters {
		kept = f.matches(f.field.Eval()) && kept
	}
	return expr.BoolValue(kept)
}

func (f *filter) matches(v *expr.Value) bool {
	if v.Kind == expr.Null {
		return f.orNull
	}
	text := v.Text
	if v.Kind != expr.Text {
		f.spelling = v.AppendText(f.spelling[:0])
		text = f.spelling
	}
	if v.Kind == expr.Other && (text[0] == '{' || text[0] == '[') {
		return false
	}
	if isOneOf(text, f.texts) || f.orNull && (isBlank(text) || isOneOf(text, f.nulls)) ||
		slices.ContainsFunc(f.booleans, func(wanted []byte) bool { return bytes.EqualFold(wanted, text) }) {
		return true
	}
	if len(f.numbers) == 0 {
		return false
	}
	n, reading := v.ReadNumber()
	equal := func(wanted number.Number) bool { return number.Compare(wanted, n) == 0 }
	return reading == expr.IsNumber && slices.ContainsFunc(f.numbers, equal)
}
