package main

import (
	"errors"
	"math"
	"slices"

	"github.com/wasmark/wasmark/abi"
)

var errAccumulator = errors.New("the accumulator or event was not written under this config")

// valueHeader is the time, ordinal and length that precede the bytes of an abi.Value.
const valueHeader = 8 + 8 + 4

func (s *stats) merge(dst []byte, m *abi.Merge) ([]byte, error) {
	s.merging = true
	dst, err := s.add(dst, &abi.Group{Values: m.Accumulators})
	s.merging = false
	return dst, err
}

// add appends the accumulator that stands for a group. While merging, the group's values are accumulators.
//
// Whole numbers are dealt with in place, without the calls that are dear in
// Wasm. The rest goes to the methods of cell. Every cell is zero between calls.
func (s *stats) add(dst []byte, g *abi.Group) ([]byte, error) {
	cells, part, list, header := s.cells, g.Accumulator, g.Values, valueHeader
	if s.merging {
		header = 0
	}
	i, end, isValue := 0, len(part), false
	for next := 0; ; {
		if i < end || isValue {
			for k := range cells {
				c := &cells[k]
				f, from, weight := c.function, i, uint64(1)
				if f <= avgOf && !isValue {
					if i+8 > end {
						return s.fail()
					}
					weight, i = get64(part, i), i+8
				}
				if f == countAll {
					c.n += weight
					continue
				}
				if f <= maxOf && i+taggedSize <= end {
					tag, n, old := get8(part, i), int64(get64(part, i+1)), c.quick
					i += taggedSize
					switch sum := old + n; {
					case f > sumOf:
						if tag == tagInt && !c.rich {
							if c.n == 0 || (n < old) == (f == minOf) {
								c.n, c.quick = 1, n
							}
							continue
						}
					case tag == tagInt && (sum^old)&(sum^n) >= 0:
						c.n, c.quick = c.n+weight, sum
						continue
					case tag == tagFloat && isValue:
						c.n, c.rich = c.n+1, true
						c.sum, c.lost = addFloat(c.sum, c.lost, math.Float64frombits(uint64(n)))
						continue
					}
				}
				if i = s.foldCell(k, part[:end], from, isValue); i < 0 {
					return s.fail()
				}
			}
			if i != end {
				return s.fail()
			}
		}
		if next == len(list) {
			break
		}
		if next+4+header > len(list) {
			return s.fail()
		}
		i = next + 4 + header
		next += 4 + int(get32(list, next))
		if end, isValue = next, header > 0; isValue {
			end = i + int(get32(list, i-4))
			s.event = i - valueHeader
		}
		if part = list; end > next || next > len(list) {
			return s.fail()
		}
	}

	const maxCell = 8 + taggedSize
	if room := len(cells) * maxCell; room > cap(dst)-len(dst) {
		dst = slices.Grow(dst, room)
	}
	i = len(dst)
	for k := range cells {
		c := &cells[k]
		f, n := c.function, c.n
		if f > maxOf || c.rich {
			c.settle()
			dst = slices.Grow(c.store(f, dst[:i]), len(cells)*maxCell)
			i = len(dst)
			c.reset()
			continue
		}
		if c.n = 0; f <= avgOf {
			put64(dst, i, n)
			i += 8
		}
		switch {
		case f == countAll:
		case n == 0:
			put8(dst, i, tagNone)
			i++
		default:
			put8(dst, i, tagInt)
			put64(dst, i+1, uint64(c.quick))
			c.quick, i = 0, i+taggedSize
		}
	}
	return dst[:i], nil
}

// foldCell takes the k-th aggregate's share of a value or accumulator from
// offset i of part, and returns the offset after it, or -1.
func (s *stats) foldCell(k int, part []byte, i int, isValue bool) int {
	a, c, r := &s.aggregates[k], &s.cells[k], cursor{bytes: part, i: i}
	if i < len(part) && part[i] == tagNone && (isValue || a.function-sumOf <= maxOf-sumOf) {
		return i + 1
	}
	if c.settle(); isValue {
		c.add(a, int64(get64(part, s.event)), get64(part, s.event+8), &r)
	} else {
		s.other.load(a.function, &r)
		c.merge(a, &s.other)
	}
	if r.short {
		return -1
	}
	return r.i
}

func (s *stats) fail() ([]byte, error) {
	for i := range s.cells {
		s.cells[i].reset()
	}
	return nil, errAccumulator
}
