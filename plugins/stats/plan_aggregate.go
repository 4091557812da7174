package main

import (
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// maxTop bounds a ranking, which every open window holds and every add reads whole.
const maxTop = 1000

// signature says how an aggregate is written.
type signature struct {
	name      string
	function  aggregate.Function
	arguments int
	of        expr.Type // what it needs of x
	usage     string
}

var signatures = []signature{
	{"count", aggregate.Count, 1, expr.Any, "count(*), count(x) or count(distinct x)"},
	{"sum", aggregate.Sum, 1, expr.NumberType, "sum(x)"},
	{"avg", aggregate.Avg, 1, expr.NumberType, "avg(x)"},
	{"min", aggregate.Min, 1, expr.Any, "min(x), or least(a, b) for the lesser of two values"},
	{"max", aggregate.Max, 1, expr.Any, "max(x), or greatest(a, b) for the greater of two values"},
	{"stddev", aggregate.Stddev, 1, expr.NumberType, "stddev(x)"},
	{"first", aggregate.First, 1, expr.Any, "first(x)"},
	{"last", aggregate.Last, 1, expr.Any, "last(x)"},
	{"top", aggregate.Greatest, 3, expr.Any, "top(10, x, by)"},
	{"min_by", aggregate.Least, 2, expr.Any, "min_by(x, by)"},
	{"max_by", aggregate.Greatest, 2, expr.Any, "max_by(x, by)"},
	{"approx_count_distinct", aggregate.ApproxDistinct, 1, expr.Any, "approx_count_distinct(x)"},
	{"percentile", aggregate.Percentile, 2, expr.NumberType, "percentile(x, 0.99)"},
	{"approx_percentile", aggregate.ApproxPercentile, 2, expr.NumberType, "approx_percentile(x, 0.99)"},
}

var aggregateNames = func() (names []string) {
	for _, s := range signatures {
		names = append(names, s.name)
	}
	return names
}()

// plannedAggregate is an aggregate whose arguments are resolved. Those that it lacks are nil.
type plannedAggregate struct {
	aggregate.Aggregate
	of, by, filter *expr.Node
	// What it needs of its arguments. This is no part of its ID, so the use of a result as a number keeps the open windows.
	ofType, byType expr.Type
}

func (a *plannedAggregate) id() expr.ID {
	var parts [3]expr.ID
	for i, n := range []*expr.Node{a.of, a.by, a.filter} {
		if n != nil {
			parts[i] = n.ID
		}
	}
	return expr.NewID("aggregate "+strconv.Itoa(int(a.Function))+" "+strconv.Itoa(a.Keep), parts[:]...)
}

// givesValueOfEvent reports whether the result is the x of some event, and so may have any type.
func (a *plannedAggregate) givesValueOfEvent() bool {
	return a.Function.Is(aggregate.Min, aggregate.Max, aggregate.First, aggregate.Last, aggregate.Greatest, aggregate.Least)
}

// aggregateCall plans an aggregate in the expression of e. It stands alone if it is that whole expression.
func (p *planner) aggregateCall(e *entry, n *expr.Node, alone bool, s *selection) (_ *expr.Node, err error) {
	sig := signatures[slices.Index(aggregateNames, n.Name)]
	a := &plannedAggregate{Aggregate: aggregate.Aggregate{Function: sig.function, Keep: 1, Text: n.Text}, ofType: sig.of}
	args, isCount := n.Args, n.Name == "count"
	switch {
	case isCount && n.Star && !n.Distinct && n.Filter == nil:
		a.Function = aggregate.CountAll
	case isCount && n.Star && !n.Distinct:
		args = []*expr.Node{{Value: *expr.BoolValue(true)}}
	case n.Distinct && !isCount:
		return nil, n.Fault("only count takes distinct: write " + sig.usage)
	case n.Star || len(args) != sig.arguments:
		return nil, n.Fault(n.Text + " has the wrong arguments: write " + sig.usage)
	case n.Distinct:
		a.Function = aggregate.Distinct
	case n.Name == "top" && !alone:
		return nil, n.Fault("top gives an array, so it must be a whole entry of select: use max or max_by here")
	}

	names := p.eventNames(e, "it cannot stand inside another; to aggregate results, read them in a second pipeline")
	var o aggregate.Output
	switch n.Name {
	case "top":
		o.Members = topMembers(labelOf(args[1]), labelOf(args[2]))
		a.Keep, err = p.topCount(args[0], names)
		args = args[1:]
	case "percentile", "approx_percentile":
		o.Share, err = p.share(args[1], names)
		args = args[:1]
	}
	if err == nil {
		err = a.resolve(args, n.Filter, names)
	}
	if err != nil {
		return nil, err
	}
	if a.Function == aggregate.Count && !n.Star && a.of.Type == expr.BoolType {
		p.warn(e, "counts the events where "+args[0].Text+" is false too: write count(*) filter (where "+args[0].Text+")")
	} else if len(args) > 0 && args[0].Form == expr.Constant && a.of.Type == expr.TextType {
		p.warn(e, "aggregates the constant text "+args[0].Text+": write a field's name in backticks, not in quotes")
	}
	if len(p.planned) == maxEntries && !slices.Contains(p.aggregateIDs, a.id()) {
		return nil, n.Fault("the config has more than " + strconv.Itoa(maxEntries) + " different aggregates: remove some")
	}
	return p.addAggregate(a, o, s), nil
}

func (a *plannedAggregate) resolve(args []*expr.Node, filter *expr.Node, names expr.Names) (err error) {
	if len(args) > 0 {
		a.of, err = expr.Resolve(args[0], a.ofType, names)
	}
	if len(args) > 1 && err == nil {
		a.by, err = expr.Resolve(args[1], expr.Any, names)
	}
	if filter != nil && err == nil {
		a.filter, err = expr.Resolve(filter, expr.BoolType, names)
	}
	ranked := a.by
	if a.Function == aggregate.Min || a.Function == aggregate.Max {
		ranked = a.of
	}
	if err == nil && ranked != nil && ranked.Type == expr.BoolType {
		written := args[len(args)-1]
		return written.Fault(written.Text + " is a condition, which has no rank: write case when " + written.Text + " then 1 else 0 end")
	}
	return err
}

// constant returns the value of an argument, if it is a number that is the same for every event.
func (p *planner) constant(written *expr.Node, names expr.Names) (_ number.Number, ok bool) {
	n, err := expr.Resolve(written, expr.NumberType, names)
	if err != nil || n.HasInput {
		return number.Number{}, false
	}
	p.scope.Next()
	v := p.scope.Compile(n, expr.Need{Type: expr.NumberType}).Eval()
	return v.Number, v.Kind == expr.Number && p.scope.Err == nil
}

func (p *planner) topCount(written *expr.Node, names expr.Names) (int, error) {
	n, isConstant := p.constant(written, names)
	count, isWhole := n.Whole()
	if !isConstant || !isWhole || count < 1 || count > maxTop {
		return 0, written.Fault("top cannot keep " + written.Text + " events: write a number from 1 to " + strconv.Itoa(maxTop))
	}
	return count, nil
}

func (p *planner) share(written *expr.Node, names expr.Names) (number.Number, error) {
	n, isConstant := p.constant(written, names)
	if !isConstant || n.Sign() < 0 || number.Compare(n, number.Int(1)) > 0 {
		return n, written.Fault(written.Text + " is not a share: write a number from 0 to 1, such as 0.99 for the 99th percentile")
	}
	return n, nil
}

// labelOf returns the name that an argument of top has in the result.
func labelOf(n *expr.Node) string {
	if n.Form == expr.Field {
		return unquoted(n.Name)
	}
	return n.Text
}

func topMembers(of, by string) [2]string {
	if of == by {
		return [2]string{"", memberName(by)}
	}
	return [2]string{memberName(of), memberName(by)}
}

// addAggregate adds an aggregate to the plan, unless that has an equal one, and returns the node with which s reads it.
func (p *planner) addAggregate(a *plannedAggregate, o aggregate.Output, s *selection) *expr.Node {
	id := a.id()
	o.List, o.Index = &p.aggregates, slices.Index(p.aggregateIDs, id)
	if o.Index < 0 {
		o.Index = len(p.planned)
		p.planned, p.aggregateIDs = append(p.planned, a), append(p.aggregateIDs, id)
	}
	planned := p.planned[o.Index]
	s.indexes = append(s.indexes, o.Index)
	resultType := expr.NumberType
	if o.Members[1] != "" {
		resultType = expr.Any
	} else if a.givesValueOfEvent() {
		resultType = a.of.Type
	}
	return expr.NewInput(a.Text, resultType, id, func(need expr.Need) expr.Evaluator {
		// A word must reject its record now. Found when the window fires, it would reject the whole window.
		if need.Type == expr.NumberType && planned.givesValueOfEvent() {
			planned.ofType = expr.NumberType
		}
		return new(o)
	})
}

// compileAggregates comes after everything that reads them is compiled, since that settles which of them take only numbers.
func (p *planner) compileAggregates() {
	var all []aggregate.Aggregate
	for _, a := range p.planned {
		all = append(all, a.Aggregate)
		if a.Function == aggregate.CountAll {
			continue
		}
		in := aggregate.Input{Function: a.Function}
		in.Of = p.argument(a.of, expr.Need{Type: a.ofType, Ordered: a.Function == aggregate.Min || a.Function == aggregate.Max})
		if a.by != nil {
			in.By = p.argument(a.by, expr.Need{Type: a.byType, Ordered: true})
		}
		if a.filter != nil {
			in.Filter = p.scope.Compile(a.filter, expr.Need{Type: expr.BoolType})
		}
		p.inputs = append(p.inputs, input{in, p.shortInputOf(a, &in)})
	}
	p.aggregates = *aggregate.NewList(all)
}

func (p *planner) argument(n *expr.Node, need expr.Need) aggregate.Argument {
	isText := n.Type == expr.TextType && need.Type != expr.NumberType
	return aggregate.Argument{Evaluator: p.scope.Compile(n, need), Text: n.Text, IsText: isText}
}
