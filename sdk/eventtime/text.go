package eventtime

import (
	"bytes"
	"errors"
)

var (
	errNotATime   = errors.New("not a time: write RFC 3339 (2026-03-01T10:00:00Z) or a Unix number, or set a time format")
	errDayOrMonth = errors.New(`day and month are never guessed: set a time format such as "%d/%m/%Y %H:%M:%S" or "%m/%d/%Y %H:%M:%S"`)
	errShortYear  = errors.New(`a year of two digits could also be the day: set a time format such as "%d-%b-%y %H:%M:%S"`)
	errNoYear     = errors.New(`it has no year: set a time format such as "%b %e %H:%M:%S", which takes the year from the arrival time`)
	errNoDate     = errors.New("it is a time of day without a date")
)

var (
	months = []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}
	weekdays = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
)

// parseText reads a time that is not a number, when there is no format.
func (p *Parser) parseText(text []byte) (int64, error) {
	if n := len(text); n > 2 && text[0] == '[' && text[n-1] == ']' { // Apache's logs put the time in brackets.
		text = text[1 : n-1]
	}
	r := textReader{scanner: scanner{text: text}}
	if r.peek() == '/' || r.peek() == '\\' {
		return parseDotnetDate(text)
	}
	r.read()
	switch {
	case !r.done():
		return 0, explainText(text)
	case r.yearDigits == 0:
		return 0, errNoYear
	case r.yearDigits == 2 && !r.hasWeekday && (!r.hasZone() || text[1] != ' ' && text[2] != ' '):
		// RFC 822 and RFC 850 put the day first. Their times have a weekday, or else a space after the day and a zone.
		return 0, errShortYear
	}
	return r.time.instant(&p.zone)
}

// explainText says why textReader could not read a text.
func explainText(text []byte) error {
	s := scanner{text: text}
	s.number(1, 2)
	isClock := s.take(':')
	isDate := !isClock && s.oneOf("/.-")
	s.number(1, 2)
	switch {
	case hasDecimalComma(text):
		return errDecimalComma
	case !s.failed && isDate && s.oneOf("/.-"):
		return errDayOrMonth
	case !s.failed && isClock && len(bytes.Trim(text, "0123456789:., APMapm")) == 0:
		return errNoDate
	}
	return errNotATime
}

// parseDotnetDate reads /Date(1772359205000+0100)/. The number is milliseconds in UTC, whatever the offset is.
func parseDotnetDate(text []byte) (int64, error) {
	s := scanner{text: bytes.Trim(text, `\/`)}
	s.require(s.literal("Date("))
	start := s.i
	s.take('-')
	s.skipDigits()
	var d decimal
	s.require(d.read(s.text[start:s.i]))
	if s.atSign() {
		s.offset(false)
	}
	if !s.take(')') || !s.done() {
		return 0, errNotATime
	}
	return d.unixTime(&units[1])
}

// textReader reads the forms that need no format. Each is an optional weekday, a
// date, an optional time of day and an optional zone. A date either starts with
// a year of four digits or names its month, so day and month are never guessed.
type textReader struct {
	scanner
	time       civil
	yearDigits int // 0 until the year is read
	hasWeekday bool
}

func (r *textReader) read() {
	if r.atLetter() && r.name(weekdays) > 0 {
		r.hasWeekday = true
		r.take('.')
		r.take(',')
		r.spaces()
	}
	digits, _ := r.digitsAhead()
	if digits >= 4 {
		r.readYearFirst()
	} else {
		r.readDayAndMonth()
		r.readYear()
	}
	if r.failed {
		return
	}
	if r.takeClockSeparator(digits == len("20060102")) {
		r.readClock()
	}
	r.readZone()
	if r.yearDigits == 0 && r.spaces() { // C's asctime and Unix's date put the year last.
		r.time.year, r.yearDigits = r.number(4, 4), 4
		r.readZone()
	}
}

// readYearFirst reads 2026-03-01, 2026-Mar-01, 2026-W09-7 and 2026-060, and ISO 8601's forms of them without hyphens.
func (r *textReader) readYearFirst() {
	t := &r.time
	t.year, r.yearDigits = r.number(4, 4), 4
	separator := r.peek()
	separated := r.oneOf("-/.: ")
	iso := !separated || separator == '-'
	digits, _ := r.digitsAhead()
	switch {
	case iso && r.take('W'):
		t.calendar, t.week = byWeek, r.number(2, 2)
		r.require(!separated || r.take('-'))
		t.weekday = r.number(1, 1)
	case iso && digits == 3:
		t.calendar, t.yearDay = byOrdinal, r.number(3, 3)
	case !separated:
		t.month, t.day = r.number(2, 2), r.number(2, 2)
	default:
		if digits > 0 {
			t.month = r.number(1, 2)
		} else {
			r.readMonthName()
		}
		r.require(r.take(separator))
		t.day = r.number(1, 2)
	}
}

// readDayAndMonth reads "1 March", "01-Mar", "01MAR", "Mar. 1" and "March 1st".
func (r *textReader) readDayAndMonth() {
	if r.atDigit() {
		r.readDay()
		r.takeDateSeparator()
		r.readMonthName()
		return
	}
	r.readMonthName()
	r.takeDateSeparator()
	r.readDay()
	r.require(!r.atDigit())
}

func (r *textReader) readDay() {
	r.time.day = r.number(1, 2)
	_ = r.word("st") || r.word("nd") || r.word("rd") || r.word("th")
}

