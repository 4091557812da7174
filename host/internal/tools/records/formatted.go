package records

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// formattedNumber is a cell that may be a number as a spreadsheet shows it, such as -$1,250.75 or (1 250,75 €).
type formattedNumber struct {
	negative bool
	currency rune
	digits   []byte // with the decimal mark, and the separators between groups
	exponent []byte // with its E
}

// splitNumber takes the sign, the currency sign and the exponent off a cell. It leaves a percent sign where it is,
// because 12% may be meant as 12 or as 0.12.
func splitNumber(cell []byte) (n formattedNumber) {
	cell = n.cutCurrency(cell)
	first, firstSize := utf8.DecodeRune(cell)
	last, lastSize := utf8.DecodeLastRune(cell)
	switch {
	case first == '(' && last == ')':
		n.negative, cell = true, cell[1:len(cell)-1]
	case first == '+' || isMinus(first):
		n.negative, cell = first != '+', cell[firstSize:]
	case isMinus(last):
		n.negative, cell = true, cell[:len(cell)-lastSize]
	}
	n.digits = n.cutCurrency(cell)
	if e := bytes.IndexAny(n.digits, "eE"); e > 0 && isNumber(n.digits[e-1:]) {
		n.digits, n.exponent = n.digits[:e], n.digits[e:]
	}
	return n
}

// isMinus accepts the hyphen, the minus sign, and the en dash that word processors put in their place.
func isMinus(c rune) bool { return c == '-' || c == '\u2212' || c == '\u2013' }

// isCurrency leaves out the cent sign, whose amounts are hundredths of those without a sign.
func isCurrency(c rune) bool {
	return c == '$' || c >= utf8.RuneSelf && c != '¢' && unicode.Is(unicode.Sc, c)
}

func (n *formattedNumber) cutCurrency(text []byte) []byte {
	if n.currency != 0 {
		return text
	}
	if c, size := utf8.DecodeRune(text); isCurrency(c) {
		n.currency = c
		return bytes.TrimSpace(text[size:])
	}
	if c, size := utf8.DecodeLastRune(text); isCurrency(c) {
		n.currency = c
		return bytes.TrimSpace(text[:len(text)-size])
	}
	return text
}

// fits reports whether n is a number with that decimal mark.
func (n *formattedNumber) fits(m Mark) bool {
	whole, fraction, marked := bytes.Cut(n.digits, []byte{byte(m)})
	switch lead := digits(whole); {
	case marked && (len(fraction) == 0 || digits(fraction) < len(fraction)):
		return false
	case len(whole) == 0:
		return marked
	case lead == len(whole):
		return lead == 1 || whole[0] != '0'
	default:
		return lead > 0 && lead <= 3 && whole[0] != '0' && len(n.exponent) == 0 && isGrouped(whole[lead:], m)
	}
}

// isGrouped reports whether text is groups of three digits, each after the same separator. With commas, all but the
// last may have two digits, as in India.
func isGrouped(text []byte, m Mark) bool {
	separator, size := utf8.DecodeRune(text)
	if separator != rune(m.other()) && separator != '\'' && separator != '’' && !unicode.Is(unicode.Zs, separator) {
		return false
	}
	prefix, width := text[:size], 3
	if separator == ',' && digits(text[size:]) == 2 {
		width = 2
	}
	for len(text) > size+3 && bytes.HasPrefix(text, prefix) && digits(text[size:]) == width {
		text = text[size+width:]
	}
	return len(text) == size+3 && bytes.HasPrefix(text, prefix) && digits(text[size:]) == 3
}

// append writes n, which fits m, as JSON spells it.
func (n *formattedNumber) append(dst []byte, m Mark) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	if n.digits[0] == byte(m) {
		dst = append(dst, '0')
	}
	for _, c := range n.digits {
		if c == byte(m) {
			dst = append(dst, '.')
		} else if '0' <= c && c <= '9' {
			dst = append(dst, c)
		}
	}
	return append(dst, n.exponent...)
}
