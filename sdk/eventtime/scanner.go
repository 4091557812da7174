package eventtime

import "strings"

// scanner walks a text. Once a required part is not there, failed stays set.
type scanner struct {
	text   []byte
	i      int
	failed bool
}

func (s *scanner) done() bool { return !s.failed && s.i == len(s.text) }

func (s *scanner) peek() byte {
	if s.i < len(s.text) {
		return s.text[s.i]
	}
	return 0
}

func (s *scanner) atDigit() bool { return s.peek()-'0' < 10 }

func (s *scanner) take(c byte) bool {
	if s.i >= len(s.text) || s.text[s.i] != c {
		return false
	}
	s.i++
	return true
}

func (s *scanner) require(ok bool) { s.failed = s.failed || !ok }

func (s *scanner) oneOf(set string) bool {
	if strings.IndexByte(set, s.peek()) < 0 {
		return false
	}
	s.i++
	return true
}

// word takes a lower-case word, written in any case.
func (s *scanner) word(lower string) bool {
	if len(s.text)-s.i < len(lower) {
		return false
	}
	for k := range len(lower) {
		if s.text[s.i+k]|0x20 != lower[k] {
			return false
		}
	}
	s.i += len(lower)
	return true
}

// name takes one of names, whole or cut to three letters, and returns its number from 1.
func (s *scanner) name(names []string) int {
	for k, name := range names {
		if s.word(name) || s.word(name[:3]) {
			return k + 1
		}
	}
	s.failed = true
	return 0
}

func (s *scanner) sign() int {
	if s.take('-') {
		return -1
	}
	s.take('+')
	return 1
}

func (s *scanner) skipDigits() (count int) {
	for ; s.atDigit(); s.i++ {
		count++
	}
	return count
}

func (s *scanner) number(least, most int) (n int) {
	start := s.i
	for ; s.i-start < most && s.atDigit(); s.i++ {
		n = n*10 + int(s.text[s.i]-'0')
	}
	s.require(s.i-start >= least)
	return n
}

var nanosPerDigit = [...]int{1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1}

// fraction takes the digits after a point, and returns them as nanoseconds.
func (s *scanner) fraction() int {
	start := s.i
	n := s.number(1, 9) * nanosPerDigit[s.i-start]
	s.skipDigits()
	return n
}

// offset takes Z, UTC, GMT, +01, +0100 or +01:00, and returns seconds east of UTC.
func (s *scanner) offset() int {
	if c := s.peek(); c != '+' && c != '-' {
		s.require(s.take('Z') || s.take('z') || s.word("utc") || s.word("gmt"))
		return 0
	}
	sign, minutes := s.sign(), 0
	hours := s.number(2, 2)
	if s.take(':') || s.atDigit() {
		minutes = s.number(2, 2)
	}
	s.require(hours < 24 && minutes < 60)
	return sign * (hours*3600 + minutes*60)
}