func (r *textReader) readMonthName() {
	r.time.month = r.name(months)
	r.require(r.time.month > 0)
	if r.time.month == 9 {
		r.word("t") // Sept
	}
}

func (r *textReader) takeDateSeparator() {
	r.oneOf("-/.,")
	r.spaces()
}

// readYear reads the year after a day and a month. It takes nothing if the time of day comes first.
func (r *textReader) readYear() {
	start := r.i
	r.takeDateSeparator()
	switch digits, next := r.digitsAhead(); {
	case digits == 4:
		r.time.year, r.yearDigits = r.number(4, 4), 4
	case digits == 2 && next != ':':
		r.time.year, r.yearDigits = fullYear(r.number(2, 2)), 2
	default:
		r.i = start
	}
}

// fullYear places a year of two digits from 1969 to 2068, as POSIX does.
func fullYear(short int) int { return 1969 + (short+31)%100 }

// takeClockSeparator takes what stands between the date and the time of day. It reports false if no time of day follows.
func (r *textReader) takeClockSeparator(compactDate bool) bool {
	start := r.i
	switch {
	case r.oneOf("Tt_:"):
	case compactDate && r.take('-'):
		// FIX writes 20260301-10:00:05. Without seconds, the hyphen could be an offset's sign.
		if digits, next := r.digitsAhead(); digits != 6 && (next != ':' || len(r.text)-r.i < len("15:04:05")) {
			r.i = start
		}
	default:
		r.take(',')
		if r.spaces() && (r.word("at") || r.take('@')) {
			r.spaces()
		}
	}
	if r.i == start || !r.atDigit() {
		r.i = start
		return false
	}
	return true
}

// readClock reads 10:00, 10:00:05.25, 1000 and 100005.25, with or without AM or PM. An hour alone needs AM or PM, or a T before it.
func (r *textReader) readClock() {
	t := &r.time
	afterT := r.text[r.i-1]|0x20 == 't'
	digits, next := r.digitsAhead()
	hasSeconds := digits == 6
	t.hour = r.number(1, 2)
	switch {
	case r.take(':'):
		t.minute = r.number(2, 2)
		hasSeconds = r.take(':')
	case digits == 4, digits == 6:
		t.minute = r.number(2, 2)
	}
	if hasSeconds {
		t.second = r.number(2, 2)
		if r.oneOf(".,") {
			t.nanos = r.fraction()
		}
	}
	r.readHalfOfDay()
	hourAlone := digits <= 2 && next != ':'
	r.require(!r.atDigit() && (!hourAlone || t.twelveHour || afterT && digits == 2))
}

func (r *textReader) readHalfOfDay() {
	start := r.i
	r.spaces()
	afternoon := r.peek()|0x20 == 'p'
	if r.oneOf("AaPp") && (r.word("m") || r.literal(".m.") || r.literal(".M.")) && !r.atLetter() {
		r.time.twelveHour, r.time.afternoon = true, afternoon
		return
	}
	r.i = start
}

func (r *textReader) hasZone() bool { return r.time.hasOffset || r.time.zoneName != nil }

// readZone reads an offset, a zone's name, or both. It takes nothing if neither comes next, or if the zone is already known.
func (r *textReader) readZone() {
	t := &r.time
	if r.hasZone() || r.i == len(r.text) {
		return
	}
	start := r.i
	r.spaces()
	switch {
	case r.atSign():
		r.readOffset(false)
	case r.word("utc") || r.word("ut") || r.word("gmt"):
		t.hasOffset = true
		r.readOffsetAfterName(true)
	case r.oneOf("Zz"):
		t.hasOffset = true
	default:
		bracketed := r.take('[')
		t.zoneName = r.zoneName()
		if t.zoneName == nil {
			r.i = start
			return
		}
		r.require(!bracketed || r.take(']'))
		r.readOffsetAfterName(false)
	}
	if t.hasOffset {
		r.skipZoneRemarks()
	}
}

// readOffsetAfterName reads the offset of GMT+0100 or of CET +01:00, if there is one.
func (r *textReader) readOffsetAfterName(shortHour bool) {
	start := r.i
	r.spaces()
	if r.atSign() {
		r.readOffset(shortHour)
	} else {
		r.i = start
	}
}

// readOffset reads an offset, which may have seconds.
func (r *textReader) readOffset(shortHour bool) {
	negative := r.peek() == '-'
	r.time.offset, r.time.hasOffset = r.offset(shortHour), true
	if r.take(':') {
		seconds := r.number(2, 2)
		r.require(seconds < 60)
		if negative {
			seconds = -seconds
		}
		r.time.offset += seconds
	}
}

// skipZoneRemarks takes what may follow an offset and does not change the time: Java's [Europe/Paris],
// JavaScript's (Central European Standard Time), and Go's CET or +04 and its monotonic clock reading m=+0.25.
func (r *textReader) skipZoneRemarks() {
	for r.i < len(r.text) {
		start := r.i
		spaced := r.spaces()
		switch {
		case r.enclosed('[', ']') || r.enclosed('(', ')'):
		case spaced && r.zoneName() != nil:
		case spaced && r.atSign():
			r.require(r.offset(false) == r.time.offset)
		case spaced && r.literal("m="):
			var d decimal
			r.require(d.read(r.text[r.i:]))
			r.i = len(r.text)
		default:
			r.i = start
			return
		}
	}
}
