package eventtime

import (
	"errors"
	"math"
)

var (
	errRange = errors.New("it lies outside the years 1678 to 2261")
	errDate  = errors.New("there is no such date")
	errClock = errors.New("there is no such time of day")
)

const secondsPerDay = 86400

// calendar is a way to name a day within its year.
type calendar uint8

const (
	byMonth   calendar = iota // a month and a day of that month
	byWeek                    // an ISO 8601 week and a day of that week, from Monday
	byOrdinal                 // a day of the year
)

// civil holds the parts of a time as they are written. They are not yet checked.
type civil struct {
	calendar                    calendar
	year, month, day            int
	week, weekday, yearDay      int
	hour, minute, second, nanos int
	twelveHour, afternoon       bool
	unix                        int64 // the value of %s, which replaces the date and the time of day
	hasUnix                     bool
	offset                      int // in seconds east of UTC
	hasOffset                   bool
	zoneName                    []byte // used only if there is no offset
}

// daysSince1970 needs a year after 0. It starts each year in March, so that the
// leap day comes last. Month 13 is January of the next year.
func daysSince1970(year, month, day uint32) int64 {
	if month < 3 {
		year, month = year-1, month+12
	}
	centuries := year / 100
	return int64(year*365+year/4-centuries+centuries/4+(month*979-2919)/32+day) - 719469
}

// days returns the date as days since 1970, and reports whether there is such a date.
func (c *civil) days() (int64, bool) {
	firstOf := func(month int) int64 { return daysSince1970(uint32(c.year), uint32(month), 1) }
	switch c.calendar {
	case byWeek:
		// A week belongs to the year of its Thursday, and 1970-01-01 was a Thursday.
		thursday := firstOf(1) + (7-firstOf(1)%7)%7 + int64(c.week-1)*7
		return thursday + int64(c.weekday-4), c.week >= 1 && thursday < firstOf(13) && c.weekday >= 1 && c.weekday <= 7
	case byOrdinal:
		days := firstOf(1) + int64(c.yearDay-1)
		return days, c.yearDay >= 1 && days < firstOf(13)
	default:
		days := firstOf(c.month) + int64(c.day-1)
		return days, c.month >= 1 && c.month <= 12 && c.day >= 1 && days < firstOf(c.month+1)
	}
}

// instant checks the parts, and returns the time in nanoseconds since 1970.
func (c *civil) instant(z *zone) (int64, error) {
	if c.hasUnix {
		return toNanos(c.unix, int64(c.nanos))
	}
	if c.year == 0 {
		return 0, errRange
	}
	days, ok := c.days()
	if !ok {
		return 0, errDate
	}
	if c.hour > 23 || c.minute > 59 || c.second > 60 || c.twelveHour && (c.hour < 1 || c.hour > 12) {
		return 0, errClock
	}
	hour, second, nanos := c.hour, c.second, c.nanos
	if c.twelveHour {
		hour %= 12
		if c.afternoon {
			hour += 12
		}
	}
	if second == 60 { // A leap second becomes the last nanosecond of its minute.
		second, nanos = 59, 1e9-1
	}
	seconds := days*secondsPerDay + int64(hour*3600+c.minute*60+second)
	switch {
	case c.hasOffset:
		seconds -= int64(c.offset)
	case c.zoneName != nil:
		offset, err := z.offsetOfName(c.zoneName, seconds)
		if err != nil {
			return 0, err
		}
		seconds -= offset
	case z.location != nil:
		seconds = z.toUTC(seconds)
	}
	return toNanos(seconds, int64(nanos))
}

// toNanos joins seconds since 1970 and the nanoseconds within that second.
func toNanos(seconds, nanos int64) (int64, error) {
	const most = math.MaxInt64 / int64(1e9)
	t := seconds*1e9 + nanos
	// In the first and the last second of the range, an overflow shows as a change of sign.
	if seconds > most || seconds < -most-1 || t^seconds < 0 {
		return 0, errRange
	}
	return t, nil
}
