package eventtime

import "strings"

// numeric lists the directives that read digits.
const numeric = "YymdejHIMSfs"

// readLayout reads text by a layout that compileLayout returned.
func (c *civil) readLayout(text []byte, layout string) bool {
	s := scanner{text: text}
	for i := 0; i < len(layout) && !s.failed; i++ {
		switch layout[i] {
		case '%':
			i++
			c.readDirective(&s, layout[i], layout[i+1:])
		case ' ':
			// One space matches several. The text is trimmed, so a space at either end of the layout needs no match.
			s.require(s.spaces() || i == 0 || i == len(layout)-1 || layout[i-1] == ' ')
		default:
			s.require(s.take(layout[i]))
		}
	}
	return s.done()
}

// readDirective reads one directive. The rest of the layout is in rest.
func (c *civil) readDirective(s *scanner, letter byte, rest string) {
	digitsFollow := len(rest) > 1 && rest[0] == '%' && strings.IndexByte(numeric, rest[1]) >= 0
	switch letter {
	case 'Y':
		c.year = s.number(4, 4)
	case 'y':
		c.year = fullYear(s.number(2, 2))
	case 'm':
		c.month = s.paddedNumber(2, digitsFollow)
	case 'b', 'B':
		c.month = s.name(months)
		s.require(c.month > 0)
	case 'd':
		c.day = s.paddedNumber(2, digitsFollow)
	case 'e':
		s.take(' ')
		c.day = s.number(1, 2)
	case 'j':
		c.calendar, c.yearDay = byOrdinal, s.paddedNumber(3, digitsFollow)
	case 'a', 'A':
		s.require(s.name(weekdays) > 0)
	case 'H', 'I':
		c.hour, c.twelveHour = s.paddedNumber(2, digitsFollow), letter == 'I'
	case 'p':
		c.afternoon = s.word("pm")
		s.require(c.afternoon || s.word("am"))
	case 'M':
		c.minute = s.paddedNumber(2, digitsFollow)
	case 'S':
		c.second = s.paddedNumber(2, digitsFollow)
	case 'f':
		c.nanos = s.fraction()
	case optionalFraction:
		if s.take('.') {
			c.nanos = s.fraction()
		}
	case 's':
		start := s.i
		s.skipDigits()
		var d decimal
		s.require(d.read(s.text[start:s.i]))
		c.unix, c.hasUnix = d.scaled(0)
		s.require(c.hasUnix)
	case 'z', 'Z':
		c.readLayoutZone(s, rest == "" || rest[0] == ' ')
	case '%':
		s.require(s.take('%'))
	}
}

// paddedNumber takes a number of at most width digits. It may be shorter, or padded with a space,
// unless it touches other digits: then only the count of digits shows where it ends.
func (s *scanner) paddedNumber(width int, digitsFollow bool) int {
	s.take(' ')
	if digitsFollow || s.i > 0 && s.text[s.i-1]-'0' < 10 {
		return s.number(width, width)
	}
	return s.number(1, width)
}

// readLayoutZone reads %z or %Z. If a layout has both, an offset counts for more than a name.
func (c *civil) readLayoutZone(s *scanner, endsWord bool) {
	switch {
	case s.atSign():
		c.offset, c.hasOffset = s.offset(false), true
	case s.word("utc") || s.word("gmt"):
		c.hasOffset = true
		if endsWord && s.atSign() {
			c.offset = s.offset(true)
		}
	case s.oneOf("Zz"):
		c.hasOffset = true
	default:
		c.zoneName = s.zoneName()
		s.require(c.zoneName != nil)
	}
}
