package eventtime

import (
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
	yearDay                     int // from 1; if it is set, it replaces the month and the day
	hour, minute, second, nanos int
	offset                      int
	hasOffset                   bool
}

// readISO reads RFC 3339 and its variants, all of which start with the year.
func (c *civil) readISO(text []byte) bool {
	s := scanner{text: text}
	if !c.readToSeconds(&s) {
		return s.done()
	}
	if s.take('.') || s.take(',') {
		c.nanos = s.fraction()
	}
	c.readZone(&s)
	return s.done()
}

// readToSeconds reports false if the text has no seconds.
func (c *civil) readToSeconds(s *scanner) bool {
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

// daysSince1970 takes a year after 0. It counts years from March, which puts
// the leap day last, and so month 13 is the next January.
func daysSince1970(year, month, day uint32) int64 {
	if month < 3 {
		year, month = year-1, month+12
	}
	centuries := year / 100
	return int64(year*365+year/4-centuries+centuries/4+(month*979-2919)/32+day) - 719469
}

// daysBeforeMonth takes a month from 1 to 13.
func daysBeforeMonth(year, month int) int {
	return int(daysSince1970(uint32(year), uint32(month), 1) - daysSince1970(uint32(year), 1, 1))
}

func (c *civil) instant(z *zone) (int64, error) {
	if c.year == 0 {
		return 0, errRange
	}
	if c.yearDay > 0 {
		c.month = 12
		for daysBeforeMonth(c.year, c.month) >= c.yearDay {
			c.month--
		}
		c.day = c.yearDay - daysBeforeMonth(c.year, c.month)
	}
	if c.month < 1 || c.month > 12 || c.day < 1 || c.day > daysBeforeMonth(c.year, c.month+1)-daysBeforeMonth(c.year, c.month) {
		return 0, errDate
	}
	if c.hour > 23 || c.minute > 59 || c.second > 60 {
		return 0, errClock
	}
	if c.second == 60 { // a leap second stays in its minute
		c.second, c.nanos = 59, 1e9-1
	}
	days := daysSince1970(uint32(c.year), uint32(c.month), uint32(c.day))
	seconds := days*secondsPerDay + int64(c.hour*3600+c.minute*60+c.second-c.offset)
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
