package main

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/wasmark/wasmark/abi"
)

// maxPlain is the most that finish writes for a plain cell, with room for a whole word after it.
const maxPlain = len("-9223372036854775808") + 8

func (s *stats) finish(dst []byte, w *abi.Window) ([]byte, error) {
	stored, aggregates := w.Accumulator, s.aggregates
	if len(stored) == 0 {
		stored, _ = s.add(nil, &abi.Group{})
	}
	if s.resultSize > cap(dst)-len(dst) {
		dst = slices.Grow(dst, s.resultSize)
	}
	from, i := 0, len(dst)
	for k := range aggregates {
		a := &aggregates[k]
		member := a.member
		for j := 0; j < len(member); j += 8 {
			put64(dst, i+j, get64(member, j))
		}
		i += len(member)

		var n int64
		switch f := a.function; {
		case f == countAll && from+8 <= len(stored):
			n, from = int64(get64(stored, from)), from+8
		case f-sumOf <= maxOf-sumOf && from+taggedSize <= len(stored) && get8(stored, from) == tagInt:
			n, from = int64(get64(stored, from+1)), from+taggedSize
		default:
			r := cursor{bytes: stored, i: from}
			if s.other.load(f, &r); r.short {
				return nil, errAccumulator
			}
			dst = slices.Grow(s.other.appendJSON(a, dst[:i]), s.resultSize)
			from, i = r.i, len(dst)
			continue
		}
		if uint64(n) >= 1e8 {
			i = len(strconv.AppendInt(dst[:i], n, 10))
			continue
		}
		digits := eightDigits(uint64(n))
		zeros := bits.TrailingZeros64(digits|1<<56) & 56
		put64(dst, i, (digits|0x3030303030303030)>>zeros)
		i += 8 - zeros>>3
	}
	if from != len(stored) {
		return nil, errAccumulator
	}
	put8(dst, i, '}')
	return dst[:i+1], nil
}

// eightDigits returns the digits of n, one in each byte and the first in the
// lowest. It halves them thrice, dividing all parts by one multiplication.
func eightDigits(n uint64) uint64 {
	high := n * 109951163 >> 40
	n = high | (n-high*10000)<<32
	high = n * 10486 >> 20 & 0x7f0000007f
	n = high | (n-high*100)<<16
	high = n * 103 >> 10 & 0x000f000f000f000f
	return high | (n-high*10)<<8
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
