package records

import (
	"bytes"
	"fmt"
)

// Mark is what separates a number's whole part from its fraction.
type Mark byte

// The decimal marks. If none is given, each column's first number with a fraction decides.
const (
	Point Mark = '.'
	Comma Mark = ','
)

func digits(text []byte) int {
	for i, c := range text {
		if c < '0' || c > '9' {
			return i
		}
	}
	return len(text)
}

// isNumber reports whether text is a number as JSON spells it.
func isNumber(text []byte) bool {
	if len(text) > 0 && text[0] == '-' {
		text = text[1:]
	}
	n := digits(text)
	if n == 0 || n > 1 && text[0] == '0' {
		return false
	}
	text = text[n:]
	if len(text) > 0 && text[0] == '.' {
		n = digits(text[1:])
		if n == 0 {
			return false
		}
		text = text[1+n:]
	}
	if len(text) > 1 && text[0]|0x20 == 'e' {
		text = text[1:]
		if len(text) > 1 && (text[0] == '+' || text[0] == '-') {
			text = text[1:]
		}
		return digits(text) == len(text)
	}
	return len(text) == 0
}

func (m Mark) other() byte { return byte(Point + Comma - m) }

// spelling is how a column writes its numbers, as far as its cells have shown.
type spelling struct {
	mark     Mark
	guess    string // the cell for which mark was guessed, until a later one proves it
	currency rune
	doubted  bool // a warning has named one of its cells
}

// appendDecimal writes a number that a spreadsheet has formatted as JSON spells it, digit for digit, and writes
// nothing for any other cell. A column keeps one decimal mark, so that 1.234 never stands for two values in it.
func (t *rows) appendDecimal(dst []byte, col *column, cell []byte) (out []byte, fault string) {
	if digits(cell) == len(cell) || cell[0] == '+' && digits(cell[1:]) == len(cell)-1 {
		return dst, ""
	}
	if col.mark == Point && col.guess == "" && isNumber(cell) {
		return dst, ""
	}
	n := splitNumber(cell)
	point, comma := n.fits(Point), n.fits(Comma)
	marked := bytes.ContainsAny(n.digits, ".,")
	if !point && !comma || len(n.exponent) > 0 && isNumber(cell) || !col.named && (!marked || n.currency != 0) {
		return dst, ""
	}
	if marked && col.mark == 0 {
		fault = t.chooseMark(col, cell, point, comma)
		if fault != "" {
			return dst, fault
		}
	}
	if col.mark == Point && !point || col.mark == Comma && !comma {
		return dst, t.otherMark(col, cell)
	}
	if point != comma {
		col.guess = ""
	}
	if n.currency != 0 && n.currency != col.currency {
		if col.currency != 0 {
			return dst, fmt.Sprintf("column %q: %.40s is in another currency than the cells above it, which have %c; "+
				"give the currency a column of its own", col.name, cell, col.currency)
		}
		col.currency = n.currency
	}
	return n.append(dst, col.mark), ""
}

// otherMark returns the fault of a number that has not the decimal mark of its column.
func (t *rows) otherMark(col *column, cell []byte) (fault string) {
	if !col.named {
		return ""
	}
	if col.guess != "" {
		t.wrongGuess = fmt.Errorf("column %q: %.40s shows that the decimal mark is not %q, "+
			"so %s above it was misread and the results so far may be wrong; run again with --decimal comma or --decimal point",
			col.name, cell, col.mark, col.guess)
	}
	return fmt.Sprintf("column %q: %.40s does not fit the column's decimal mark, %q; "+
		"correct it, or give --decimal comma or --decimal point", col.name, cell, col.mark)
}

// chooseMark gives a column its decimal mark, from its first cell that fits one or both.
func (t *rows) chooseMark(col *column, cell []byte, point, comma bool) (fault string) {
	written := Point
	if bytes.IndexByte(cell, ',') >= 0 {
		written = Comma
	}
	// Semicolons are what spreadsheets write where the comma is the decimal mark.
	semicolons := t.row.separator == ';'
	switch {
	case !comma:
		t.confirmMark(col, Point)
		return ""
	case !point:
		t.confirmMark(col, Comma)
	case t.mark != 0:
		col.mark = t.mark
	case semicolons:
		col.mark = written
	case written == Point:
		col.mark = Point
	default:
		return fmt.Sprintf("column %q: the comma in %s could mark decimals or thousands; "+
			"say which with --decimal comma or --decimal point", col.name, cell)
	}
	if point && comma {
		col.guess = string(cell)
	}
	if col.mark == Comma {
		t.opts.Note(fmt.Sprintf("column %q, as in %.40s, is read with a decimal comma; if that is wrong, give --decimal point", col.name, cell))
	} else if written == Comma || semicolons && t.mark == 0 {
		t.opts.Note(fmt.Sprintf("column %q, as in %s, is read with a decimal point; if that is wrong, give --decimal comma", col.name, cell))
	}
	return ""
}

// confirmMark sets a column's decimal mark from a cell that allows only that one. It warns of each column for which
// the other mark was guessed.
func (t *rows) confirmMark(col *column, mark Mark) {
	col.mark, t.mark = mark, mark
	for i := range t.columns {
		if other := &t.columns[i]; other.guess != "" && other.mark != mark {
			t.opts.Note(fmt.Sprintf("column %q, as in %s, is read with the decimal mark %q, but column %q has %q; "+
				"if they are alike, say which with --decimal",
				other.name, other.guess, other.mark, col.name, mark))
		}
	}
}
