package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/sdk/field"
)

// definition is an entry of let.
type definition struct {
	*expr.Node
	path string // of the field, if the entry is no more than another name for one
}

func (p *planner) setLets() error {
	if p.given["let"] == nil {
		return nil
	}
	members, err := p.given["let"].members(maxEntries, "{notional: price * qty}")
	if err != nil {
		return err
	}
	for _, e := range members {
		if e.Name() == "" || e.Name()[0] == '$' || strings.ContainsAny(e.Name(), ".[`") {
			return e.fail("cannot be named so: choose a name without dots, brackets or backticks that does not start with $")
		}
		p.lets[e.Name()] = nil
	}
	for _, e := range members {
		written, err := e.expression("price * qty")
		if err != nil {
			return err
		}
		p.defining = e.Name()
		d := &definition{}
		d.Node, err = expr.Resolve(written, expr.Any, p.eventNames(e, "let is computed for each event, so move this to select"))
		if err != nil {
			return e.locate(err)
		}
		if written.Form == expr.Field {
			d.path, _, _ = p.lookUp(written.Name)
		}
		p.lets[e.Name()] = d
	}
	p.defining = ""
	return nil
}

// lookUp returns the field that a name stands for, or else the entry of let that computes it.
func (p *planner) lookUp(name string) (path string, computed *expr.Node, err error) {
	end := strings.IndexAny(name+".", ".[")
	first, rest := name[:end], name[end:]
	switch d, listed := p.lets[first]; {
	case !listed || d == nil && first == p.defining:
		return name, nil, nil
	case d == nil:
		return "", nil, errors.New("uses " + strconv.Quote(first) + ", which let defines further down: move that entry up")
	case d.path != "":
		return d.path + rest, nil, nil
	case rest != "":
		return "", nil, errors.New("looks inside " + strconv.Quote(first) + ", which let computes: name the field itself, or write the member " +
			"right after a lookup, as in lookup('sectors', symbol).name")
	default:
		return "", d.Node, nil
	}
}

// eventNames returns what names mean in an expression that is evaluated for each event. noAggregate says why it can have none.
func (p *planner) eventNames(e *entry, noAggregate string) expr.Names {
	return expr.Names{
		Aggregates: aggregateNames,
		Warn:       p.warner(e),
		Lookup:     p.lookup,
		Aggregate: func(n *expr.Node) (*expr.Node, error) {
			return nil, n.Fault(n.Text + " is an aggregate: " + noAggregate)
		},
		Field: func(n *expr.Node) (*expr.Node, error) {
			resolved, err := p.field(n.Name, absence{"so it is null in " + e.path, n.Hint}, false)
			if err != nil {
				return nil, n.Fault("this " + err.Error())
			}
			return resolved, nil
		},
	}
}

// field returns the node for a name. blankIsNull is the rule of aggregates.
func (p *planner) field(name string, ifMissing absence, blankIsNull bool) (*expr.Node, error) {
	path, computed, err := p.lookUp(name)
	if computed != nil || err != nil {
		return computed, err
	}
	c, err := p.column(path, p.settings)
	if err != nil {
		return nil, err
	}
	c.setAbsenceWarning(ifMissing)
	return expr.NewInput(name, expr.Any, c.id(), func(need expr.Need) expr.Evaluator {
		p.noteUse(c, need, 0)
		return &columnEvaluator{column: c, columns: &p.plan.columns, blankIsNull: blankIsNull}
	}), nil
}

// noteUse records a way in which the plan reads a column, for the list of fields that the host gets.
func (p *planner) noteUse(c *column, need expr.Need, uses abi.Use) {
	if need.Type == expr.NumberType || need.Ordered {
		uses |= abi.UseNumber
	} else if need.Type == expr.TextType {
		uses |= abi.UseText
	}
	c.uses |= uses
	c.read = true
	c.required = c.required || !need.Optional
	c.ofEvents = c.ofEvents || !p.readingPunctuation
}

// operand returns the field or the entry of let that the value of e names.
func (p *planner) operand(e *entry, need expr.Need, uses abi.Use) (*operand, error) {
	wanted := "the name of a field, such as shop or customer.id"
	if e.Kind() == field.Array {
		wanted += "; to use several, join them in let, as in day || ' ' || hour"
	}
	name, err := e.text(wanted)
	if err != nil {
		return nil, err
	}
	o := &operand{name: name, scope: &p.scope, columns: &p.plan.columns}
	path, computed, err := p.lookUp(normalPath(name))
	if computed != nil {
		o.id, o.computed = computed.ID, p.scope.Compile(computed, need)
		return o, nil
	}
	if err == nil {
		o.column, err = p.column(path, p.settings)
	}
	if err != nil {
		return nil, e.fail(err.Error())
	}
	if looksComputed(name) {
		p.warn(e, "is taken as the name of one field: to compute it, write let: {x: "+strconv.Quote(name)+"} and "+e.path+": x")
	} else if e.pointer == "/key" && strings.Contains(name, ", ") && !strings.Contains(name, "`") {
		p.warn(e, "is taken as the name of one field: for several, write key: ["+name+"]")
	}
	o.id = o.column.id()
	p.noteUse(o.column, need, uses)
	return o, nil
}

// normalPath drops the backticks that a path does not need, as the lexer does, so that each field has one name.
func normalPath(path string) string {
	if !strings.Contains(path, "`") {
		return path
	}
	if n, err := expr.Parse(path); err == nil && n.Form == expr.Field {
		return n.Name
	}
	return path
}

// looksComputed reports whether what has to be a field's name is probably meant as an expression. user-id and app.io/name are not.
func looksComputed(name string) bool {
	n, err := expr.Parse(name)
	if err != nil || n.Form != expr.Call {
		return false
	}
	anything := func(*expr.Node) (*expr.Node, error) { return expr.NewInput("", expr.Any, expr.ID{}, nil), nil }
	names := expr.Names{Field: anything, Aggregate: anything, Aggregates: aggregateNames, Warn: func(string) {}}
	_, err = expr.Resolve(n, expr.Any, names)
	divides := strings.Contains(name, "/") && !strings.Contains(name, ".")
	return err == nil && (divides || strings.ContainsAny(name, " +*%|<=>("))
}
