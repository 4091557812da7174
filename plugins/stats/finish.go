package main

import (
	"bytes"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/wasmark/wasmark/abi"
)

func (s *stats) finish(dst []byte, w *abi.Window) ([]byte, error) {
	if !s.load(w.Accumulator) {
		return nil, errAccumulator
	}
	separator := byte('{')
	for i := range s.cells {
		a := &s.aggregates[i]
		dst = s.cells[i].appendJSON(a, append(append(dst, separator), a.member...))
		separator = ','
	}
	return append(dst, '}'), nil
}

func (c *cell) appendJSON(a *aggregate, dst []byte) []byte {
	switch f := a.function; {
	case f == countAll || f == countOf:
		return strconv.AppendUint(dst, c.n, 10)
	case c.n == 0 && len(c.picks) == 0, f == stddevOf && c.n == 1:
		return append(dst, "null"...)
	case f == sumOf && c.hasFloats():
		return appendFloat(dst, c.total())
	case f == avgOf:
		return appendFloat(dst, c.total()/float64(c.n))
	case f == stddevOf:
		return appendFloat(dst, math.Sqrt(c.squares/float64(c.n-1)))
	case f == firstOf || f == lastOf:
		return appendCopy(dst, c.picks[0].json)
	case f == topOf:
		return c.appendRanking(a, dst)
	}
	return c.number.appendJSON(dst)
}

func (c *cell) appendRanking(a *aggregate, dst []byte) []byte {
	separator := byte('[')
	for i := range c.picks {
		p := &c.picks[i]
		dst = append(dst, separator, '{')
		if a.of != a.by {
			dst = append(appendCopy(append(dst, a.ofMember...), p.json), ',')
		}
		dst = append(p.by.appendJSON(append(dst, a.byMember...)), '}')
		separator = ','
	}
	return append(dst, ']')
}

// appendCopy appends JSON from a record, as UTF-8 on one line. In valid JSON
// a control byte can only be white space.
func appendCopy(dst, json []byte) []byte {
	if !utf8.Valid(json) {
		json = bytes.ToValidUTF8(json, []byte("\uFFFD"))
	}
	for _, c := range json {
		if c >= ' ' {
			dst = append(dst, c)
		}
	}
	return dst
}
