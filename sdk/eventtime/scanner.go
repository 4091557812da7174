package eventtime

import (
	"bytes"
	"strings"
)

// scanner reads a text from left to right. Once a required part is missing, failed stays set.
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

func (s *scanner) atLetter() bool { return (s.peek()|0x20)-'a' < 26 }

func (s *scanner) atSign() bool { return s.peek() == '+' || s.peek() == '-' }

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

// word takes the given lower-case word, which the text may have in any case.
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

// name takes one of names, whole or cut to three letters, and returns its position from 1. It returns 0 if there is none.
func (s *scanner) name(names []string) int {
	for k, name := range names {
		if s.word(name) || s.word(name[:3]) {
			return k + 1
		}
	}
	return 0
}

// literal takes exactly the given text.
func (s *scanner) literal(want string) bool {
	if len(s.text)-s.i < len(want) || string(s.text[s.i:s.i+len(want)]) != want {
		return false
	}
	s.i += len(want)
	return true
}

// spaces takes any number of spaces, and reports whether there was one. That
// includes no-break spaces, which Java and JavaScript print before AM and PM.
func (s *scanner) spaces() bool {
	start := s.i
	for s.take(' ') || s.peek() >= 0x80 && (s.literal("\u00a0") || s.literal("\u202f")) {
		continue
	}
	return s.i > start
}

// enclosed takes a text from an opening to a closing bracket.
func (s *scanner) enclosed(opening, closing byte) bool {
	if s.peek() != opening {
		return false
	}
	length := bytes.IndexByte(s.text[s.i:], closing) + 1
	s.i += length
	return length > 0
}

// digitsAhead counts the digits that come next, and returns the byte after them. It takes nothing.
func (s *scanner) digitsAhead() (count int, next byte) {
	ahead := *s
	count = ahead.skipDigits()
	return count, ahead.peek()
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
