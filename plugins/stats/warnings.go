package main

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/eventtime"
	"github.com/wasmark/wasmark/sdk/field"
)

// Where a number lands that was misread as a Unix time. The dates are those of 1990 to 2099.
const (
	march1970 = 59 * 24 * 3600e9 // before it, the unit may be too small

	daysFrom, daysTo       = 1990_0000e9, 2100_0000e9           // 20260301, as seconds: 1970
	minutesFrom, minutesTo = 1990_0000_0000e6, 2100_0000_0000e6 // 202603011000, as milliseconds: 1976
	hoursFrom, hoursTo     = 1990_0000_00e9, 2100_0000_00e9     // 2026030110, as seconds: 2033 to 2036
)

// doubtful reports whether warnOfTime has to look at a time. Since real times
// will reach 2033, those years are left to max_future where there is an arrival.
func doubtful(t int64, r *abi.Record) bool {
	return t < minutesTo || t >= hoursFrom && t < hoursTo && !r.HasArrival
}

func (s *stats) warnOfTime(dst []byte, c *column, t int64) []byte {
	switch {
	case s.unixFormat != "" && t < march1970:
		return s.warnOfUnit(dst, c)
	case !s.guessesTimes:
	case t >= daysFrom && t < daysTo, t >= minutesFrom && t < minutesTo, t >= hoursFrom && t < hoursTo:
		if fix := dateFix(c); fix != "" {
			return appendWarning(dst, "time format of "+c.path, "field "+strconv.Quote(c.path)+" is read as a Unix time in "+
				strconv.Itoa(time.Unix(0, t).UTC().Year())+", but "+fix)
		}
	}
	return dst
}

// dateFix says how to read a value that spells a date in digits alone, and is "" for any other.
func dateFix(c *column) string {
	const layout, format = "20060102150405", "%Y%m%d%H%M%S"
	text, _ := c.Plain()
	text = bytes.TrimSpace(text)
	n := len(text)
	if n < len("20060102") || n > len(layout) || n%2 != 0 {
		return ""
	}
	if t, err := time.Parse(layout[:n], string(text)); err != nil || t.Year() < 1990 || t.Year() > 2099 {
		return ""
	}
	return "it looks like a date: if it is one, set time_format: " + strconv.Quote(format[:n-2])
}

func appendWarning(dst []byte, name, message string) []byte {
	warning := abi.Output{Kind: abi.KindWarning, Key: []byte(name), Value: []byte(message)}
	return warning.Append(dst)
}

// warnOfUnit notices a number that was read in too small a unit, which puts it
// in the first weeks of 1970. In too great a unit it is out of range, and rejected.
func (s *stats) warnOfUnit(dst []byte, c *column) []byte {
	text, _ := c.Text()
	likely := eventtime.LikelyFormat(text)
	if likely == "" {
		return dst
	}
	unit := map[string]string{"unix_s": "seconds", "unix_ms": "milliseconds", "unix_us": "microseconds"}[likely]
	return appendWarning(dst, "time unit of "+c.path, "field "+strconv.Quote(c.path)+" looks like "+unit+
		", but time_format is "+s.unixFormat+", which puts it in January or February 1970: set time_format: "+likely)
}

// warnOfSpelling keeps a field that is spelled otherwise from being left out in silence.
func warnOfSpelling(dst []byte, c *column) []byte {
	if c == nil || c.Lookalike() == "" {
		return dst
	}
	_, err := c.Text()
	return appendWarning(dst, "spelling of "+c.path, err.Error())
}

// warnOfMissing adds the warning, which absenceWarning made, to a record that lacks the field.
func warnOfMissing(dst []byte, c *column, warning []byte) []byte {
	switch {
	case c.Kind() != field.Missing:
		return dst
	case c.Lookalike() != "":
		return warnOfSpelling(dst, c)
	}
	return append(dst, warning...)
}

// absenceWarning is made once, because in sparse data many records carry it. The host passes on the first.
func absenceWarning(c *column, effect string) []byte {
	fix := "check the name if every record should have it"
	if c.looksLikeArithmetic() {
		fix = "it is taken as a name, since stats does no arithmetic"
	}
	return appendWarning(nil, "absence of "+c.path, "field "+strconv.Quote(c.path)+" is missing from a record, which "+effect+": "+fix)
}

func (c *column) looksLikeArithmetic() bool {
	return strings.ContainsAny(c.path, "*+") || strings.Contains(c.path, " - ") || strings.Contains(c.path, " / ")
}
