package main

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strings"
)

// This file is the model's account of a config: which events a record gives, and what a list of events comes to.

var (
	sqlNumericAggregates  = []string{"sum", "avg", "stddev", "percentile", "approx_percentile"}
	sqlCountingAggregates = []string{"count(*)", "count", "count(distinct)", "approx_count_distinct"}
	sqlChoosingAggregates = []string{"min", "max", "first", "last", "min_by", "max_by"}
	sqlAggregates         = slices.Concat(sqlNumericAggregates, sqlCountingAggregates, sqlChoosingAggregates, []string{"top"})
)

func (n *sqlNode) isAggregate() bool { return slices.Contains(sqlAggregates, n.op) }

// inputs returns the x and the by of an aggregate, as far as it has them.
func (n *sqlNode) inputs() []*sqlNode {
	switch n.op {
	case "percentile", "approx_percentile":
		return n.args[:1]
	case "top":
		return n.args[1:]
	}
	return n.args
}

// identity is the same for two expressions that are written alike. It leaves out the q of a percentile.
func (n *sqlNode) identity() string {
	switch {
	case n == nil:
		return ""
	case n.means != nil:
		return n.means.identity()
	case n.op == "constant" && n.typ == sqlNumber:
		return n.value.number.String()
	}
	parts := []string{n.op, n.text, n.filter.identity()}
	for i, arg := range n.args {
		if i == 0 || !strings.HasSuffix(n.op, "percentile") {
			parts = append(parts, arg.identity())
		}
	}
	return "(" + strings.Join(parts, " ") + ")"
}

// modelUse is an aggregate of a config.
type modelUse struct {
	node     *sqlNode
	asNumber bool // some expression needs its result as a number
}

// findUses adds the aggregates of an expression to uses, by identity.
func (n *sqlNode) findUses(place sqlType, uses map[string]modelUse) map[string]modelUse {
	switch {
	case n == nil:
	case n.means != nil:
		n.means.findUses(place, uses)
	case n.isAggregate():
		id := n.identity()
		asNumber := place == sqlNumber && n.typ == sqlAny
		uses[id] = modelUse{n, asNumber || uses[id].asNumber}
	default:
		for i, arg := range n.args {
			arg.findUses(n.place(i, place), uses)
		}
	}
	return uses
}

type modelConfig struct {
	nulls         []string // nil for the default
	lets, selects []*sqlNode
	where, having *sqlNode
	uses          map[string]modelUse
}

// setSelect gives the config its select, as a list of names, and its having.
func (c *modelConfig) setSelect(selects []*sqlNode, having *sqlNode) {
	c.selects, c.having = selects, having
	c.uses = having.findUses(sqlBoolean, map[string]modelUse{})
	for _, entry := range selects {
		entry.findUses(sqlAny, c.uses)
	}
}

// modelRecord has the JSON of each field, by the field's name in SQL.
type modelRecord struct {
	second int
	fields map[string]string
}

// modelEvent has the inputs of each aggregate whose filter it meets, by identity.
type modelEvent struct {
	second int
	inputs map[string][]modelValue
}

// extract returns a record's event, or nil if where drops it. The scope says whether the record is rejected.
func (c *modelConfig) extract(record modelRecord) (*modelEvent, *modelScope) {
	e := &modelScope{read: func(field *sqlNode) modelValue {
		v := modelJSON(record.fields[field.text])
		if slices.Contains(c.nulls, v.text) || c.nulls == nil && v.text == "" {
			return modelValue{}
		}
		v.field = strings.Trim(field.text, "`")
		return v
	}}
	if !e.holds(c.where) {
		return nil, e
	}
	event := &modelEvent{record.second, map[string][]modelValue{}}
	for id, use := range c.uses {
		if !e.holds(use.node.filter) {
			continue
		}
		// An event is left out if the last input is null. If that is by, then x is not evaluated.
		row := make([]modelValue, len(use.node.inputs()))
		for i, input := range slices.Backward(use.node.inputs()) {
			row[i] = e.input(use, input, i == 1)
			if row[len(row)-1].isNull() {
				break
			}
		}
		event.inputs[id] = row
	}
	return event, e
}

