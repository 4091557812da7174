package eventtime

import (
	"bytes"
	"errors"
)

var errDecimalComma = errors.New("it has a decimal comma: write a decimal point")

func hasDecimalComma(text []byte) bool {
	return bytes.Count(text, []byte(",")) == 1 && len(bytes.Trim(text, "0123456789,-")) == 0
}

// decimal is a number kept as its digits, since a float would lose the nanoseconds.
type decimal struct {
	negative bool
	digits   []byte // the digits from the first that is not zero, which may include the point
	whole    int    // how many of them come before the point, once the exponent is applied
}

func (d *decimal) read(text []byte) bool {
	s := scanner{text: text}
	d.negative = s.sign() < 0
	start := s.i
	d.whole = s.skipDigits()
	count := d.whole
	if s.take('.') {
		count += s.skipDigits()
	}
	d.digits = text[start:s.i]
	for len(d.digits) > 0 && d.digits[0] <= '0' {
		if d.digits[0] == '0' {
			d.whole--
		}
		d.digits = d.digits[1:]
	}
	if s.oneOf("eE") {
		sign := s.sign()
		d.whole += sign * s.number(1, 4)
	}
	return count > 0 && s.done()
}

// decimals returns how many digits are written after the point, once the exponent is applied.
func (d *decimal) decimals() int {
	return len(d.digits) - bytes.Count(d.digits, []byte(".")) - d.whole
}

// scaled returns the number times ten to the given power, rounded down. It reports false if that overflows.
func (d *decimal) scaled(power int) (int64, bool) {
	if len(d.digits) == 0 {
		return 0, true
	}
	wanted := d.whole + power
	if wanted > 19 {
		return 0, false
	}
	var n, dropped uint64
	for _, c := range d.digits {
		switch {
		case c == '.':
		case wanted > 0:
			n = n*10 + uint64(c-'0')
			wanted--
		case c != '0':
			dropped = 1
		}
	}
	for ; wanted > 0; wanted-- {
		n *= 10
	}
	if d.negative {
		return -int64(n + dropped), n+dropped <= 1<<63
	}
	return int64(n), n < 1<<63
}
