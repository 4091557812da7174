package records

import (
	"bytes"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// rows turns the rows of a CSV file into JSON objects.
type rows struct {
	in      *lines
	opts    Options
	header  header
	columns []column
	names   headerNames
	row     cells
	object  []byte
	mark    Mark // the last decimal mark that a column showed beyond doubt
	doubts  doubts

	wrongGuess error // stops the reading, because earlier rows were misread and cannot be taken back
}

func newRows(in *lines, opts Options) (*rows, error) {
	h, err := findHeader(in, &opts)
	if err != nil {
		return nil, err
	}
	t := &rows{in: in, opts: opts, names: newHeaderNames(&opts.Fields)}
	if len(h.cells) > 0 {
		err = t.useHeader(h)
	}
	return t, err
}

// useHeader reads the rows from here on with h. While the separator stays the same, so does the way in which each
// column spells its numbers.
func (t *rows) useHeader(h header) error {
	columns, err := h.columns(&t.opts)
	if err != nil {
		return err
	}
	if h.separator == t.header.separator {
		spellings := map[string]spelling{}
		for _, col := range t.columns {
			spellings[col.name] = col.spelling
		}
		for i, col := range columns {
			if before, ok := spellings[col.name]; ok {
				columns[i].spelling = before
			}
		}
	} else {
		t.mark = 0
	}
	t.header, t.columns, t.row.separator = h, columns, h.separator
	t.names.use(h.cells)
	t.doubts.forgetRows()
	return nil
}

func (t *rows) record(r *Record) error {
	for {
		first, err := t.in.peek(0)
		if err != nil {
			return err
		}
		if first.long {
			r.oversized(first.text)
			t.in.take(&first)
			return nil
		}
		if isBlank(first.text) || len(bytes.Trim(first.text, separators+" ")) == 0 || t.takeHint(first.text) {
			t.in.take(&first)
			continue
		}
		if err := t.row.read(t.in, first); err != nil {
			return err
		}
		if !t.row.quoted && len(t.row.text) == 0 {
			t.in.skip(t.row.last.end)
			continue
		}
		fault := t.shapeFault()
		isHeader, err := t.followHeader(fault == "")
		if err != nil {
			return err
		} else if !isHeader {
			return t.take(r, fault)
		}
	}
}

// take makes a record of the row that was read.
func (t *rows) take(r *Record, fault string) error {
	end := t.row.last.end
	if fault != "" {
		end = t.row.first.end // reject only this line, so that a stray quote does not swallow the rows below
	} else {
		t.doubtRow()
		fault = t.convert()
	}
	if t.wrongGuess != nil {
		return fmt.Errorf("line %d: %w", t.in.number(0), t.wrongGuess)
	}
	r.Payload = t.object
	switch {
	case fault != "":
		r.Fault = fmt.Sprintf("line %d: %s", t.in.number(0), fault)
		r.Payload = bytes.TrimRight(t.in.buf[t.in.pos:t.in.pos+end], "\r\n")
	case len(t.object) > limit.RecordBytes:
		r.oversized(t.object)
	}
	t.in.skip(end)
	return nil
}

func (t *rows) shapeFault() string {
	switch {
	case t.row.broken:
		return `a quoted cell is not closed, or text follows its closing quote; write a quote inside a cell as ""`
	case t.row.quoted:
		return fmt.Sprintf("a quoted cell is not closed within %d lines and %d MiB, the limits for a row", limit.RowLines,
			limit.RecordBytes>>20)
	case t.row.spansLines() && t.swallowsRows():
		return fmt.Sprintf(`a quoted cell is not closed until line %d, which looks like a row of its own; write a quote inside a cell as ""`,
			t.in.number(t.row.last.start))
	case t.row.filled() > len(t.columns):
		return fmt.Sprintf("the row has more cells than the header's %d; a cell that holds %q, as a number may, needs quotes",
			len(t.columns), t.row.separator)
	case len(t.row.ends) < len(t.columns):
		return fmt.Sprintf("the row has fewer cells than the header's %d", len(t.columns))
	}
	return ""
}

// swallowsRows reports whether a row of several lines is really several rows, between two stray quotes. It is if its
// first and last lines each have the cells of a whole row, and half of their numbers and times are spelt alike, starting
// with the leftmost.
func (t *rows) swallowsRows() bool {
	first, last := t.row.alone(t.in, t.row.first), t.row.alone(t.in, t.row.last)
	if len(first.ends) < len(t.columns) || len(last.ends) < len(t.columns) || last.filled() > len(t.columns) {
		return false
	}
	alike := 0
	for i := range t.columns {
		switch {
		case !isValue(first.at(i)):
		case pattern(first.at(i)) == pattern(last.at(i)):
			alike++
		case alike == 0:
			return false
		}
	}
	return alike > 0 && 2*alike >= first.values()
}

var numberInCell = regexp.MustCompile(`[0-9]+([.,][0-9]+)?`)

// pattern replaces each number in a cell with 0.
func pattern(cell []byte) string { return string(numberInCell.ReplaceAll(cell, []byte("0"))) }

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
		if col.named {
			t.doubtCell(col, cell)
		}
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
