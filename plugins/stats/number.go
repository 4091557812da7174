package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/wasmark/wasmark/sdk/field"
)

// maxDigits is the length up to which a whole number is exact. It fits 128
// bits, so that no count of them overflows an integer.
const maxDigits = 38

var le = binary.LittleEndian

// integer is a signed number of 192 bits, in two's complement.
type integer struct{ low, mid, high uint64 }

func widen(n int64) integer { return integer{uint64(n), uint64(n >> 63), uint64(n >> 63)} }

func (a integer) narrow() (int64, bool) {
	sign := uint64(int64(a.low) >> 63)
	return int64(a.low), (a.mid^sign)|(a.high^sign) == 0
}

func (a integer) negative() bool { return int64(a.high) < 0 }

func (a integer) plus(b integer) integer {
	low, carry := bits.Add64(a.low, b.low, 0)
	mid, carry := bits.Add64(a.mid, b.mid, carry)
	return integer{low, mid, a.high + b.high + carry}
}

func (a integer) negated() integer { return integer{^a.low, ^a.mid, ^a.high}.plus(widen(1)) }

func (a integer) float() float64 {
	if n, ok := a.narrow(); ok {
		return float64(n)
	}
	f, _ := strconv.ParseFloat(string(a.appendJSON(nil)), 64)
	return f
}

func (a integer) appendJSON(dst []byte) []byte {
	if n, ok := a.narrow(); ok {
		return strconv.AppendInt(dst, n, 10)
	}
	if a.negative() {
		dst, a = append(dst, '-'), a.negated()
	}
	var digits [58]byte
	i := len(digits)
	for a != (integer{}) {
		var rest uint64
		a.high, rest = bits.Div64(0, a.high, 10)
		a.mid, rest = bits.Div64(rest, a.mid, 10)
		a.low, rest = bits.Div64(rest, a.low, 10)
		i--
		digits[i] = '0' + byte(rest)
	}
	return append(dst, digits[i:]...)
}

// parseInteger takes a text that is known to be a number.
func parseInteger(text []byte) (n integer, ok bool) {
	text = bytes.TrimSpace(text)
	digits := bytes.TrimLeft(text, "+-0")
	if len(digits) > maxDigits {
		return n, false
	}
	for _, c := range digits {
		if c < '0' || c > '9' {
			return n, false
		}
		carry, low := bits.Mul64(n.low, 10)
		n = integer{low: low, mid: n.mid*10 + carry}.plus(integer{low: uint64(c - '0')})
	}
	if text[0] == '-' {
		n = n.negated()
	}
	return n, true
}

// The first byte of a stored number says what follows it.
const (
	tagNone  = 0 // nothing: the value is left out
	tagInt   = 1 // an int64
	tagFloat = 2 // a float64
	tagWide  = 3 // an integer

	taggedSize = 1 + 8 // of the two short ones
)

// number is an integer or, if float is not zero, a finite float. A whole value
// below 2^53 is always the former, so 7, 7.0 and "7" are equal as structs.
type number struct {
	whole integer
	float float64
}

func readNumber(v *field.Value) (number, error) {
	if n, ok := v.Int(); ok {
		return number{whole: widen(n)}, nil
	}
	f, err := v.Float()
	if err != nil {
		return number{}, err
	}
	if math.Abs(f) >= 1<<53 {
		text, _ := v.Text()
		if n, ok := parseInteger(text); ok {
			return number{whole: n}, nil
		}
	} else if f == math.Trunc(f) {
		return number{whole: widen(int64(f))}, nil
	}
	return number{float: f}, nil
}

func (n *number) approximate() float64 {
	if n.float != 0 {
		return n.float
	}
	return n.whole.float()
}

// compare is a total order, so that min, max and top come out the same however
// accumulators are merged. An integer comes before the float that it rounds to.
func (n *number) compare(o *number) int {
	if n.float != 0 || o.float != 0 {
		return cmp.Or(cmp.Compare(n.approximate(), o.approximate()), cmp.Compare(math.Abs(n.float), math.Abs(o.float)))
	}
	switch a, b := &n.whole, &o.whole; {
	case a.high != b.high:
		return cmp.Compare(int64(a.high), int64(b.high))
	case a.mid != b.mid:
		return cmp.Compare(a.mid, b.mid)
	default:
		return cmp.Compare(a.low, b.low)
	}
}

func (n *number) appendJSON(dst []byte) []byte {
	if n.float != 0 {
		return appendFloat(dst, n.float)
	}
	return n.whole.appendJSON(dst)
}

// appendFloat writes the shortest digits that read back as f, or null after an overflow.
func appendFloat(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return append(dst, "null"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

func appendTagged(dst []byte, tag byte, n uint64) []byte {
	return le.AppendUint64(append(dst, tag), n)
}

func (n *number) append(dst []byte) []byte {
	if n.float != 0 {
		return appendTagged(dst, tagFloat, math.Float64bits(n.float))
	}
	if _, ok := n.whole.narrow(); ok {
		return appendTagged(dst, tagInt, n.whole.low)
	}
	return le.AppendUint64(le.AppendUint64(appendTagged(dst, tagWide, n.whole.low), n.whole.mid), n.whole.high)
}