// input reads the x or the by of an aggregate.
func (e *modelScope) input(use modelUse, n *sqlNode, isBy bool) modelValue {
	op := use.node.op
	if !isBy && (use.asNumber || slices.Contains(sqlNumericAggregates, op)) {
		return e.value(n, sqlNumber)
	}
	v := e.value(n, sqlAny)
	switch {
	case op == "count(distinct)" || op == "approx_count_distinct":
		if v.kind == sqlNumber {
			v = e.convert(v, sqlNumber)
		}
		return e.convert(v, sqlText)
	case n.typ != sqlAny || !isBy && op != "min" && op != "max":
		return v
	case v.kind == sqlBoolean || spelledWithComma.MatchString(v.text):
		return e.reject(v)
	case v.spellsNumber() || isBy && v.isMissingWord():
		return e.convert(v, sqlNumber)
	}
	return e.convert(v, sqlText)
}

// modelOrder puts numbers before texts.
func modelOrder(a, b modelValue) int {
	if a.kind == sqlNumber && b.kind == sqlNumber {
		return a.number.Cmp(b.number)
	}
	return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.text, b.text))
}

// modelRanked returns the i-th least value. If rounding could put another in its place, the slack covers that one too.
func modelRanked(values []modelValue, i int) modelValue {
	sorted := slices.SortedFunc(slices.Values(values), modelOrder)
	v := sorted[i]
	for j, other := range sorted {
		if j != i && v.kind == sqlNumber && other.kind == sqlNumber && sorted[i].near(other) {
			v = modelFloat(v.number, max(v.slack, 2*(sorted[i].floatSlack()+other.floatSlack())))
		}
	}
	return v
}

// aggregate computes an aggregate over events, which are in order of time and then of position.
func (e *modelScope) aggregate(n *sqlNode, events []*modelEvent) modelValue {
	id := n.identity()
	var rows [][]modelValue
	var values []modelValue
	for _, event := range events {
		row, met := event.inputs[id]
		if met && (len(row) == 0 || !row[len(row)-1].isNull()) {
			rows = append(rows, row)
			values = append(values, row[:min(1, len(row))]...)
		}
	}
	switch n.op {
	case "count(*)", "count":
		return modelInteger(len(rows))
	case "count(distinct)", "approx_count_distinct":
		different := map[string]bool{}
		for _, v := range values {
			different[v.text] = true
		}
		return modelInteger(len(different))
	}
	if len(rows) == 0 {
		return modelValue{}
	}
	switch n.op {
	case "sum":
		return modelSum(values)
	case "avg":
		return e.arithmetic("/", modelSum(values), modelInteger(len(values)))
	case "stddev":
		return e.deviation(values)
	case "first":
		return values[0]
	case "last":
		return values[len(values)-1]
	case "min", "max":
		return modelExtreme(values, n.op == "max", n.typ == sqlAny)
	case "min_by":
		return e.best(rows, 1, 1)[0][0]
	case "max_by":
		return e.best(rows, 1, -1)[0][0]
	case "top":
		return modelTop(n, e.best(rows, e.whole(n.args[0].value), -1))
	case "percentile":
		position := e.arithmetic("*", n.args[1].value, modelInteger(len(values)-1))
		below, above := modelNumber(floorRat(position.number)), modelNumber(ceilRat(position.number))
		low, high := modelRanked(values, e.whole(below)), modelRanked(values, e.whole(above))
		return e.arithmetic("+", low, e.arithmetic("*", e.arithmetic("-", high, low), e.arithmetic("-", position, below)))
	}
	rank := modelNumber(ceilRat(e.arithmetic("*", n.args[1].value, modelInteger(len(values))).number))
	v := modelRanked(values, max(e.whole(rank), 1)-1)
	return modelFloat(v.number, 1.005*v.slack+0.005*magnitudeOf(v.number))
}

func modelSum(values []modelValue) modelValue {
	total, slack := new(big.Rat), 0.0
	for _, v := range values {
		total.Add(total, v.number)
		slack += v.floatSlack()
	}
	if slices.ContainsFunc(values, func(v modelValue) bool { return v.float }) {
		return modelFloat(total, slack)
	}
	return modelNumber(total)
}

func (e *modelScope) deviation(values []modelValue) modelValue {
	if len(values) < 2 {
		return modelValue{}
	}
	count := int64(len(values))
	mean, squares, slack := new(big.Rat), new(big.Rat), 0.0
	for _, v := range values {
		mean.Add(mean, new(big.Rat).Quo(v.number, big.NewRat(count, 1)))
		slack += 4 * v.floatSlack()
	}
	// Values that lie more than 1e154 apart give null. Near that limit it depends on how many there are.
	spread := magnitudeOf(new(big.Rat).Sub(slices.MaxFunc(values, modelOrder).number, slices.MinFunc(values, modelOrder).number))
	if spread+slack > 1e152 {
		e.doubt(spread-slack < 1e155)
		return modelValue{}
	}
	for _, v := range values {
		distance := new(big.Rat).Sub(v.number, mean)
		squares.Add(squares, distance.Mul(distance, distance))
	}
	variance := new(big.Float).SetRat(squares.Quo(squares, big.NewRat(count-1, 1)))
	deviation, _ := variance.Sqrt(variance).Rat(nil)
	return modelFloat(deviation, slack)
}

