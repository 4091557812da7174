// Package eventtime reads times as records spell them, and gives nanoseconds
// since 1970. That covers 1677-09-21 to 2262-04-11; a time outside is an
// error. Digits beyond a nanosecond are dropped, towards the earlier time.
package eventtime

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Parser reads times of one format. One with a location is not safe for concurrent use.
type Parser struct {
	ranges []unixRange // for ParseInt
	iso    bool        // the format is ""
	unit   *unit       // of Unix numbers, if the format names one
	layout string      // strftime, with shorthands written out
	noYear bool        // the layout has no year
	format string
	zone   zone
}

// New returns a parser. The format is one of:
//
//   - "": RFC 3339 and its everyday variants, or a Unix number whose unit is
//     told from its size: seconds below 1e11, then milliseconds below 1e14,
//     microseconds below 1e17, and nanoseconds.
//   - "unix_s", "unix_ms", "unix_us" or "unix_ns".
//   - A strftime layout of %Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %z %Z
//     %F %D %T %R and %%, which must settle the month and day. See ParseNear for one without a year.
//
// A time that names no zone is in location, or in UTC if that is nil. Where
// clocks go back it is the earlier of the two; where they skip, it is read as
// if they had not yet. To load a location in Wasm, import time/tzdata.
func New(format string, location *time.Location) (*Parser, error) {
	p := &Parser{format: format}
	if location != time.UTC {
		p.zone.location = location
	}
	for i := range units {
		if format == units[i].format {
			p.unit = &units[i]
			p.ranges = []unixRange{{0, uint64(p.unit.most) + 1, p.unit.nanos}}
			return p, nil
		}
	}
	if format == "" {
		p.iso, p.ranges = true, rangesBySize
		return p, nil
	}
	if !strings.Contains(format, "%") {
		return nil, errors.New(strconv.Quote(format) + ` is not a time format: use unix_s, unix_ms, unix_us, unix_ns or a strftime layout such as "%d/%m/%Y %H:%M:%S"`)
	}
	var err error
	if p.layout, err = expand(format); err != nil {
		return nil, err
	}
	directives := strings.ReplaceAll(p.layout, "%%", "")
	p.noYear = !strings.Contains(directives, "%Y") && !strings.Contains(directives, "%y")
	return p, nil
}

// parse is Parse for any text.
func (p *Parser) parse(text []byte) (int64, error) {
	text = bytes.TrimSpace(text)
	var c civil
	switch {
	case p.noYear:
		return 0, errors.New("the time format " + strconv.Quote(p.format) + " has no year, and there is no arrival time to take it from")
	case p.layout != "":
		if !c.readLayout(text, p.layout) {
			return 0, p.misfit()
		}
	case p.unit != nil || !c.readISO(text):
		return p.parseUnix(text)
	}
	return c.instant(&p.zone)
}

func (p *Parser) misfit() error {
	return errors.New("it does not fit the time format " + strconv.Quote(p.format))
}

// ParseInt is a short cut that gives what Parse gives for the digits of n. It
// reports false, and leaves it to Parse, unless n is a Unix time from 1970 to 2261.
func (p *Parser) ParseInt(n int64) (t int64, ok bool) {
	for i := range p.ranges {
		if r := &p.ranges[i]; uint64(n-r.from) < r.count {
			return n * r.nanos, true
		}
	}
	return 0, false
}

func (p *Parser) parseUnix(text []byte) (int64, error) {
	var d decimal
	if !d.read(text) {
		return 0, p.explain(text)
	}
	u := p.unit
	if u == nil {
		u = d.unit()
	}
	if t, ok := d.scaled(u.digits); ok {
		return t, nil
	}
	cause := "as " + u.name + " since 1970 " + errRange.Error()
	if likely := LikelyFormat(text); likely != "" {
		cause += "; its size suggests the format " + likely
	}
	return 0, errors.New(cause)
}

func (p *Parser) explain(text []byte) error {
	s := scanner{text: text}
	s.number(1, 2)
	separated := s.oneOf("/.-")
	s.number(1, 2)
	switch {
	case bytes.Count(text, []byte(",")) == 1 && len(bytes.Trim(text, "0123456789,-")) == 0:
		return errors.New("it has a decimal comma: write a decimal point")
	case p.unit != nil:
		return errors.New("the time format " + p.format + " needs a number")
	case !s.failed && separated && s.oneOf("/.-"):
		return errors.New(`day and month are never guessed: set a time format such as "%d/%m/%Y %H:%M:%S" or "%m/%d/%Y %H:%M:%S"`)
	}
	return errors.New("not a time: write RFC 3339 (2026-03-01T10:00:00Z) or a Unix number, or set a time format")
}

// LikelyFormat returns the Unix format under which text is a time from 2001 to
// 2099, or "" if there is none. It serves to notice a format that was set wrongly.
func LikelyFormat(text []byte) string {
	const from, to = 978307200e9, 4102444800e9
	var d decimal
	if !d.read(bytes.TrimSpace(text)) {
		return ""
	}
	u := d.unit()
	if t, ok := d.scaled(u.digits); !ok || t < from || t >= to {
		return ""
	}
	return u.format
}
