package main

import (
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/sdk/field"
	"github.com/wasmark/wasmark/sdk/raw"
)

// tables is what the plan looks up.
type tables struct {
	lookups raw.Lookups
	uses    []tableUse
}

// tableUse is a table, and the field of the payload that is the key if every event looks that up.
type tableUse struct{ table, keyField string }

func (t *tables) listTables() (list []byte) {
	for _, use := range t.uses {
		list = (&abi.Lookup{Table: []byte(use.table), Key: []byte(use.keyField)}).Append(list)
	}
	return list
}

// lookup returns the node for a call of lookup, whose key has been resolved.
func (p *planner) lookup(n *expr.Node, table string, key *expr.Node) *expr.Node {
	use := tableUse{table: table}
	if i := slices.IndexFunc(p.inPayload, func(c *column) bool { return c.id() == key.ID }); i >= 0 && p.each == nil {
		use.keyField = p.inPayload[i].path
	}
	id := expr.NewID("lookup "+strconv.Quote(table)+" "+n.Member, key.ID)
	return expr.NewInput(n.Text, expr.Any, id, func(expr.Need) expr.Evaluator {
		if !slices.Contains(p.tables.uses, use) {
			p.tables.uses = append(p.tables.uses, use)
		}
		e := &lookupEvaluator{plan: p.plan, table: table, key: p.scope.Compile(key, expr.Need{Type: expr.TextType})}
		if n.Member != "" {
			e.member = e.row.Field(n.Member)
			e.absenceWarning = appendWarning(nil, "absence of "+table+"."+n.Member, "a row of table "+table+" has no member "+
				strconv.Quote(n.Member)+", so the lookup is null: check the name if every row should have it")
		}
		return e
	})
}

type lookupEvaluator struct {
	plan   *plan
	table  string
	key    expr.Evaluator
	row    field.Reader
	member *field.Value // nil for the whole row
	out    expr.Value

	absenceWarning []byte
	warnedIn       uint64
}

func (e *lookupEvaluator) Eval() *expr.Value {
	key := e.key.Eval()
	if key.Kind == expr.Null {
		return key
	}
	row := e.plan.tables.lookups.Find(e.table, key.Text)
	if row == nil {
		return expr.NullValue()
	}
	var err error
	value := e.member
	if value == nil {
		value, err = field.Parse(row)
	} else {
		err = e.row.Read(row)
	}
	if err != nil {
		return e.plan.scope.Fail("row " + strconv.Quote(string(key.Text)) + " of table " + e.table + " is not a JSON object")
	}
	if value.Kind() == field.Missing && e.plan.isFirstIn(&e.warnedIn) {
		e.plan.warn(e.absenceWarning)
	}
	if v := e.out.SetJSON(value); v.Kind != expr.Text || !isOneOf(v.Text, e.plan.nulls) {
		return v
	}
	return expr.NullValue()
}
