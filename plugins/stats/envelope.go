package main

import (
	"bytes"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/sdk/field"
)

const (
	subjectField = "$subject"
	arrivalField = "$arrival"
	sourceField  = "$source"
)

// envelope holds the fields that are not in the payload. They go through a JSON object of their own, so that they behave like any other.
type envelope struct {
	inEnvelope []*column
	reader     field.Reader
	json       []byte
}

func isEnvelope(path string) bool {
	return path == subjectField || path == arrivalField || path == sourceField ||
		strings.HasPrefix(path, expr.HeaderPrefix) && path != expr.HeaderPrefix
}

func (e *envelope) readEnvelope(r *abi.Record) error {
	var found []abi.Header
	for frame, rest, ok := abi.Next(r.Headers); ok; frame, rest, ok = abi.Next(rest) {
		var h abi.Header
		if h.Decode(frame) && e.wantsHeader(h.Name) {
			found = append(found, h)
		}
	}
	doc := e.json[:0]
	doc = append(doc, '{')
	// They are written back to front, since a reader keeps the last of a name and NATS the first.
	for _, h := range slices.Backward(found) {
		doc = append(expr.AppendQuoted(doc, append([]byte(expr.HeaderPrefix), h.Name...)), ':')
		doc = append(expr.AppendQuoted(doc, h.Value), ',')
	}
	for _, c := range e.inEnvelope {
		switch {
		case c.path == subjectField && len(r.Subject) > 0:
			doc = append(expr.AppendQuoted(append(doc, `"`+subjectField+`":`...), r.Subject), ',')
		case c.path == sourceField && len(r.Source) > 0:
			doc = append(expr.AppendQuoted(append(doc, `"`+sourceField+`":`...), r.Source), ',')
		case c.path == arrivalField && r.HasArrival:
			milliseconds := number.Decimal(r.Arrival, 6)
			doc = append(milliseconds.AppendJSON(append(doc, `"`+arrivalField+`":`...)), ',')
		}
	}
	e.json = append(bytes.TrimSuffix(doc, []byte(",")), '}')
	return e.reader.Read(e.json)
}

// wantsHeader ignores letter case, so that a rejection can point out a near miss.
func (e *envelope) wantsHeader(name []byte) bool {
	for _, c := range e.inEnvelope {
		if wanted, ok := strings.CutPrefix(c.path, expr.HeaderPrefix); ok && strings.EqualFold(wanted, string(name)) {
			return true
		}
	}
	return false
}
