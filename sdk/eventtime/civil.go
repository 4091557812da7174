package eventtime

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

var (
	errRange = errors.New("it lies outside the years 1678 to 2261")
	errDate  = errors.New("there is no such date")
	errClock = errors.New("there is no such time of day")
)

const secondsPerDay = 86400

// civil is a time as it is written, not yet checked.
type civil struct {
	year, month, day            int
	hour, minute, second, nanos int
	offset                      int
	hasOffset                   bool
}

// readISO reads RFC 3339 and its variants, all of which start with the year.
func (c *civil) readISO(text []byte) bool {
	s := scanner{text: text}
	if c.readFull(text) {
		s.i = len("2006-01-02T15:04:05")
	} else if !c.readShort(&s) {
		return s.done()
	}
	if s.take('.') || s.take(',') {
		c.nanos = s.fraction()
	}
	c.readZone(&s)
	return s.done()
}

// readFull reads the usual start, up to the seconds, a word at a time.
func (c *civil) readFull(text []byte) bool {
	if len(text) < 19 || text[10] != 'T' && text[10] != ' ' {
		return false
	}
	// Against a pattern of zeros each digit leaves its value and each separator nothing.
	date := binary.LittleEndian.Uint64(text) ^ 0x2d30302d30303030       // 0000-00-
	day := uint64(binary.LittleEndian.Uint16(text[8:])) ^ 0x3030        // 00
	clock := binary.LittleEndian.Uint64(text[11:]) ^ 0x30303a30303a3030 // 00:00:00
	const aboveNine, highs = 0x7676767676767676, 0x8080808080808080
	bad := (date | (date + aboveNine) | day | (day + aboveNine) | clock | (clock + aboveNine)) & highs
	if bad|date&0xff0000ff00000000|clock&0x0000ff0000ff0000 != 0 {
		return false
	}
	date, day, clock = date*10+date>>8, day*10+day>>8, clock*10+clock>>8
	c.year, c.month, c.day = int(date&0xff*100+date>>16&0xff), int(date>>40&0xff), int(day&0xff)
	c.hour, c.minute, c.second = int(clock&0xff), int(clock>>24&0xff), int(clock>>48&0xff)
	return true
}

// readShort reads any other start, and reports whether it reached the seconds.
func (c *civil) readShort(s *scanner) bool {
	c.year = s.number(4, 4)
	separator := s.peek()
	if s.require(s.oneOf("-/")); s.failed {
		return false
	}
	c.month = s.number(1, 2)
	s.require(s.take(separator))
	c.day = s.number(1, 2)
	if !s.oneOf("Tt ") {
		return false
	}
	c.hour = s.number(1, 2)
	s.require(s.take(':'))
	c.minute = s.number(2, 2)
	if !s.take(':') {
		c.readZone(s)
		return false
	}
	c.second = s.number(2, 2)
	return true
}

func (c *civil) readZone(s *scanner) {
	if s.i < len(s.text) {
		s.take(' ')
		c.offset, c.hasOffset = s.offset(), true
	}
}

func isLeap(year int) bool { return year%4 == 0 && (year%100 != 0 || year%400 == 0) }

var daysBefore = [...]int{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// daysBeforeMonth takes a month from 1 to 13.
func daysBeforeMonth(year, month int) int {
	if month > 2 && isLeap(year) {
		return daysBefore[month-1] + 1
	}
	return daysBefore[month-1]
}

func (c *civil) instant(z *zone) (int64, error) {
	if c.month < 1 || c.month > 12 || c.day < 1 {
		return 0, errDate
	}
	yearDay := daysBeforeMonth(c.year, c.month) + c.day
	if c.day > 28 && yearDay > daysBeforeMonth(c.year, c.month+1) {
		return 0, errDate
	}
	if c.hour > 23 || c.minute > 59 || c.second > 60 {
		return 0, errClock
	}
	if c.second == 60 { // a leap second stays in its minute
		c.second, c.nanos = 59, 1e9-1
	}
	const daysTo1970 = 719162
	years := c.year - 1
	days := years*365 + years/4 - years/100 + years/400 + yearDay - 1 - daysTo1970
	seconds := int64(days)*secondsPerDay + int64(c.hour*3600+c.minute*60+c.second-c.offset)
	if !c.hasOffset && z.location != nil {
		seconds = z.toUTC(seconds)
	}
	// In the two outermost seconds an overflow shows as a change of sign.
	t := seconds*1e9 + int64(c.nanos)
	if most := math.MaxInt64 / int64(1e9); seconds > most || seconds < -most-1 || t^seconds < 0 {
		return 0, errRange
	}
	return t, nil
}

// zone turns local times into UTC. Looking an offset up is slow, so it keeps
// the last one with the local times that are well clear of any change.
type zone struct {
	location         *time.Location
	from, to, offset int64
}

func (z *zone) toUTC(local int64) int64 {
	if z.from <= local && local < z.to {
		return local - z.offset
	}
	before, after := z.offsetAt(local-secondsPerDay), z.offsetAt(local+secondsPerDay)
	if before != after {
		if z.offsetAt(local-before) != before && z.offsetAt(local-after) == after {
			return local - after
		}
		return local - before
	}
	start, end := time.Unix(local, 0).In(z.location).ZoneBounds()
	z.from, z.to, z.offset = start.Unix()+2*secondsPerDay, end.Unix()-2*secondsPerDay, z.offsetAt(local)
	if end.IsZero() {
		z.to = math.MaxInt64
	}
	return local - z.offset
}

func (z *zone) offsetAt(seconds int64) int64 {
	_, offset := time.Unix(seconds, 0).In(z.location).Zone()
	return int64(offset)
}
