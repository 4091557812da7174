// Package timecheck notices event times that were probably misread, and says how to read them.
package timecheck

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

// Where a number lands that was misread as a Unix time. The dates are those of 1990 to 2099.
const (
	march1970 = 59 * 24 * 3600e9 // before it, the unit may be too small

	daysFrom, daysTo       = 1990_0000e9, 2100_0000e9           // 20260301, as seconds: 1970
	minutesFrom, minutesTo = 1990_0000_0000e6, 2100_0000_0000e6 // 202603011000, as milliseconds: 1976
	hoursFrom, hoursTo     = 1990_0000_00e9, 2100_0000_00e9     // 2026030110, as seconds: 2033 to 2036
)

// Doubtful reports whether Warning has to look at a time. It is called for every record, and is small enough to be inlined.
// Real times will reach 2033, so those years are left to max_future if the record has an arrival time.
func Doubtful(t int64, hasArrival bool) bool {
	return t < minutesTo || t >= hoursFrom && t < hoursTo && !hasArrival
}

// Checker checks the times of one field.
type Checker struct {
	Field  string
	Format string // time_format, or "" if the config has none
}

// Warning returns the name and the message of a warning about a text that was read as the time t. They are "" if there is none.
func (c *Checker) Warning(text []byte, t int64) (name, message string) {
	switch {
	case strings.HasPrefix(c.Format, "unix_") && t < march1970:
		likely := eventtime.LikelyFormat(text)
		if likely == "" {
			return "", ""
		}
		unit := map[string]string{"unix_s": "seconds", "unix_ms": "milliseconds", "unix_us": "microseconds"}[likely]
		return "time unit of " + c.Field, "field " + strconv.Quote(c.Field) + " looks like " + unit + ", but time_format is " + c.Format +
			", which puts it in January or February 1970: set time_format: " + likely
	case t >= daysFrom && t < daysTo, t >= minutesFrom && t < minutesTo, t >= hoursFrom && t < hoursTo:
		if fix := c.Fix(text); fix != "" {
			return "time format of " + c.Field, "field " + strconv.Quote(c.Field) + " is read as a Unix time in " +
				strconv.Itoa(time.Unix(0, t).UTC().Year()) + ", but " + fix
		}
	}
	return "", ""
}

// Fix says how to read a text that was rejected or misread, and is "" if it does not know.
func (c *Checker) Fix(text []byte) string {
	const layout, format = "20060102150405", "%Y%m%d%H%M%S"
	text = bytes.TrimSpace(text)
	n := len(text)
	if c.Format != "" || n < len("20060102") || n > len(layout) || n%2 != 0 {
		return ""
	}
	if t, err := time.Parse(layout[:n], string(text)); err != nil || t.Year() < 1990 || t.Year() > 2099 {
		return ""
	}
	return "it looks like a date: if it is one, set time_format: " + strconv.Quote(format[:n-2])
}
