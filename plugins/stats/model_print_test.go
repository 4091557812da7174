package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
)

// This file writes the model's expressions, configs and records in the form in which the plugin gets them.

// sqlPrecedence lists the operators, from those that bind most loosely.
var sqlPrecedence = [][]string{
	{"or"},
	{"and"},
	{"not"},
	{"is null", "is not null"},
	append([]string{"in", "not in", "between", "not between", "like", "not like"}, sqlComparisons...),
	{"||"},
	{"+", "-"},
	{"*", "/", "%"},
	{"minus", "plus"},
}

func (n *sqlNode) precedence() int {
	if level := slices.IndexFunc(sqlPrecedence, func(ops []string) bool { return slices.Contains(ops, n.op) }); level >= 0 {
		return level
	}
	return len(sqlPrecedence)
}

// sqlPrinter writes SQL with random letter case and spacing, and with only the parentheses that precedence requires.
type sqlPrinter struct {
	random *rand.Rand
	sql    string
}

func (n *sqlNode) sql(random *rand.Rand) string {
	p := &sqlPrinter{random: random}
	p.node(n, 0)
	return p.sql
}

func (p *sqlPrinter) token(token string) {
	if p.sql != "" {
		const signs = "()+-*/%<>=!|,"
		last := p.sql[len(p.sql)-1:]
		inHeader := strings.Contains(p.sql[strings.LastIndexAny(p.sql, " \t\n")+1:], "$header")
		mayTouch := strings.Contains(signs, last) || strings.Contains(signs, token[:1])
		if !mayTouch || token[0] == '-' && (last == "-" || inHeader) || p.random.IntN(3) > 0 {
			p.sql += oneOf(p.random, " ", " ", " ", " ", " ", " ", " ", " ", " ", "  ", "\t", "\n")
		}
	}
	p.sql += token
}

func (p *sqlPrinter) keywords(words string) {
	for word := range strings.FieldsSeq(words) {
		p.token(oneOf(p.random, word, word, strings.ToUpper(word), strings.ToUpper(word[:1])+word[1:]))
	}
}

// each writes the nodes, each after its keywords. The last keywords stand before any further node too.
func (p *sqlPrinter) each(nodes []*sqlNode, level int, keywords ...string) {
	for i, n := range nodes {
		p.keywords(keywords[min(i, len(keywords)-1)])
		p.node(n, level)
	}
}

// node writes n, in parentheses if it binds more loosely than the least level of its place.
func (p *sqlPrinter) node(n *sqlNode, least int) {
	level := n.precedence()
	if level < least {
		p.token("(")
		defer p.token(")")
	}
	switch n.op {
	case "constant", "field", "name":
		if n.op == "constant" && n.typ != sqlText {
			p.keywords(n.text)
		} else {
			p.token(n.text)
		}
	case "or", "and", "||", "+", "-", "*", "/", "%":
		p.node(n.args[0], level)
		p.each(n.args[1:], level+1, n.op)
	case "not", "minus", "plus":
		p.each(n.args, level, map[string]string{"not": "not", "minus": "-", "plus": "+"}[n.op])
	case "is null", "is not null":
		p.node(n.args[0], level)
		p.keywords(n.op)
	case "=", "<", "<=", ">", ">=", "like", "not like":
		p.each(n.args, level+1, "", n.op, "escape")
	case "<>":
		p.each(n.args, level+1, "", oneOf(p.random, "<>", "!="))
	case "between", "not between":
		p.each(n.args, level+1, "", n.op, "and")
	case "in", "not in":
		p.node(n.args[0], level+1)
		p.each(n.args[1:], 0, n.op+" (", ",")
		p.token(")")
	case "case", "case of":
		p.cases(n)
	default:
		p.call(n)
	}
}

func (p *sqlPrinter) cases(n *sqlNode) {
	p.keywords("case")
	rest := n.args
	if n.op == "case of" {
		p.node(rest[0], 0)
		rest = rest[1:]
	}
	for ; len(rest) > 1; rest = rest[2:] {
		p.each(rest[:2], 0, "when", "then")
	}
	p.each(rest, 0, "else")
	p.keywords("end")
}

func (p *sqlPrinter) call(n *sqlNode) {
	switch {
	case n.op == "count(*)":
		p.keywords("count ( *")
	case n.op == "count(distinct)":
		p.each(n.args, 0, "count ( distinct")
	case strings.HasPrefix(n.op, "as "):
		p.each(n.args, 0, "cast (")
		p.keywords(n.op)
	case n.op == "substring" && p.random.IntN(2) == 0:
		p.each(n.args, 0, "substring (", "from", "for")
	default:
		p.each(n.args, 0, n.op+" (", ",")
	}
	p.token(")")
	if n.filter != nil {
		p.each([]*sqlNode{n.filter}, 0, "filter ( where")
		p.token(")")
	}
}

func asJSON(v any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return strings.TrimSpace(b.String())
}

// json writes the config. Each of more is a further member of it.
func (c *modelConfig) json(random *rand.Rand, more ...string) string {
	named := func(names []*sqlNode) string {
		var members []string
		for _, name := range names {
			members = append(members, fmt.Sprintf("\n    %q: %s", name.text, asJSON(name.means.sql(random))))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	members := append([]string{`"time": "ts"`}, more...)
	if c.nulls != nil {
		members = append(members, `"nulls": `+strings.Replace(asJSON(c.nulls), `"-999"`, "-999", 1))
	}
	if c.lets != nil {
		members = append(members, `"let": `+named(c.lets))
	}
	if c.where != nil {
		members = append(members, `"where": `+asJSON(c.where.sql(random)))
	}
	members = append(members, `"select": `+named(c.selects))
	if c.having != nil {
		members = append(members, `"having": `+asJSON(c.having.sql(random)))
	}
	return "{" + strings.Join(members, ",\n  ") + "}"
}

// members returns the members of the record's payload.
func (r modelRecord) members() []string {
	members := []string{fmt.Sprintf(`"ts":"2026-03-01T12:00:%02dZ"`, r.second)}
	for _, name := range slices.Sorted(maps.Keys(r.fields)) {
		switch value := r.fields[name]; {
		case name[0] == '$':
		case name == "box.size":
			members = append(members, `"box":{"qty":"other","size":`+value+`}`)
		case name == "legs[1]":
			members = append(members, `"legs":["other", `+value+`]`)
		default:
			members = append(members, `"`+strings.Trim(name, "`")+`":`+value)
		}
	}
	return members
}

// message returns a message with the record's subject and header.
func (r modelRecord) message(payload string) abi.Record {
	message := abi.Record{Subject: []byte(modelJSON(r.fields["$subject"]).text), Payload: []byte(payload)}
	if unit := modelJSON(r.fields["$header.x-unit"]); !unit.isNull() {
		message.Headers = (&abi.Header{Name: []byte("x-unit"), Value: []byte(unit.text)}).Append(nil)
	}
	return message
}

func (r modelRecord) payload() string { return "{" + strings.Join(r.members(), ",") + "}" }

func (r modelRecord) String() string {
	return fmt.Sprintf("%s  subject %s  x-unit %s", r.payload(), r.fields["$subject"], r.fields["$header.x-unit"])
}
