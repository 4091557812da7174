package records

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// doubts is what the reader remembers in order to warn of CSV rows that are well formed, but may not mean what they
// are read as.
type doubts struct {
	warned     map[string]int // by kind
	loneLine   int            // the last row, if only one of its cells was filled
	longerLine int            // the last row that fills its last column, and has empty cells beyond the header's
	exact      bool           // a row has had as many cells as the header
}

func (d *doubts) forgetRows() { *d = doubts{warned: d.warned} }

// warningsOfAKind bounds how often the reader warns of the same thing in a file.
const warningsOfAKind = 3

func (t *rows) warn(kind, format string, args ...any) {
	if t.doubts.warned == nil {
		t.doubts.warned = map[string]int{}
	}
	t.doubts.warned[kind]++
	switch count := t.doubts.warned[kind]; {
	case count < warningsOfAKind:
		t.opts.Note(fmt.Sprintf(format, args...))
	case count == warningsOfAKind:
		t.opts.Note(fmt.Sprintf(format, args...) + " (further lines like it get no warning)")
	}
}

// totalLabels are what spreadsheets and reports write beside a total, in the most common languages.
var totalLabels = [][]byte{
	[]byte("total"), []byte("totals"), []byte("subtotal"), []byte("grand total"), []byte("sum"),
	[]byte("summe"), []byte("gesamt"), []byte("totale"), []byte("totaal"), []byte("合計"), []byte("合计"),
}

func isTotalLabel(cell []byte) bool {
	cell = bytes.TrimSuffix(cell, []byte(":"))
	return slices.ContainsFunc(totalLabels, func(label []byte) bool { return len(label) == len(cell) && bytes.EqualFold(label, cell) })
}

// doubtRow warns of a row that has the cells of the header, but may be a total, a header, or shifted by a cell.
func (t *rows) doubtRow() {
	line, filled, words := t.in.passed+1, 0, 0
	for i := range t.columns {
		cell := t.row.at(i)
		if len(cell) == 0 {
			continue
		}
		filled++
		if isValue(cell) {
			continue
		}
		words++
		if isTotalLabel(cell) {
			t.warn("total", "line %d has the cell %q, but is read like any other row; if it is a total of other rows, remove it", line, cell)
		}
	}
	t.doubts.loneLine = 0
	if filled == 1 && len(t.columns) > 1 {
		t.doubts.loneLine = line
	}
	if words == len(t.columns) && words > 1 && t.names.hadValues && t.allCellsDiffer() {
		t.warn("words", "line %d has only words, like a header, but too few of the names in the header on line %d; "+
			"the rows below it are still read with that header, so give it those names if it is one", line, t.header.line)
	}
	t.doubtExtraCells(line)
}

func (t *rows) allCellsDiffer() bool {
	seen := map[string]bool{}
	for i := range t.columns {
		seen[string(t.row.at(i))] = true
	}
	return len(seen) == len(t.columns)
}

// doubtExtraCells warns if only some rows end in an extra separator. In a row whose last cell is empty, that is all
// that shows of a separator inside a cell.
func (t *rows) doubtExtraCells(line int) {
	d := &t.doubts
	switch {
	case len(t.row.ends) <= len(t.header.cells):
		d.exact = true
	case t.row.filled() == len(t.columns):
		d.longerLine = line
	}
	if d.exact && d.longerLine > 0 {
		t.warn("extra", "line %d has more cells than the header and other rows, and the extra ones are empty; "+
			"if a cell holds %q it needs quotes, or the cells after it are read in the wrong columns", d.longerLine, t.row.separator)
		d.longerLine = 0
	}
}

// doubtTitle warns if the row above a header in the middle of the file looks like the title of what follows.
func (t *rows) doubtTitle() {
	if t.doubts.loneLine > 0 {
		t.warn("title", "line %d has only one cell and stands above a header, but is read like any other row; if it is a title, remove it",
			t.doubts.loneLine)
		t.doubts.loneLine = 0
	}
}

// doubtCell warns, once for each column, of a number that may not reach the plugin with the value that was meant.
func (t *rows) doubtCell(col *column, cell []byte) {
	if col.doubted || !isValue(cell) {
		return
	}
	var doubt string
	switch {
	case isRounded(cell):
		doubt = "which a spreadsheet may have rounded from a longer number; " +
			"if so, format the column to show all its digits, and save the file again"
	case col.numeric && cell[len(cell)-1] == '%':
		doubt = "which stays a text, because a percentage may or may not stand for hundredths; format the column as plain numbers"
	case !col.numeric && t.expectsComma() && bytes.IndexByte(cell, '.') > 0 && isNumber(cell) && (&formattedNumber{digits: cell}).fits(Comma):
		doubt = "which stays as written, because the pipeline reads the column as text; as a number, its point would mark decimals"
	default:
		return
	}
	col.doubted = true
	t.opts.Note(fmt.Sprintf("line %d: column %q has %.40q, %s", t.in.number(0), col.name, cell, doubt))
}

// expectsComma reports whether the file's decimal mark is a comma, as far as is known.
func (t *rows) expectsComma() bool {
	mark := cmp.Or(t.opts.Decimal, t.mark)
	return mark == Comma || mark == 0 && t.row.separator == ';'
}

// isRounded reports whether a cell is spelt as spreadsheets show, and save, numbers of 12 digits and more, such as ids
// and times in milliseconds: 1.23457E+11.
func isRounded(cell []byte) bool {
	e := len(cell) - len("E+11")
	return e > 0 && e <= len("1.23457") && cell[e] == 'E' && cell[e+1] == '+' && digits(cell[e+2:]) == 2 && string(cell[e+2:]) >= "11"
}
