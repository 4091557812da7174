package records

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file finds the headers in the middle of a CSV file that was joined from several.

// isValue reports whether a cell looks like a number or a time, as few names of columns do.
func isValue(cell []byte) bool {
	if len(cell) > 1 && (cell[0] == '-' || cell[0] == '+') {
		cell = cell[1:]
	}
	if len(cell) > 0 && '0' <= cell[0] && cell[0] <= '9' {
		return true
	}
	colon := bytes.IndexByte(cell, ':')
	return colon > 0 && digits(cell[colon-1:]) > 0 && digits(cell[colon+1:]) > 0
}

// values returns the number of cells that look like a number or a time.
func (c *cells) values() (n int) {
	for i := range c.ends {
		if isValue(c.at(i)) {
			n++
		}
	}
	return n
}

// headerNames tells a header from a row by the names in it.
type headerNames struct {
	fields     map[string]bool // the pipeline's, normalized, and whether each is needed
	needed     int
	columns    map[string]bool     // those of the header in use, normalized
	initials   [utf8.RuneSelf]bool // the first letters of both, so that most cells need not be normalized
	hadValues  bool                // a row below that header has had a number or a time
	hint       string              // the separator from the last line sep=X
	normalized []byte
}

func newHeaderNames(f *Fields) headerNames {
	n := headerNames{fields: map[string]bool{}}
	for _, field := range f.Possible {
		n.fields[normalizeName(field)] = false
	}
	for _, field := range f.Needed {
		if name := normalizeName(field); !n.fields[name] {
			n.fields[name] = true
			n.needed++
		}
	}
	return n
}

func (n *headerNames) use(header []string) {
	n.columns, n.hadValues = map[string]bool{}, false
	for _, cell := range header {
		n.columns[normalizeName(cell)] = true
	}
	delete(n.columns, "")
	for _, names := range []map[string]bool{n.fields, n.columns} {
		for name := range names {
			if name != "" && name[0] < utf8.RuneSelf {
				n.initials[name[0]] = true
			}
		}
	}
}

// known returns a cell's normalized name, valid until the next call, if a field or a column has that name.
func (n *headerNames) known(cell []byte) (name []byte, ok bool) {
	if len(cell) == 0 {
		return nil, false
	}
	if c := rune(cell[0]); c < utf8.RuneSelf && (unicode.IsLetter(c) || unicode.IsDigit(c)) && !n.initials[unicode.ToLower(c)] {
		return nil, false
	}
	n.normalized = appendNormalized(n.normalized[:0], cell)
	_, field := n.fields[string(n.normalized)]
	return n.normalized, len(n.normalized) > 0 && (field || n.columns[string(n.normalized)])
}

// isHeader reports whether a row is a header. The more of its other cells look like data, the more names it must have.
// One name is never enough in a row that fits the header in use.
func (n *headerNames) isHeader(row *cells, fits bool) bool {
	var names []string
	var filled, values, needed, columns int
	for i := range row.ends {
		cell := row.at(i)
		if len(cell) == 0 {
			continue
		}
		filled++
		name, ok := n.known(cell)
		switch {
		case !ok && isValue(cell):
			values++
		case ok && !slices.Contains(names, string(name)):
			names = append(names, string(name))
			if n.fields[string(name)] {
				needed++
			}
			if n.columns[string(name)] {
				columns++
			}
		}
	}
	allNames := needed == n.needed && needed > 0 || columns == len(n.columns)
	switch {
	case len(names) == 0:
		return false
	case values > 0:
		return allNames && len(names) > 1 && (needed > 1 || columns == len(n.columns))
	case len(names) > 1:
		return allNames || n.hadValues || 2*len(names) > filled
	}
	return !fits && n.hadValues && (allNames || filled >= len(n.columns))
}

// endsWithHeader returns the header that follows the last cell of a row on the same line, as it does if a file with no
// line end at its end is joined to another. It returns nil if there is none.
func (n *headerNames) endsWithHeader(row *cells, width int) []string {
	if width == 0 || row.filled() <= width {
		return nil
	}
	const longestName = 100
	header, known := []string{""}, 0
	joint := bytes.TrimRight(row.at(width-1), `"`)
	for start := max(len(joint)-longestName, 0); start < len(joint) && known == 0; start++ {
		if _, ok := n.known(joint[start:]); ok {
			header[0], known = string(joint[start:]), 1
		}
	}
	for i := width; i < len(row.ends); i++ {
		if _, ok := n.known(row.at(i)); ok {
			known++
		}
		header = append(header, string(row.at(i)))
	}
	if known < 2 {
		return nil
	}
	return header
}

// takeHint reports whether a line is sep=X, and if so allows that separator in the next header.
func (t *rows) takeHint(line []byte) bool {
	hint, ok := separatorHint(line)
	if !ok || len(bytes.Trim(line, `" `+separators)) > len("sep=X") {
		return false
	}
	t.names.hint = string([]byte{hint})
	return true
}

// followHeader reports whether the row that was read is a header. If so, it moves past it, and reads the rows below
// with it. fits says that the row has the cells of the header in use.
func (t *rows) followHeader(fits bool) (bool, error) {
	repeated := t.repeatsHeader()
	row := t.headerRow(fits, repeated)
	if row == nil {
		t.names.hadValues = t.names.hadValues || fits && t.row.values() > 0
		return false, t.checkJoint()
	}
	t.doubtTitle()
	if repeated {
		t.in.skip(row.last.end)
		return true, nil
	}
	h := t.opts.Fields.headerOf(t.in, row)
	t.in.skip(h.end)
	t.warn("header", "line %d is another header, so the rows below it are read with its columns: %s", h.line, listNames(h.cells))
	if err := t.useHeader(h); err != nil {
		return false, fmt.Errorf("line %d: %w", h.line, err)
	}
	return true, nil
}

// headerRow returns the row that was read, split at whichever separator makes it a header, or nil.
func (t *rows) headerRow(fits, repeated bool) *cells {
	if repeated || fits && t.names.isHeader(&t.row, true) {
		return &t.row
	}
	if fits && len(t.columns) > 1 {
		return nil
	}
	for _, separator := range []byte(t.names.hint + separators) {
		text := t.in.buf[t.in.pos : t.in.pos+t.row.first.end]
		if separator != t.row.separator && bytes.IndexByte(text, separator) < 0 || separator == t.row.separator && fits {
			continue
		}
		if row := headerCells(t.in, t.row.first, separator); t.names.isHeader(row, false) {
			return row
		}
	}
	return nil
}

// repeatsHeader reports whether the row is another copy of the header in use.
func (t *rows) repeatsHeader() bool {
	if len(t.row.ends) != len(t.header.cells) || t.row.quoted {
		return false
	}
	for i, name := range t.header.cells {
		if string(t.row.at(i)) != name {
			return false
		}
	}
	return true
}

// checkJoint stops the reading if another header starts in the middle of the row's line. Where the row ends is then a
// guess, and so is the name of the header's first column.
func (t *rows) checkJoint() error {
	header := t.names.endsWithHeader(&t.row, len(t.header.cells))
	sameName := func(a, b string) bool { return normalizeName(a) == normalizeName(b) }
	if header == nil || slices.EqualFunc(header, t.header.cells, sameName) {
		return nil
	}
	return fmt.Errorf("line %d has a row and then another header (%.80q), so the rows below it would be misread; "+
		"put a line end between them, or join the files with: awk 1 a.csv b.csv", t.in.number(0), strings.Join(header, string(t.row.separator)))
}
