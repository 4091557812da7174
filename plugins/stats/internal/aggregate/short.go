package aggregate

import (
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/plugins/stats/internal/word"
)

// This file is a short path for counts, sums, means and extremes of decimals that fit an int64. It makes no calls, which cost
// several times as much in Wasm as they do natively. It gives up on anything else, and the cells then do the whole item again.
// Both write the same bytes. docs/performance.md has what it gains.

// slot is the state of one aggregate on the short path.
type slot struct {
	function Function
	tag      byte // tagNone, or that of a short number
	digits   int64
	count    uint64 // for Avg
}

func slotsFor(aggregates []Aggregate) (slots []slot) {
	for _, a := range aggregates {
		if !a.Function.Is(CountAll, Count, Sum, Avg, Min, Max) {
			return nil
		}
		slots = append(slots, slot{function: a.Function})
	}
	return slots
}

// fold is foldCells with the short path before it.
func (l *List) fold(dst, accumulator, list []byte, ofEvents bool) ([]byte, error) {
	slots, header := l.slots, 0
	if slots == nil {
		return l.foldCells(dst, accumulator, list, ofEvents)
	}
	if ofEvents {
		header = eventHeader
	}
	for k := range slots {
		slots[k].tag, slots[k].count = tagNone, 0
	}
	part, i, end, isEvent := accumulator, 0, len(accumulator), false
	for next := 0; ; {
		present := slots
		if i == end && !isEvent {
			present = nil // an empty accumulator has no cells
		}
		for k := range present {
			s := &present[k]
			if isEvent && s.function == CountAll && s.tag == number.TagShort && s.digits < math.MaxInt64 {
				s.digits++
				continue
			}
			function, tag, digits, count := s.function, byte(number.TagShort), int64(1), uint64(1)
			if function != CountAll || !isEvent {
				if i < end && word.Get8(part, i) == tagNone {
					i++
					continue
				}
				if function == Avg && !isEvent && i+number.ShortSize <= end && word.Get8(part, i) == number.TagShort {
					count, i = word.Get64(part, i+1), i+number.ShortSize
				}
				if i+number.ShortSize > end || word.Get8(part, i) < number.TagShort {
					return l.foldCells(dst, accumulator, list, ofEvents)
				}
				tag, digits, i = word.Get8(part, i), int64(word.Get64(part, i+1)), i+number.ShortSize
			}
			s.count += count
			ok := true
			switch {
			case tag == s.tag:
			case s.tag == tagNone:
				s.tag, s.digits = tag, digits
				continue
			case tag < s.tag:
				digits, ok = number.Shift(digits, int(s.tag-tag))
			default:
				s.digits, ok = number.Shift(s.digits, int(tag-s.tag))
				s.tag = tag
			}
			if function != Min && function != Max && ok {
				s.digits, ok = number.AddShort(s.digits, digits)
			} else if (digits < s.digits) == (function == Min) {
				s.digits = digits
			}
			if !ok {
				return l.foldCells(dst, accumulator, list, ofEvents)
			}
		}
		if i != end {
			return l.foldCells(dst, accumulator, list, ofEvents)
		}
		if next == len(list) {
			break
		}
		if next+4+header > len(list) {
			return l.foldCells(dst, accumulator, list, ofEvents)
		}
		part, i, isEvent = list, next+4+header, ofEvents
		next += 4 + int(word.Get32(list, next))
		end = next
		if isEvent {
			end = i + int(word.Get32(list, i-4))
		}
		if end > next || next > len(list) {
			return l.foldCells(dst, accumulator, list, ofEvents)
		}
	}

	if room := len(slots) * 2 * number.ShortSize; room > cap(dst)-len(dst) {
		dst = slices.Grow(dst, room)
	}
	i = len(dst)
	for k := range slots {
		tag, digits := slots[k].tag, slots[k].digits
		if tag == tagNone {
			word.Put8(dst, i, tagNone)
			i++
			continue
		}
		if slots[k].function == Avg {
			word.Put8(dst, i, number.TagShort)
			word.Put64(dst, i+1, slots[k].count)
			i += number.ShortSize
		}
		for tag > number.TagShort && digits%10 == 0 {
			tag, digits = tag-1, digits/10
		}
		word.Put8(dst, i, tag)
		word.Put64(dst, i+1, uint64(digits))
		i += number.ShortSize
	}
	return dst[:i], nil
}

// AppendShortResult appends a JSON object of all the cells, if each is one whole number. Each of the members is the text that
// comes before a value, and has room for 8 more bytes.
func AppendShortResult(dst, accumulator []byte, members [][]byte, room int) (_ []byte, ok bool) {
	if len(accumulator) != len(members)*number.ShortSize {
		return nil, false
	}
	if room > cap(dst)-len(dst) {
		dst = slices.Grow(dst, room)
	}
	i := len(dst)
	for k, member := range members {
		if word.Get8(accumulator, k*number.ShortSize) != number.TagShort {
			return nil, false
		}
		for j := 0; j < len(member); j += 8 {
			word.Put64(dst, i+j, word.Get64(member, j))
		}
		i += len(member)
		n := word.Get64(accumulator, k*number.ShortSize+1)
		if n >= 1e8 {
			i = len(strconv.AppendInt(dst[:i], int64(n), 10))
			continue
		}
		digits := eightDigits(n)
		zeros := bits.TrailingZeros64(digits|1<<56) & 56
		word.Put64(dst, i, (digits|0x3030303030303030)>>zeros)
		i += 8 - zeros>>3
	}
	word.Put8(dst, i, '}')
	return dst[:i+1], true
}

// ShortResultRoom is the most that AppendShortResult writes for one number and after it.
const ShortResultRoom = len("-9223372036854775808") + 8

// eightDigits returns the digits of n, one in each byte and the first in the lowest. It splits them in halves three times,
// and each time divides all the parts by one multiplication.
func eightDigits(n uint64) uint64 {
	high := n * 109951163 >> 40
	n = high | (n-high*10000)<<32
	high = n * 10486 >> 20 & 0x7f0000007f
	n = high | (n-high*100)<<16
	high = n * 103 >> 10 & 0x000f000f000f000f
	return high | (n-high*10)<<8
}
