package eventtime

import "math"

type unit struct {
	format, name string
	digits       int   // nanos is ten to this power
	nanos        int64 // in one of the unit
	most         int64 // of the unit that fit an int64 as nanoseconds
}

var units = [...]unit{
	{"unix_s", "seconds", 9, 1e9, math.MaxInt64 / int64(1e9)},
	{"unix_ms", "milliseconds", 6, 1e6, math.MaxInt64 / int64(1e6)},
	{"unix_us", "microseconds", 3, 1e3, math.MaxInt64 / int64(1e3)},
	{"unix_ns", "nanoseconds", 0, 1, math.MaxInt64},
}

// unixRange is count whole numbers that are read in one unit and fit as nanoseconds.
type unixRange struct {
	from  int64
	count uint64
	nanos int64
}

// rangesBySize has the commonest first.
var rangesBySize = []unixRange{
	{1e11, uint64(units[1].most) + 1 - 1e11, 1e6},
	{0, uint64(units[0].most) + 1, 1e9},
	{1e14, uint64(units[2].most) + 1 - 1e14, 1e3},
	{1e17, uint64(units[3].most) + 1 - 1e17, 1},
}

// decimal is a number kept as its digits, since a float would lose the nanoseconds.
type decimal struct {
	negative bool
	digits   []byte // from the first that is not zero; may hold the point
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

func (d *decimal) unit() *unit {
	return &units[min(max(d.whole-9, 0)/3, len(units)-1)]
}

// scaled returns the number times ten to the given power, rounded down.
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
