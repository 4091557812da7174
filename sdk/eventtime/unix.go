package eventtime

import (
	"errors"
	"math"
)

// unit is a unit of Unix times.
type unit struct {
	format, name string
	digits       int   // nanos is ten to this power
	nanos        int64 // the unit's length
	most         int64 // the greatest count that fits an int64 as nanoseconds
}

var units = [...]unit{
	{"unix_s", "seconds", 9, 1e9, math.MaxInt64 / int64(1e9)},
	{"unix_ms", "milliseconds", 6, 1e6, math.MaxInt64 / int64(1e6)},
	{"unix_us", "microseconds", 3, 1e3, math.MaxInt64 / int64(1e3)},
	{"unix_ns", "nanoseconds", 0, 1, math.MaxInt64},
}

// unixRange is a range of whole numbers that are all read in one unit, and that fit an int64 as nanoseconds.
type unixRange struct {
	from  int64
	count uint64
	nanos int64
}

// rangesBySize lists the ranges in which the unit is detected, with the most common first.
var rangesBySize = []unixRange{
	{1e11, uint64(units[1].most) + 1 - 1e11, 1e6},
	{0, uint64(units[0].most) + 1, 1e9},
	{1e14, uint64(units[2].most) + 1 - 1e14, 1e3},
	{1e17, uint64(units[3].most) + 1 - 1e17, 1},
}

// unit returns the unit that the number's size suggests.
func (d *decimal) unit() *unit {
	return &units[min(max(d.whole-9, 0)/3, len(units)-1)]
}

func (d *decimal) unixTime(u *unit) (int64, error) {
	t, ok := d.scaled(u.digits)
	if !ok {
		return 0, errors.New("as " + u.name + " since 1970 " + errRange.Error())
	}
	return t, nil
}

func (d *decimal) likelyFormat() string {
	const year2001, year2100 = 978307200e9, 4102444800e9
	u := d.unit()
	if t, ok := d.scaled(u.digits); !ok || t < year2001 || t >= year2100 {
		return ""
	}
	return u.format
}
