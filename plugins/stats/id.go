package main

import (
	"strconv"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
)

// setID reads the fields that tell an event from its duplicates.
func (s *stats) setID(p *planner) error {
	e, needed := p.given["id"], p.settings&abi.SettingDedupe != 0
	switch {
	case e == nil && needed:
		return missingKey("id", "the pipeline has dedupe, so name the field or the fields that a duplicate repeats (id: order_id)")
	case e == nil:
		return nil
	case !needed:
		p.warn(e, "has no effect until the pipeline has dedupe, as in dedupe: {within: 0s}")
		return nil
	}
	fields := e.oneOrMore()
	if len(fields) == 0 || len(fields) > maxFields {
		return e.fail("must list from 1 to " + strconv.Itoa(maxFields) + " fields")
	}
	for _, item := range fields {
		o, err := p.operand(item, expr.Need{Type: expr.TextType}, 0)
		if err != nil {
			return err
		}
		if o.column != nil {
			o.column.setAbsenceWarning(absence{effect: "so it is null in the id"})
		}
		s.id = append(s.id, o)
	}
	return nil
}

// appendID appends the id of the current event as a field, unless all its parts are null. Parts are joined as in a key.
func (s *stats) appendID(dst []byte) ([]byte, error) {
	out, mark := abi.Begin(dst)
	given := false
	for i, part := range s.id {
		if i > 0 {
			out = append(out, '|')
		}
		if part.isAbsent() {
			s.warnIfMissing(part.column)
			continue
		}
		text, err := part.text()
		if err != nil {
			return nil, err
		}
		given = true
		if len(s.id) == 1 {
			out = append(out, text...)
		} else {
			out = appendEscaped(out, text)
		}
	}
	if !given {
		return dst, nil
	}
	return abi.End(out, mark), nil
}
