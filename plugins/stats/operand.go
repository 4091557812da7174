package main

import (
	"errors"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/timecheck"
	"github.com/wasmark/wasmark/sdk/eventtime"
	"github.com/wasmark/wasmark/sdk/field"
)

// operand is what time, key, partition or watermark names: a column, or else an entry of let that is computed.
type operand struct {
	name     string
	id       expr.ID
	column   *column
	computed expr.Evaluator
	scope    *expr.Scope
	columns  *columns
	spelling []byte
}

// value returns the computed value, or an error if it is null.
func (o *operand) value() (*expr.Value, error) {
	v := o.computed.Eval()
	if o.scope.Err == nil && v.Kind == expr.Null {
		return nil, errors.New("let." + o.name + " is null, since a field or a row that it reads is missing or null: give it a value with coalesce")
	}
	return v, o.scope.Err
}

// text returns a string, or a number or a boolean as it is written.
func (o *operand) text() ([]byte, error) {
	if o.column != nil {
		if text, ok := o.column.Plain(); ok && !o.columns.nullsAreGiven {
			return text, nil
		}
		text, err := o.column.Text()
		if err != nil {
			return nil, o.columns.explainMissing(o.column, err)
		}
		if o.columns.nullsAreGiven {
			return text, o.columns.checkNotNull(o.column)
		}
		return text, nil
	}
	v, err := o.value()
	if err != nil {
		return nil, err
	}
	if v.Kind == expr.Text {
		return v.Text, nil
	}
	o.spelling = v.AppendText(o.spelling[:0])
	return o.spelling, nil
}

func (o *operand) isAbsent() bool {
	if o.column != nil {
		return o.columns.isAbsent(o.column)
	}
	return o.computed.Eval().Kind == expr.Null
}

// timeOperand is the time or the watermark.
type timeOperand struct {
	*operand
	parser    *eventtime.Parser
	needsYear bool
	checker   timecheck.Checker
	warnedIn  uint64
}

// read returns the time, and notes a warning if it was probably misread.
func (o *timeOperand) read(r *abi.Record) (t int64, err error) {
	if o.column != nil && o.columns.nullsAreGiven {
		if err := o.columns.checkNotNull(o.column); err != nil {
			return 0, err
		}
	}
	if o.column != nil && !o.needsYear {
		t, err = o.column.Time(o.parser)
	} else {
		t, err = o.parseText(r)
	}
	if err == nil && !timecheck.Doubtful(t, r.HasArrival) {
		return t, nil
	}
	if o.column != nil && o.column.Kind() == field.Missing {
		return 0, o.columns.explainMissing(o.column, err)
	}
	text, _ := o.text()
	if err != nil {
		return 0, withFix(err, o.checker.Fix(text))
	}
	if name, message := o.checker.Warning(text, t); name != "" && o.columns.isFirstIn(&o.warnedIn) {
		o.columns.warn(appendWarning(nil, name, message))
	}
	return t, nil
}

func (o *timeOperand) parseText(r *abi.Record) (int64, error) {
	text, err := o.text()
	if err != nil {
		return 0, err
	}
	if o.needsYear && !r.HasArrival {
		return 0, errors.New("time_format has no year, and the record has no arrival time to take it from")
	}
	t, err := o.parser.ParseNear(text, r.Arrival)
	if err == nil {
		return t, nil
	}
	shown := &expr.Value{Kind: expr.Text, Text: text}
	if o.column != nil {
		shown.SetJSON(o.column.Value)
	}
	return 0, errors.New(shown.Describe("let."+o.name) + ": " + err.Error())
}
