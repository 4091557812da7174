package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
)

// selection is an entry of select or of aggregates, or having.
type selection struct {
	name    string
	node    *expr.Node
	text    string // for the summary
	indexes []int  // of the aggregates that it reads
}

func (p *planner) setSelect() error {
	const example = "{n: count(*), total: sum(amount)}"
	e, read := p.given["select"], p.selectEntry
	switch short := p.given["aggregates"]; {
	case e != nil && short != nil:
		return short.fail("cannot stand beside select: move its entries there")
	case short != nil:
		e, read = short, p.aggregatesEntry
	case e == nil:
		return missingKey("select", "say what to compute, such as select: "+example)
	}
	members, err := e.members(maxEntries, example)
	if err != nil {
		return err
	}
	if len(members) == 0 {
		return e.fail("is empty: say what to compute, such as " + example)
	}
	for _, member := range members {
		s := &selection{name: member.Name()}
		if err := read(member, s); err != nil {
			return err
		}
		p.selected = append(p.selected, s)
	}
	return nil
}

func (p *planner) selectEntry(e *entry, s *selection) error {
	written, err := e.expression("count(*) or sum(amount)")
	if err != nil {
		return err
	}
	s.text = written.Text
	s.node, err = expr.Resolve(written, expr.Any, expr.Names{
		Aggregates: aggregateNames,
		Warn:       p.warner(e),
		Aggregate:  func(n *expr.Node) (*expr.Node, error) { return p.aggregateCall(e, n, n == written, s) },
		Field: func(n *expr.Node) (*expr.Node, error) {
			if constant := p.constantLet(n.Name); constant != nil {
				return constant, nil
			}
			return nil, n.Fault(n.Text + " is outside an aggregate, but a window has many events: " + p.bareFieldFix(n))
		},
	})
	return e.locate(err)
}

// constantLet returns the entry of let with a name, if it reads no field.
func (p *planner) constantLet(name string) *expr.Node {
	if d := p.lets[name]; d != nil && !d.HasInput {
		return d.Node
	}
	return nil
}

func (p *planner) bareFieldFix(n *expr.Node) string {
	switch earlier := p.selectionNamed(n.Name); {
	case strings.EqualFold(n.Name, "count"):
		return "write count(*)"
	case earlier != nil:
		return "an entry of select cannot use another, so write " + earlier.text + " in its place"
	case slices.ContainsFunc(p.key, func(o *operand) bool { return o.name == n.Name }):
		return "each result has its key already; to repeat it in the value, write first(" + n.Text + ")"
	}
	return "write sum(" + n.Text + ") or last(" + n.Text + "), for example"
}

func (p *planner) selectionNamed(name string) *selection {
	for _, s := range p.selected {
		if expr.QuoteName(s.name) == name {
			return s
		}
	}
	return nil
}

func (p *planner) setHaving() error {
	e := p.given["having"]
	if e == nil {
		return nil
	}
	written, err := e.expression("count(*) > 20")
	if err != nil {
		return err
	}
	having := &selection{name: "having"}
	having.node, err = p.havingCondition(e, written, having)
	if err != nil {
		return e.locate(err)
	}
	p.having = p.compileSelection(having, expr.Need{Type: expr.BoolType})
	return nil
}

// havingCondition resolves each test between and, or and not on its own, so that it is null as a whole if it reads an aggregate
// that was added while the window was open. Otherwise sum(x) is null would hold there.
func (p *planner) havingCondition(e *entry, written *expr.Node, having *selection) (_ *expr.Node, err error) {
	test := &selection{}
	names := expr.Names{
		Aggregates: aggregateNames,
		Warn:       p.warner(e),
		Aggregate:  func(n *expr.Node) (*expr.Node, error) { return p.aggregateCall(e, n, false, test) },
		Field:      func(n *expr.Node) (*expr.Node, error) { return p.nameInHaving(n, test) },
	}
	if written.Form == expr.Call && (written.Name == "and" || written.Name == "or" || written.Name == "not") {
		for i, operand := range written.Args {
			written.Args[i], err = p.havingCondition(e, operand, having)
			if err != nil {
				return nil, err
			}
		}
		return expr.Resolve(written, expr.BoolType, names)
	}
	test.node, err = expr.Resolve(written, expr.BoolType, names)
	having.indexes = append(having.indexes, test.indexes...)
	open := func(need expr.Need) expr.Evaluator { return p.compileSelection(test, need) }
	return expr.NewInput(written.Text, expr.BoolType, expr.ID{}, open), err
}

func (p *planner) nameInHaving(n *expr.Node, test *selection) (*expr.Node, error) {
	if s := p.selectionNamed(n.Name); s != nil {
		test.indexes = append(test.indexes, s.indexes...)
		return s.node, nil
	}
	if constant := p.constantLet(n.Name); constant != nil {
		return constant, nil
	}
	var names []string
	for _, s := range p.selected {
		names = append(names, s.name)
	}
	fix := "write an aggregate such as max(" + n.Text + "), or move the test to where"
	if near := suggest.Nearest(n.Name, names); near != "" {
		fix = "did you mean " + strconv.Quote(near) + "?"
	} else if strings.EqualFold(n.Name, "count") {
		fix = "write count(*)"
	}
	return nil, n.Fault(n.Text + " is outside an aggregate, and is not an entry of select: " + fix)
}

func (p *planner) compileSelection(s *selection, need expr.Need) *output {
	return &output{name: s.name, value: p.scope.Compile(s.node, need), aggregates: &p.aggregates, indexes: s.indexes}
}

func (p *planner) compileSelect() {
	onlyCells := p.having == nil && len(p.selected) == len(p.planned)
	for i, s := range p.selected {
		o := p.compileSelection(s, expr.Need{})
		separator := byte(',')
		if i == 0 {
			separator = '{'
		}
		o.member = append([]byte{separator}, memberName(s.name)...)
		p.outputs = append(p.outputs, o)
		onlyCells = onlyCells && s.node.Form == expr.Input && s.indexes[0] == i &&
			p.planned[i].Function.Is(aggregate.CountAll, aggregate.Count, aggregate.Sum, aggregate.Min, aggregate.Max)
	}
	if onlyCells {
		p.shortFinish = newShortFinish(p.outputs)
	}
}

// memberName returns a name as it starts a member of a JSON object.
func memberName(name string) string {
	return string(expr.AppendQuoted(nil, []byte(name))) + ":"
}
