package spec

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

type unit struct {
	name string
	size int64
}

const day = 24 * time.Hour

var durationUnits = []unit{
	{"d", int64(day)}, {"h", int64(time.Hour)}, {"m", int64(time.Minute)}, {"s", int64(time.Second)},
	{"ms", int64(time.Millisecond)}, {"us", int64(time.Microsecond)}, {"ns", 1}, {"µs", int64(time.Microsecond)},
}

// spelledOut maps the units that people write to ours, for the fix in a message.
var spelledOut = map[string]string{
	"day": "d", "hr": "h", "hour": "h", "min": "m", "minute": "m", "sec": "s", "second": "s",
	"milli": "ms", "millisecond": "ms", "msec": "ms", "d": "d", "h": "h", "s": "s", "ms": "ms",
}

var quantity = regexp.MustCompile(`^([0-9]{1,30}(?:\.[0-9]{1,30})?) *([a-zA-Zµ]*) *`)

// scale multiplies exactly, which floating point would not.
func scale(number string, size int64) *big.Rat {
	r, _ := new(big.Rat).SetString(number)
	return r.Mul(r, big.NewRat(size, 1))
}

// ParseDuration reads a duration such as 500ms, 1h30m or 7d. A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	rest, negative := strings.CutPrefix(text, "-")
	total := new(big.Rat)
	for first := true; first || rest != ""; first = false {
		m := quantity.FindStringSubmatch(rest)
		if m == nil {
			return 0, fmt.Errorf("%s is not a duration; write a number and a unit, such as 500ms, 1.5s, 1h30m or 7d", quote(text))
		}
		size := unitSize(durationUnits, m[2])
		if size == 0 {
			return 0, durationUnitError(text, m[1], m[2])
		}
		total.Add(total, scale(m[1], size))
		rest = rest[len(m[0]):]
	}
	if !total.IsInt() {
		return 0, fmt.Errorf("%s is not a whole number of nanoseconds", quote(text))
	}
	if !total.Num().IsInt64() {
		return 0, fmt.Errorf("%s is too long a duration", quote(text))
	}
	if negative {
		total.Neg(total)
	}
	return time.Duration(total.Num().Int64()), nil
}

func durationUnitError(text, number, name string) error {
	lower := strings.ToLower(name)
	short, known := spelledOut[lower]
	if !known {
		short, known = spelledOut[strings.TrimSuffix(lower, "s")]
	}
	switch {
	case name == "" && strings.Contains(text, ","):
		return fmt.Errorf("%s has a comma; write decimals with a point, such as 1.5s", quote(text))
	case name == "":
		return fmt.Errorf("%s needs a unit, such as %ss or %[2]sms", quote(text), number)
	case known:
		return fmt.Errorf("%s has an unknown unit; write %s%s", quote(text), number, short)
	}
	return fmt.Errorf("%s has an unknown unit; use ns, us, ms, s, m, h or d", quote(text))
}

func unitSize(units []unit, name string) int64 {
	for _, u := range units {
		if u.name == name {
			return u.size
		}
	}
	return 0
}

var byteUnits = []unit{
	{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1},
	{"TB", 1e12}, {"GB", 1e9}, {"MB", 1e6}, {"KB", 1e3},
	{"Ti", 1 << 40}, {"Gi", 1 << 30}, {"Mi", 1 << 20}, {"Ki", 1 << 10},
}

// ParseBytes reads a size such as 64MiB or 1.5GB, rounded down to whole bytes.
func ParseBytes(text string) (int64, error) {
	m := quantity.FindStringSubmatch(text)
	if m == nil || len(m[0]) < len(text) {
		return 0, fmt.Errorf("%s is not a size; write a number and a unit, such as 64MiB or 1GiB", quote(text))
	}
	for _, u := range byteUnits {
		if strings.EqualFold(u.name, m[2]) {
			exact := scale(m[1], u.size)
			if n := new(big.Int).Quo(exact.Num(), exact.Denom()); n.IsInt64() {
				return n.Int64(), nil
			}
			return 0, fmt.Errorf("%s is too large a size", quote(text))
		}
	}
	return 0, fmt.Errorf("%s needs one of the units B, KiB, MiB, GiB, TiB, KB, MB, GB or TB, as in %sMiB", quote(text), m[1])
}
