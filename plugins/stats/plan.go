package main

import (
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/sdk/field"
)

const (
	// maxEntries bounds let, select and the aggregates, and so the size of every event and accumulator.
	maxEntries = 256
	// maxFields bounds the lists that each record is compared with: key, nulls and the map form of where.
	maxFields = 64
)

// plan is what a config computes. Both select and aggregates compile to it.
type plan struct {
	columns
	scope  expr.Scope
	tables tables

	// For each event:
	where  expr.Evaluator // nil if there is none
	key    []*operand
	inputs []input

	aggregates aggregate.List

	// For each window:
	having      *output // nil if there is none
	outputs     []*output
	shortFinish *shortFinish // nil unless the outputs are the aggregates themselves

	keyID        expr.ID
	aggregateIDs []expr.ID
}

// input is what one aggregate takes from each event.
type input struct {
	aggregate.Input
	short shortInput
}

// planner makes a plan. Unlike the plan, it is dropped after configure.
type planner struct {
	*plan
	given    map[string]*entry
	settings abi.Setting
	warnings []byte // a list of abi.Warning

	lets      map[string]*definition // an entry is nil until it is defined
	defining  string                 // the entry of let that is being read
	planned   []*plannedAggregate
	selected  []*selection
	condition string // where, in words

	readingPunctuation bool // the partition or the watermark is being compiled
}

func newPlanner(into *plan, config []byte, settings abi.Setting) (*planner, error) {
	given, err := readConfig(config)
	return &planner{plan: into, given: given, settings: settings, lets: map[string]*definition{}}, err
}

// setNames reads the keys that say what a name means.
func (p *planner) setNames() error { return inTurn(p.setEach, p.setNulls, p.setLets) }

// setComputation reads the keys that say what is computed.
func (p *planner) setComputation() error {
	if err := inTurn(p.setKey, p.setWhere, p.setSelect, p.setHaving); err != nil {
		return err
	}
	p.compileSelect()
	p.compileAggregates()
	p.scope.DropNodes()
	return nil
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) warn(e *entry, problem string) {
	p.warnings = (&abi.Warning{Message: []byte(e.path + " " + problem), Pointer: []byte(e.pointer)}).Append(p.warnings)
}

func (p *planner) warner(e *entry) func(string) {
	return func(problem string) { p.warn(e, problem) }
}

func (p *planner) setEach() error {
	e := p.given["each"]
	if e == nil {
		return nil
	}
	path, err := e.text("the name of an array, such as readings, or . for the whole payload")
	if err != nil {
		return err
	}
	path = normalPath(path)
	if isEnvelope(path) || strings.HasPrefix(path, "$.") || strings.HasSuffix(path, "[]") {
		return e.fail("is " + strconv.Quote(path) + ": write the name of an array in the payload, such as readings, or . for the whole payload")
	}
	p.each = &each{path: path}
	if path != wholePayload {
		p.each.array = &column{Value: p.record.Field(path), path: path}
		p.each.array.setAbsenceWarning(absence{effect: "which therefore gives no event"})
	}
	return nil
}

func (p *planner) setNulls() error {
	e := p.given["nulls"]
	if e == nil {
		p.nulls = []string{""}
		return nil
	}
	p.nullsAreGiven = true
	list := e.oneOrMore()
	if len(list) > maxFields {
		return e.fail("lists more than " + strconv.Itoa(maxFields) + " texts: remove some")
	}
	for _, item := range list {
		text, err := item.Text()
		if err != nil {
			return item.fail("is " + item.Kind().String() + `: list the texts that mean null, in quotes if need be, as in ["", NA, "null"]`)
		}
		p.nulls = append(p.nulls, string(text))
	}
	return nil
}

func (p *planner) setKey() error {
	var fields []*entry
	if e := p.given["key"]; e != nil {
		fields = e.oneOrMore()
	}
	if len(fields) > maxFields {
		return p.given["key"].fail("lists more than " + strconv.Itoa(maxFields) + " fields: remove some")
	}
	var ids []expr.ID
	for _, e := range fields {
		o, err := p.operand(e, expr.Need{Type: expr.TextType}, abi.UseKey)
		if err != nil {
			return err
		}
		p.key, ids = append(p.key, o), append(ids, o.id)
	}
	p.keyID = expr.NewID("key", ids...)
	return nil
}

func (p *planner) setWhere() error {
	e := p.given["where"]
	if e == nil {
		return nil
	}
	if e.Kind() == field.Object {
		return p.setWhereMap(e)
	}
	written, err := e.expression("qty > 0 and venue <> 'TEST'")
	if err != nil {
		return err
	}
	n, err := expr.Resolve(written, expr.BoolType, p.eventNames(e, "where tests each event, so move this condition to having"))
	if err != nil {
		return e.locate(err)
	}
	p.where, p.condition = p.scope.Compile(n, expr.Need{Type: expr.BoolType}), written.Text
	return nil
}
