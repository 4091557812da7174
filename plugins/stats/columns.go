package main

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
	"github.com/wasmark/wasmark/sdk/field"
)

// column is a field that the config names, and its value in the current event.
type column struct {
	*field.Value
	path      string
	places    []*field.Value // under each: where to look for it, in the element first
	isInArray bool           // under each: it is the array's name and an index

	read     bool // the plan reads it; one that only an unused entry of let names is not
	uses     abi.Use
	required bool
	ofEvents bool // it serves more than the partition or the watermark

	absenceWarning []byte
	warnedIn       uint64 // the last record that had a warning about it
}

// columns reads each field once, however often the config names it.
type columns struct {
	inPayload []*column
	record    field.Reader
	each      *each  // nil if a record is one event
	current   []byte // the record or the element that the columns were read from
	envelope
	warnings

	nulls         []string
	nullsAreGiven bool // by the config, and so they also apply to a key, a partition and a time
}

// column returns the column for a path. Its error ends a sentence about the place that names the path.
func (cs *columns) column(path string, settings abi.Setting) (*column, error) {
	list := &cs.inPayload
	if isEnvelope(path) {
		list = &cs.inEnvelope
	} else if err := checkDollarName(path); err != nil {
		return nil, err
	}
	if path == arrivalField && settings&abi.SettingArrival == 0 {
		return nil, errors.New("uses $arrival, but these records have no arrival time: give replay --arrival FIELD")
	}
	if i := slices.IndexFunc(*list, func(c *column) bool { return c.path == path }); i >= 0 {
		return (*list)[i], nil
	}
	c := &column{path: path}
	switch {
	case isEnvelope(path):
		c.Value = cs.envelope.reader.Field(path)
	case cs.each != nil:
		c.places = cs.each.placesOf(path, &cs.record)
		c.isInArray = strings.HasPrefix(path, cs.each.path+"[")
		c.Value = c.places[0]
	default:
		c.Value = cs.record.Field(path)
	}
	*list = append(*list, c)
	return c, nil
}

// checkDollarName refuses only near misses, since other names with a dollar sign are real ones, as $oid and $timestamp are.
func checkDollarName(path string) error {
	if rest, found := strings.CutPrefix(path, "$."); found {
		return errors.New("has a JSONPath: did you mean " + strconv.Quote(rest) + "?")
	}
	word, name, _ := strings.Cut(path, ".")
	near := suggest.Nearest(word, []string{subjectField, arrivalField, "$header"})
	if near == "" || !strings.HasPrefix(path, "$") {
		return nil
	}
	if near == "$header" {
		near = expr.HeaderPrefix + cmp.Or(name, "NAME")
	}
	return errors.New("has the unknown field " + strconv.Quote(path) + ": did you mean " + strconv.Quote(near) + "?")
}

func (c *column) id() expr.ID { return expr.NewID("field " + c.path) }

// unquoted returns a path as the header of a CSV file would spell it.
func unquoted(path string) string {
	if count := strings.Count(path, "`"); count == 0 || count%2 != 0 {
		return path
	}
	return strings.NewReplacer("``", "`", "`", "").Replace(path)
}

// listFields returns the fields of the payload that the plan reads, as a list of abi.Field.
func (cs *columns) listFields() (list []byte) {
	add := func(path string, uses abi.Use, required bool) {
		if !required {
			uses |= abi.UseOptional
		}
		list = (&abi.Field{Uses: uses, Name: []byte(unquoted(path))}).Append(list)
	}
	inArray := cs.each != nil && cs.each.array != nil
	if cs.each != nil {
		add(cs.each.path, 0, inArray)
	}
	for _, c := range cs.inPayload {
		if c.read {
			add(c.path, c.uses, c.required && !inArray)
		}
	}
	return list
}

// isAbsent reports whether a time or a watermark is not given.
func (cs *columns) isAbsent(c *column) bool {
	if c.Kind() == field.Missing || c.Kind() == field.Null {
		return true
	}
	if c.Kind() != field.String && c.Kind() != field.Number {
		return false
	}
	text, _ := c.Text()
	return isBlank(text) || isOneOf(text, cs.nulls)
}

// checkNotNull returns an error for a key, a partition or a time that is one of the texts in nulls.
func (cs *columns) checkNotNull(c *column) error {
	if kind := c.Kind(); kind != field.String && kind != field.Number {
		return nil
	}
	if text, _ := c.Text(); !isOneOf(text, cs.nulls) {
		return nil
	}
	return errors.New(new(expr.Value).SetJSON(c.Value).Describe("") + ", which nulls says is null: give it a value in let, with coalesce")
}

// isBlank reports whether aggregates takes a text as null whatever nulls says.
func isBlank(text []byte) bool {
	if len(text) > 0 && text[0] > ' ' && text[0] != 'N' {
		return false
	}
	text = bytes.TrimSpace(text)
	return len(text) == 0 || string(text) == "NA"
}

func isOneOf(text []byte, choices []string) bool {
	for _, choice := range choices {
		if choice == string(text) {
			return true
		}
	}
	return false
}

// columnEvaluator gives the value of a column to an expression.
type columnEvaluator struct {
	column         *column
	columns        *columns
	blankIsNull    bool
	keepsNulls     bool // the texts of nulls are values like any other
	expectsMissing bool // the config asks for records without the field, so they need no warning
	out            expr.Value
}

func (e *columnEvaluator) Eval() *expr.Value {
	c := e.column
	if c.Kind() == field.Missing {
		if !e.expectsMissing {
			e.columns.warnOfMissing(c)
		}
		return expr.NullValue()
	}
	v := e.out.SetJSON(c.Value)
	switch {
	case e.keepsNulls:
	case v.Kind == expr.Text:
		if isOneOf(v.Text, e.columns.nulls) || e.blankIsNull && isBlank(v.Text) {
			return expr.NullValue()
		}
	case e.columns.nullsAreGiven && isOneOf(c.JSON(), e.columns.nulls):
		return expr.NullValue()
	}
	return v
}
