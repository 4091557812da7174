package aggregate

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// Both percentiles count numbers in a set, under keys whose bytes sort as the numbers do. So a result needs no sorting.
//
// A key is an exponent in two bytes, big-endian, then the significant digits two to a byte, and then a zero. Every byte of a
// negative number's key is inverted. The key of zero is zeroKey alone.
const (
	zeroKey      = 0x8000
	exponentBias = zeroKey + 1000 // above the least exponent of a float
)

// appendKey appends the key of a number in a frame, given its text in JSON.
func appendKey(dst, text []byte) []byte {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	text, written, _ := bytes.Cut(text, []byte("e"))
	exponent := 0
	if len(written) > 0 {
		exponent, _ = strconv.Atoi(string(written))
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	var buffer [number.MaxDigits + 8]byte
	all := append(append(buffer[:0], whole...), fraction...)
	digits := bytes.TrimLeft(all, "0")
	exponent += len(digits) - len(fraction) // so that the number is 0.digits times ten to its power
	digits = bytes.TrimRight(digits, "0")

	dst, mark := abi.Begin(dst)
	if len(digits) == 0 {
		return abi.End(binary.BigEndian.AppendUint16(dst, zeroKey), mark)
	}
	start := len(dst)
	dst = binary.BigEndian.AppendUint16(dst, uint16(exponentBias+exponent))
	for digits = append(digits, '0'); len(digits) > 1; digits = digits[2:] {
		dst = append(dst, 1+(digits[0]-'0')*10+digits[1]-'0')
	}
	dst = append(dst, 0)
	for i := start; negative && i < len(dst); i++ {
		dst[i] = ^dst[i]
	}
	return abi.End(dst, mark)
}

func numberOfKey(key []byte) number.Number {
	if len(key) <= 2 {
		return number.Int(0)
	}
	text, inverted := []byte("+."), byte(0)
	if key[0] < zeroKey>>8 {
		text[0], inverted = '-', 0xff
	}
	for _, b := range key[2 : len(key)-1] {
		pair := b ^ inverted - 1
		text = append(text, '0'+pair/10, '0'+pair%10)
	}
	exponent := int64(key[0]^inverted)<<8 | int64(key[1]^inverted)
	n, ok := number.Parse(strconv.AppendInt(append(text, 'e'), exponent-exponentBias, 10))
	if !ok { // it was rounded up beyond the greatest float
		return number.Float(math.Copysign(math.MaxFloat64, 1-float64(inverted)))
	}
	return n
}

// total returns how many numbers a set of keys has counted.
func total(keys *set) (sum int64) {
	if keys.held != nil {
		return int64(keys.held.root.total)
	}
	for _, count := range keys.all() {
		sum += int64(count)
	}
	return sum
}

// numberAt returns the number at a place, counted from 0, among the sorted numbers. Past the end it is the last.
func numberAt(keys *set, place int64) number.Number {
	if keys.held != nil {
		return numberOfKey(keys.held.keyAt(place))
	}
	var found []byte
	for key, count := range keys.all() {
		found, place = key, place-int64(count)
		if place < 0 {
			break
		}
	}
	return numberOfKey(found)
}

type percentileCell struct {
	text   string
	values set
}

func (c *percentileCell) add(r *reader, _ *abi.Value) { c.values.add(r, r.text()) }
func (c *percentileCell) merge(r *reader)             { c.values.merge(r) }
func (c *percentileCell) reset()                      { c.values.reset() }

func (c *percentileCell) store(dst []byte) ([]byte, error) {
	return storeExact(dst, &c.values, c.text, "approx_percentile")
}

func (c *percentileCell) result(o *Output) *expr.Value {
	place := number.Multiply(o.Share, number.Int(total(&c.values)-1))
	below := number.Round(place, 0, number.Down)
	result := numberAt(&c.values, int64(below.Float64()))
	if between := number.Subtract(place, below); between.Sign() != 0 {
		next := numberAt(&c.values, int64(below.Float64())+1)
		result = number.Add(result, number.Multiply(between, number.Subtract(next, result)))
	}
	return o.out.SetNumber(result)
}

// approxDigits is how many significant digits approx_percentile keeps, for an error of at most 0.5%.
const approxDigits = 3

// appendRoundedKey appends the key under which approx_percentile counts a number.
func appendRoundedKey(dst []byte, n number.Number) []byte {
	var text [16]byte
	return appendKey(dst, strconv.AppendFloat(text[:0], n.Float64(), 'e', approxDigits-1, 64))
}

type approxPercentileCell struct {
	least, greatest best
	rounded         set
}

func (c *approxPercentileCell) add(r *reader, _ *abi.Value) {
	n := rank{number: r.number()}
	c.least.offer(n, -1)
	c.greatest.offer(n, 1)
	c.rounded.add(r, r.frame())
}

func (c *approxPercentileCell) merge(r *reader) {
	c.least.offer(rank{number: r.number()}, -1)
	c.greatest.offer(rank{number: r.number()}, 1)
	c.rounded.merge(r)
}

func (c *approxPercentileCell) store(dst []byte) ([]byte, error) {
	dst, _ = c.rounded.store(c.greatest.append(c.least.append(dst)), math.MaxInt32)
	return dst, nil
}

func (c *approxPercentileCell) result(o *Output) *expr.Value {
	count := total(&c.rounded)
	place := int64(number.Round(number.Multiply(o.Share, number.Int(count)), 0, number.Up).Float64())
	n := numberAt(&c.rounded, place-1)
	switch {
	case place <= 1 || number.Compare(n, c.least.number) < 0:
		n = c.least.number
	case place == count || number.Compare(n, c.greatest.number) > 0:
		n = c.greatest.number
	}
	return o.out.SetNumber(n)
}

func (c *approxPercentileCell) reset() {
	c.least, c.greatest = best{}, best{}
	c.rounded.reset()
}