func modelExtreme(values []modelValue, greatest, ofField bool) modelValue {
	extreme := func(values []modelValue) modelValue {
		switch {
		case len(values) == 0:
			return modelValue{}
		case greatest:
			return modelRanked(values, len(values)-1)
		}
		return modelRanked(values, 0)
	}
	without := extreme(slices.DeleteFunc(slices.Clone(values), modelValue.isMissingWord))
	if ofField && without.kind != sqlText {
		return without
	}
	return extreme(values)
}

// best returns the first n rows by their by, in rising order if direction is 1 and in falling order if it is -1.
func (e *modelScope) best(rows [][]modelValue, n, direction int) [][]modelValue {
	slices.SortStableFunc(rows, func(a, b []modelValue) int { return direction * modelOrder(a[1], b[1]) })
	n = min(n, len(rows))
	for i, row := range rows[:n] {
		for _, later := range rows[i+1:] {
			e.doubt(row[1].kind == sqlNumber && later[1].kind == sqlNumber && row[1].near(later[1]))
		}
	}
	return rows[:n]
}

func modelTop(n *sqlNode, rows [][]modelValue) modelValue {
	top := modelValue{kind: sqlNested}
	for _, row := range rows {
		top.objects = append(top.objects, map[string]modelValue{n.args[1].text: row[0], n.args[2].text: row[1]})
	}
	return top
}

// modelWindow is what a window gives.
type modelWindow struct {
	unsure, rejected, heldBack bool
	entries                    []modelEntry
}

type modelEntry struct {
	value  modelValue
	unsure bool
}

// usesAny reports whether an expression has one of some aggregates.
func (n *sqlNode) usesAny(identities []string) bool {
	uses := n.findUses(sqlAny, map[string]modelUse{})
	return slices.ContainsFunc(slices.Collect(maps.Keys(uses)), func(id string) bool { return slices.Contains(identities, id) })
}

// without returns a condition in which each test between and, or and not is null if it has one of some aggregates.
func (n *sqlNode) without(identities []string) *sqlNode {
	switch {
	case !n.usesAny(identities):
		return n
	case n.means != nil && n.op != "name":
		return n.means.without(identities)
	case n.op == "and" || n.op == "or" || n.op == "not":
		connective := sqlOf(n.op, sqlBoolean)
		for _, arg := range n.args {
			connective.args = append(connective.args, arg.without(identities))
		}
		return connective
	}
	return sqlConstant("null")
}

// finish computes a window from its events in the order of the input. It was open when the aggregates in added were added.
func (c *modelConfig) finish(events []*modelEvent, added []string) (w modelWindow) {
	events = slices.Clone(events)
	slices.SortStableFunc(events, func(a, b *modelEvent) int { return cmp.Compare(a.second, b.second) })
	newScope := func() *modelScope {
		e := &modelScope{}
		e.read = func(n *sqlNode) modelValue { return e.aggregate(n, events) }
		return e
	}
	having := newScope()
	if !having.holds(c.having.without(added)) || having.unsure || having.faults != nil {
		return modelWindow{unsure: having.unsure, rejected: having.faults != nil, heldBack: true}
	}
	for _, entry := range c.selects {
		e := newScope()
		var v modelValue
		if !entry.usesAny(added) {
			v = e.value(entry, sqlAny)
		}
		w.entries = append(w.entries, modelEntry{v, e.unsure})
		w.rejected = w.rejected || e.faults != nil && !e.unsure
	}
	return w
}

// matches reports whether a value of a result, decoded with json.Number, is v.
func (v modelValue) matches(got any) bool {
	switch {
	case v.objects != nil:
		list, _ := got.([]any)
		return slices.EqualFunc(v.objects, list, func(want map[string]modelValue, got any) bool {
			object, _ := got.(map[string]any)
			return maps.EqualFunc(want, object, modelValue.matches)
		})
	case v.kind == sqlNumber && v.text == "":
		number := modelJSON(asJSON(got))
		return number.kind == sqlNumber && magnitudeOf(new(big.Rat).Sub(v.number, number.number)) <= v.slack
	}
	written := modelJSON(asJSON(got))
	return written.kind == v.kind && written.text == v.text
}
