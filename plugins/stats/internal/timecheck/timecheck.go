// Package timecheck notices event times that were probably misread, and says how to read them.
package timecheck

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

// These times are in nanoseconds since 1970.
const (
	march1970 = 59 * 24 * 3600e9 // A number in too small a unit gives a time before this.
	year1980  = 315532800e9
	year1991  = 662688000e9 // .NET ticks that are read as nanoseconds give a time before this.
	year2100  = 4102444800e9

	// A date and an hour such as 2026030110, read as seconds, give a time from 2033 to 2036.
	hoursFrom, hoursTo = 1990_0000_00e9, 2100_0000_00e9
)

// Tests and examples use numbers below this as times on purpose, and no usual format gives one for a recent date.
const smallNumber = 10_000

// Doubtful reports whether Warning has to look at a time. It is called for every record, and is small enough to be inlined.
// Real times will reach 2033, so those years are left to max_future if the record has an arrival time.
func Doubtful(t int64, hasArrival bool) bool {
	return t < year1991 || t >= hoursFrom && (t < hoursTo && !hasArrival || t >= year2100)
}

// Checker checks the times of one field. It is not safe for concurrent use.
type Checker struct {
	Field  string
	Format string // time_format, or "" if the config has none

	// Every record of a stream may draw the same warning, so each is built once.
	warnings map[finding]warning
}

// finding holds all that a warning's text depends on.
type finding struct {
	year    int
	guesses guess
	unit    string // the Unix format that the number's size suggests, if time_format names another
}

type warning struct{ name, message string }

// Warning returns the name and the message of a warning about a text that was read as the time t. They are "" if there is none.
func (c *Checker) Warning(text []byte, t int64) (name, message string) {
	f, found := c.find(bytes.TrimSpace(text), t)
	if !found {
		return "", ""
	}
	f.year = time.Unix(0, t).UTC().Year()
	w, built := c.warnings[f]
	if !built {
		w = c.describe(f)
		if c.warnings == nil {
			c.warnings = map[finding]warning{}
		}
		c.warnings[f] = w
	}
	return w.name, w.message
}

func (c *Checker) find(text []byte, t int64) (f finding, found bool) {
	if c.Format != "" && unitName(c.Format) == "" {
		return f, false
	}
	n, ok := readNumber(text)
	if !ok {
		return f, false
	}
	f.guesses = n.guesses()
	if c.Format == "" {
		unlikely := t < year1980 && (n.value >= smallNumber || n.value <= -smallNumber) || t >= year2100
		return f, unlikely || f.guesses != 0
	}
	if t < march1970 && n.value >= 9e8 { // LikelyFormat is slower, and finds nothing for a smaller number.
		f.unit = eventtime.LikelyFormat(text)
	}
	f.guesses &^= dates // Naming the unit says that such digits are not a date.
	return f, f.unit != "" || f.guesses != 0
}

func (c *Checker) describe(f finding) warning {
	field := "field " + strconv.Quote(c.Field)
	if f.unit != "" {
		return warning{"time unit of " + c.Field, field + " looks like " + unitName(f.unit) + ", but time_format is " + c.Format +
			", which puts it in January or February 1970: set time_format: " + f.unit}
	}
	message := field + " is read as a Unix time in " + strconv.Itoa(f.year)
	if f.guesses != 0 {
		message += ", but " + f.guesses.advice()
	} else {
		message += ": if that is wrong, set time_format to unix_days, excel, dotnet_ticks, filetime or a layout; " +
			"if it is right, set it to unix_s, unix_ms, unix_us or unix_ns"
	}
	return warning{"time format of " + c.Field, message}
}

// unitName returns "" unless the format is a unit of Unix time.
func unitName(format string) string {
	switch format {
	case "unix_s":
		return "seconds"
	case "unix_ms":
		return "milliseconds"
	case "unix_us":
		return "microseconds"
	case "unix_ns":
		return "nanoseconds"
	}
	return ""
}

// Fix says how to read a text that was rejected, and is "" if it does not know.
func (c *Checker) Fix(text []byte) string {
	text = bytes.TrimSpace(text)
	if strings.Contains(c.Format, "%") {
		return ""
	}
	if colon := bytes.IndexByte(text, ':'); (colon == 1 || colon == 2) && len(bytes.Trim(text, "0123456789:., APMapm")) == 0 {
		return joinToDate
	}
	n, ok := readNumber(text)
	if !ok {
		return layoutFix(string(text))
	}
	return n.guesses().advice()
}

// layoutFix returns the layout for a text that starts with a day and a month, such as 28.03.2026 00:30.
func layoutFix(text string) string {
	const digits = "0123456789"
	verbs := []string{"%d", "%m", "%Y", "%H", "%M", "%S", "%f"}
	var layout string
	for rest := text; rest != ""; verbs = verbs[1:] {
		after := strings.TrimLeft(rest, digits)
		if len(verbs) == 0 || len(after) == len(rest) {
			return ""
		}
		verb := verbs[0]
		if verb == "%Y" && len(rest)-len(after) == 2 {
			verb = "%y"
		}
		end := strings.IndexAny(after+"0", digits)
		layout, rest = layout+verb+after[:end], after[end:]
	}
	if twelveHours := strings.NewReplacer("AM", "%p", "PM", "%p").Replace(layout); twelveHours != layout {
		layout = strings.Replace(twelveHours, "%H", "%I", 1)
	}
	var fitting []string
	for _, candidate := range []string{layout, strings.NewReplacer("%d", "%m", "%m", "%d").Replace(layout)} {
		if parser, err := eventtime.New(candidate, nil); err == nil {
			if _, err := parser.Parse([]byte(text)); err == nil {
				fitting = append(fitting, strconv.Quote(candidate))
			}
		}
	}
	if len(fitting) == 0 {
		return ""
	}
	return "this one fits time_format: " + strings.Join(fitting, " or ")
}
