package main

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/field"
)

const (
	subjectField = "$subject"
	headerPrefix = "$header."
)

// column is a field that the config names, and its value in the current record.
type column struct {
	*field.Value
	path string
	used bool // for more than the partition or the watermark

	leftOut []byte // the warning for a record without it, if it is aggregated
}

// columns reads each field once, however often the config names it. The
// subject and headers go through a JSON object of their own, the envelope, so
// that they behave like any other field.
type columns struct {
	inPayload, inEnvelope []*column
	payload, envelope     field.Reader
	envelopeJSON          []byte
}

// named returns the column whose path is the value of e.
func (cs *columns) named(e *entry) (*column, error) {
	path, err := e.text("the name of a field, such as shop or customer.id")
	if err != nil {
		return nil, err
	}
	return cs.column(path, e)
}

// column returns the column for a path that e mentions.
func (cs *columns) column(path string, e *entry) (*column, error) {
	list, reader := &cs.inPayload, &cs.payload
	switch {
	case path == subjectField, strings.HasPrefix(path, headerPrefix) && path != headerPrefix:
		list, reader = &cs.inEnvelope, &cs.envelope
	case path == arrivalField:
		return nil, e.fail("cannot use $arrival, which only time can: name a field")
	case strings.HasPrefix(path, "$."):
		return nil, e.fail("has a JSONPath: did you mean " + strconv.Quote(path[2:]) + "?")
	case strings.HasPrefix(path, "$"):
		// Other names with a dollar sign are real ones, as in $oid and $timestamp.
		word, name, _ := strings.Cut(path, ".")
		if near := nearest(word, []string{subjectField, arrivalField, "$header"}); near != "" {
			if near == "$header" {
				near = headerPrefix + cmp.Or(name, "NAME")
			}
			return nil, e.fail("has the unknown field " + strconv.Quote(path) + ": did you mean " + strconv.Quote(near) + "?")
		}
	}
	i := slices.IndexFunc(*list, func(c *column) bool { return c.path == path })
	if i < 0 {
		i, *list = len(*list), append(*list, &column{Value: reader.Field(path), path: path})
	}
	c := (*list)[i]
	c.used = c.used || e.pointer != "/partition" && e.pointer != "/watermark"
	return c, nil
}

func (cs *columns) readEnvelope(r *abi.Record) error {
	// Written back to front, since a reader keeps the last of a name and NATS the first.
	var found []abi.Header
	for frame, rest, ok := abi.Next(r.Headers); ok; frame, rest, ok = abi.Next(rest) {
		var h abi.Header
		if h.Decode(frame) && cs.wantsHeader(h.Name) {
			found = append(found, h)
		}
	}
	doc := cs.envelopeJSON[:0]
	doc = append(doc, '{')
	for _, h := range slices.Backward(found) {
		doc = append(appendEscaped(append(doc, `"`+headerPrefix...), h.Name), `":"`...)
		doc = append(appendEscaped(doc, h.Value), `",`...)
	}
	if len(r.Subject) > 0 {
		doc = append(appendEscaped(append(doc, `"`+subjectField+`":"`...), r.Subject), '"')
	}
	cs.envelopeJSON = append(bytes.TrimSuffix(doc, []byte(",")), '}')
	return cs.envelope.Read(cs.envelopeJSON)
}

// wantsHeader ignores case, so that a rejection can point out a near miss.
func (cs *columns) wantsHeader(name []byte) bool {
	for _, c := range cs.inEnvelope {
		if wanted, ok := strings.CutPrefix(c.path, headerPrefix); ok && strings.EqualFold(wanted, string(name)) {
			return true
		}
	}
	return false
}

// absent reports whether the value is one that aggregates leave out.
func (c *column) absent() bool {
	if c.Kind() != field.String {
		return c.Kind() == field.Missing || c.Kind() == field.Null
	}
	text, _ := c.Text()
	if len(text) > 0 && text[0] > ' ' && text[0] != 'N' {
		return false
	}
	text = bytes.TrimSpace(text)
	return len(text) == 0 || string(text) == "NA"
}

// appendEscaped appends the inside of a JSON string.
func appendEscaped(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// memberName returns name as it starts a member of a JSON object.
func memberName(name string) string {
	return `"` + string(appendEscaped(nil, []byte(name))) + `":`
}
