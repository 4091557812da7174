// Package eventtime reads the times in records, and returns nanoseconds since
// 1970. That covers 1677-09-21 to 2262-04-11, and a time outside it is an error.
// Digits beyond a nanosecond are dropped, which gives the earlier time.
//
// The package is compiled into plugins. To keep them small, it does not import
// fmt, regexp or encoding/json.
package eventtime

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Parser reads times of one format. A Parser with a location is not safe for concurrent use.
type Parser struct {
	ranges []unixRange // the numbers that ParseInt reads
	detect bool        // the format is "", so each value's form is detected
	noYear bool        // the layout has no year
	unit   *unit       // the unit of Unix numbers, if the format names one
	layout string      // the strftime layout, as compileLayout returns it
	format string
	zone   zone
}

// namedFormats are all the formats other than "" and layouts.
var namedFormats = []string{"unix_s", "unix_ms", "unix_us", "unix_ns", unixDays, excel, dotnetTicks, filetime}

// New returns a parser. The format is one of:
//
//   - "": a time in a form that has only one reading. That covers RFC 3339, ISO
//     8601, dates with English month names, and what common languages and logs
//     print. A number is a Unix time whose unit follows from its size: seconds
//     below 1e11, milliseconds below 1e14, microseconds below 1e17, and then
//     nanoseconds.
//   - "unix_s", "unix_ms", "unix_us" or "unix_ns": a Unix time in that unit.
//   - "unix_days": days since 1970-01-01.
//   - "excel": a spreadsheet's serial date, which is days since 1899-12-30.
//   - "dotnet_ticks": .NET ticks, which are 100 ns each since 0001-01-01.
//   - "filetime": a Windows FILETIME, which is 100 ns each since 1601-01-01 UTC.
//   - A strftime layout of %Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %s %z
//     %Z %F %D %T %R and %%. It must have a month and a day, or %j or %s. If it has
//     no year, use ParseNear.
//
// A time that names no zone is in location, or in UTC if location is nil. That
// includes "unix_days", "excel" and "dotnet_ticks". A local time that occurs
// twice is the earlier one, and one that the clocks skip is read with the offset
// from before the change. The location also settles an abbreviation such as CST.
// To load a location in Wasm, import time/tzdata.
func New(format string, location *time.Location) (*Parser, error) {
	p := &Parser{format: format}
	if location != time.UTC {
		p.zone.location = location
	}
	for i := range units {
		if format == units[i].format {
			p.unit = &units[i]
			p.ranges = []unixRange{{0, uint64(p.unit.most) + 1, p.unit.nanos}}
		}
	}
	switch {
	case format == "":
		p.detect, p.ranges = true, rangesBySize
	case strings.Contains(format, "%"):
		layout, used, err := compileLayout(format)
		if err != nil {
			return nil, err
		}
		p.layout, p.noYear = layout, !used.has("Yys")
	case !slices.Contains(namedFormats, format):
		return nil, unknownFormat(format)
	}
	return p, nil
}

// parse reads any text that Parse's fast path leaves.
func (p *Parser) parse(text []byte) (int64, error) {
	text = bytes.TrimSpace(text)
	if p.noYear {
		return 0, errors.New("the time format " + strconv.Quote(p.format) + " has no year, and there is no arrival time to take it from")
	}
	if p.layout != "" {
		var c civil
		if !c.readLayout(text, p.layout) {
			return 0, p.layoutMismatch()
		}
		return c.instant(&p.zone)
	}
	var d decimal
	switch {
	case d.read(text):
		return p.parseNumber(&d)
	case p.detect:
		return p.parseText(text)
	case hasDecimalComma(text):
		return 0, errDecimalComma
	}
	return 0, errors.New("the time format " + p.format + " needs a number")
}

func (p *Parser) layoutMismatch() error {
	return errors.New("it does not fit the time format " + strconv.Quote(p.format))
}

// ParseInt is a fast path that returns what Parse returns for the digits of n.
// Unless n is a Unix time from 1970 to 2261, it reports false, and the caller must use Parse.
func (p *Parser) ParseInt(n int64) (t int64, ok bool) {
	for i := range p.ranges {
		if r := &p.ranges[i]; uint64(n-r.from) < r.count {
			return n * r.nanos, true
		}
	}
	return 0, false
}

func (p *Parser) parseNumber(d *decimal) (t int64, err error) {
	switch {
	case p.detect:
		t, err = d.unixTime(d.unit())
	case p.unit != nil:
		t, err = d.unixTime(p.unit)
	default:
		t, err = d.otherTime(p.format, &p.zone)
	}
	if err != nil && d.likelyFormat() != "" {
		return 0, errors.New(err.Error() + "; its size suggests the format " + d.likelyFormat())
	}
	return t, err
}

// LikelyFormat returns the Unix format under which text is a time from 2001 to
// 2099, or "" if there is none. Use it to notice that the wrong unit was set.
func LikelyFormat(text []byte) string {
	var d decimal
	if !d.read(bytes.TrimSpace(text)) {
		return ""
	}
	return d.likelyFormat()
}
