package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// rows turns the rows of a CSV file into JSON objects.
type rows struct {
	in      *lines
	note    func(string)
	header  []string
	columns []column
	row     cells
	object  []byte
	mark    Mark // the last decimal mark that a column showed beyond doubt

	wrongGuess error // stops the reading, because earlier rows were misread and cannot be taken back
}

func newRows(in *lines, opts Options) (*rows, error) {
	h, err := findHeader(in, &opts)
	if err != nil {
		return nil, err
	}
	t := &rows{in: in, note: opts.Note, header: h.cells, row: cells{separator: h.separator}}
	if len(h.cells) > 0 {
		t.columns, err = h.columns(&opts)
	}
	return t, err
}

func (t *rows) record(r *Record) error {
	for {
		first, err := t.in.peek(0)
		if err != nil {
			return err
		}
		if first.long {
			r.oversized(first.text)
			t.in.take(first)
			return nil
		}
		blank := isBlank(first.text) || len(bytes.Trim(first.text, separators+" ")) == 0
		end, err := t.split(first)
		if err != nil {
			return err
		}
		if blank || !t.row.quoted && len(t.row.text) == 0 || t.repeatsHeader() {
			t.in.pos += end
			continue
		}
		r.Fault = t.shapeFault()
		if r.Fault != "" {
			end = first.end // reject only this line, so that a stray quote does not swallow the rows below
		} else {
			r.Fault = t.convert()
		}
		if t.wrongGuess != nil {
			return fmt.Errorf("record %d: %w", r.Position+1, t.wrongGuess)
		}
		r.Payload = t.object
		switch {
		case r.Fault != "":
			r.Payload = bytes.TrimRight(t.in.buf[t.in.pos:t.in.pos+end], "\r\n")
		case len(t.object) > limit.RecordBytes:
			r.oversized(t.object)
		}
		t.in.pos += end
		return nil
	}
}

// split reads the row that starts with ln, and returns where it ends.
func (t *rows) split(ln line) (end int, err error) {
	t.row.reset()
	for count := 1; ; count++ {
		t.row.addLine(ln.text)
		end = ln.end
		if !t.row.quoted || t.row.broken || count == limit.RowLines || end > limit.RecordBytes {
			return end, nil
		}
		ln, err = t.in.peek(end)
		if errors.Is(err, io.EOF) || ln.long {
			return end, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// repeatsHeader reports whether the row is another copy of the header, as in files that were concatenated.
func (t *rows) repeatsHeader() bool {
	if len(t.row.ends) != len(t.header) || t.row.quoted {
		return false
	}
	for i, name := range t.header {
		if string(t.row.at(i)) != name {
			return false
		}
	}
	return true
}

func (t *rows) shapeFault() string {
	switch {
	case t.row.broken:
		return `a quoted cell is not closed, or text follows its closing quote; write a quote inside a cell as ""`
	case t.row.quoted:
		return fmt.Sprintf("a quoted cell is not closed within %d lines and %d MiB, the limits for a row", limit.RowLines,
			limit.RecordBytes>>20)
	case t.row.filled() > len(t.columns):
		return fmt.Sprintf("the row has more cells than the header's %d; a cell that holds %q, as a number may, needs quotes",
			len(t.columns), t.row.separator)
	case len(t.row.ends) < len(t.columns):
		return fmt.Sprintf("the row has fewer cells than the header's %d", len(t.columns))
	}
	return ""
}

func (t *rows) convert() (fault string) {
	object := t.object[:0]
	object = append(object, '{')
	for i := range t.columns {
		col, cell := &t.columns[i], t.row.at(i)
		if col.name == "" {
			continue
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = append(object, col.prefix...)
		if col.numeric {
			before := len(object)
			object, fault = t.appendDecimal(object, col, cell)
			if fault != "" {
				return fault
			} else if len(object) > before {
				continue
			}
		}
		switch {
		case isNumber(cell):
			object = append(object, cell...)
		case utf8.Valid(cell):
			object = appendString(object, cell)
		default:
			return fmt.Sprintf("column %q is not UTF-8; save the file as CSV UTF-8", col.name)
		}
	}
	object = append(object, '}')
	t.object = object
	return ""
}

// appendString writes UTF-8 text as a JSON string, without the allocations of encoding/json. The engine's version
// escapes line ends differently. Users see both spellings, so the two cannot be merged.
func appendString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(dst, text[start:i]...), i+1
		if c < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			dst = append(dst, '\\', c)
		}
	}
	return append(append(dst, text[start:]...), '"')
}
