package records

import (
	"bytes"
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

// doubtCell warns, once for each column, of a long number that a spreadsheet has rounded. They show numbers of 12 digits
// and more, such as ids and times in milliseconds, as 1.23457E+11, and save what they show.
func (t *rows) doubtCell(col *column, cell []byte) {
	const shownBytes = len("1.23457")
	e := len(cell) - len("E+11")
	if col.rounded || e < 1 || e > shownBytes || cell[e] != 'E' || cell[e+1] != '+' || digits(cell[e+2:]) < 2 ||
		string(cell[e+2:]) < "11" || !isValue(cell) {
		return
	}
	col.rounded = true
	t.opts.Note(fmt.Sprintf("line %d: column %q has %s, which a spreadsheet may have rounded from a longer number; "+
		"if so, format the column to show all its digits, and save the file again", t.in.number(0), col.name, cell))
}
