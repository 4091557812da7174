package eventtime

import (
	"errors"
	"strconv"
	"strings"
)

var (
	months = []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}
	weekdays = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
)

// expand checks a layout and writes out its shorthands.
func expand(format string) (string, error) {
	refuse := func(cause string) (string, error) {
		return "", errors.New("the time format " + strconv.Quote(format) + " " + cause)
	}
	var layout, used []byte
	for i := 0; i < len(format); i++ {
		if format[i] != '%' {
			layout = append(layout, format[i])
			continue
		}
		if i++; i == len(format) {
			return refuse("ends in %: write %% for a percent sign")
		}
		part := format[i-1 : i+1]
		switch format[i] {
		case 'F':
			part = "%Y-%m-%d"
		case 'D':
			part = "%m/%d/%y"
		case 'T':
			part = "%H:%M:%S"
		case 'R':
			part = "%H:%M"
		case 'Y', 'y', 'm', 'b', 'B', 'd', 'e', 'j', 'a', 'A', 'H', 'I', 'p', 'M', 'S', 'f', 'z', 'Z', '%':
		default:
			return refuse("has the unknown directive " + strconv.Quote(part) + ": use %Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %z %Z %F %D %T %R")
		}
		layout, used = append(layout, part...), append(used, part...)
	}
	has := func(directives string) bool { return strings.ContainsAny(string(used), directives) }
	switch {
	case !has("j") && !has("mbB"):
		return refuse("has no month: add %m (%M is the minute)")
	case !has("j") && !has("de"):
		return refuse("has no day: add %d")
	case has("I") != has("p"):
		return refuse("needs %I and %p together: or use %H for hours from 0 to 23")
	}
	return string(layout), nil
}

// readLayout reads text by a layout that expand returned.
func (c *civil) readLayout(text []byte, layout string) bool {
	s := scanner{text: text}
	afternoon := 0
	for i := 0; i < len(layout) && !s.failed; i++ {
		if layout[i] != '%' {
			s.require(s.take(layout[i]) || layout[i] == ' ' && (i == 0 || i == len(layout)-1 || layout[i-1] == ' '))
			for layout[i] == ' ' && s.peek() == ' ' {
				s.i++
			}
			continue
		}
		i++
		// Digits with nothing between them can be told apart only by their count.
		least := 1
		if i+2 < len(layout) && layout[i+1] == '%' && strings.IndexByte("YymdejHIMSf", layout[i+2]) >= 0 || s.i > 0 && text[s.i-1]-'0' < 10 {
			least = 2
		}
		switch layout[i] {
		case 'Y':
			c.year = s.number(4, 4)
		case 'y':
			c.year = 1969 + (s.number(2, 2)+31)%100
		case 'm':
			c.month = s.number(least, 2)
		case 'b', 'B':
			c.month = s.name(months)
		case 'd':
			c.day = s.number(least, 2)
		case 'e':
			s.take(' ')
			c.day = s.number(1, 2)
		case 'j':
			c.yearDay = s.number(3, 3)
			s.require(c.yearDay > 0)
		case 'a', 'A':
			s.name(weekdays)
		case 'H':
			c.hour = s.number(least, 2)
		case 'I':
			hour := s.number(least, 2)
			s.require(hour >= 1 && hour <= 12)
			c.hour = hour % 12
		case 'p':
			if s.word("pm") {
				afternoon = 12
			} else {
				s.require(s.word("am"))
			}
		case 'M':
			c.minute = s.number(2, 2)
		case 'S':
			c.second = s.number(2, 2)
		case 'f':
			c.nanos = s.fraction()
		case 'z', 'Z':
			c.offset, c.hasOffset = s.offset(), true
		case '%':
			s.require(s.take('%'))
		}
	}
	c.hour += afternoon
	return s.done()
}
