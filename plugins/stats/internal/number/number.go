// Package number is the arithmetic of builtin:stats: exact decimals, and floats for what they cannot hold.
//
// Digits that fit an int64 are computed in place. Longer ones go through math/big, which gives the same results.
package number

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
)

// MaxDigits is the length up to which a number is a decimal. It is that of SQL's longest DECIMAL.
const MaxDigits = 38

// Number is a decimal or a float. The zero Number is the decimal 0. A Number is never changed once it is made.
//
// A decimal is its digits, as an integer, divided by ten to the power of scale. Each has only one form: its fraction does not
// end in a zero, and long is nil if the digits fit short.
type Number struct {
	short int64 // the digits of a decimal, or the bits of a float
	long  *big.Int
	scale int // floatScale for a float
}

const floatScale = -1

// powers holds the powers of ten that fit an int64.
var powers = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// longPowers holds each greater power of ten from its first use.
var longPowers [2*MaxDigits + 1]*big.Int

// longPower returns ten to the power of n, which the caller must not change.
func longPower(n int) *big.Int {
	if n < len(longPowers) && longPowers[n] != nil {
		return longPowers[n]
	}
	power := big.NewInt(1)
	for left := n; left > 0; left -= 18 {
		power.Mul(power, big.NewInt(powers[min(left, 18)]))
	}
	if n < len(longPowers) {
		longPowers[n] = power
	}
	return power
}

// Int returns a whole number.
func Int(n int64) Number { return Number{short: n} }

// Float returns a float. Zero is always the decimal, so that no result is -0.
func Float(f float64) Number {
	if f == 0 {
		return Number{}
	}
	return Number{short: int64(FloatBits(f)), scale: floatScale}
}

// FloatBits is math.Float64bits with the same bits for every NaN. Wasm leaves those to the processor.
func FloatBits(f float64) uint64 {
	if math.IsNaN(f) {
		f = math.NaN()
	}
	return math.Float64bits(f)
}

// Decimal returns digits divided by ten to the power of scale.
func Decimal(digits int64, scale int) Number {
	for scale > 0 && digits%10 == 0 {
		digits, scale = digits/10, scale-1
	}
	return Number{short: digits, scale: scale}
}

// fromLong takes over digits. The scale may be negative.
func fromLong(digits *big.Int, scale int) Number {
	if scale < 0 {
		digits, scale = digits.Mul(digits, longPower(-scale)), 0
	}
	var tenth, rest big.Int
	for scale > 0 && !digits.IsInt64() && digits.Bit(0) == 0 {
		tenth.QuoRem(digits, longPower(1), &rest)
		if rest.Sign() != 0 {
			break
		}
		digits, scale = digits.Set(&tenth), scale-1
	}
	if digits.IsInt64() {
		return Decimal(digits.Int64(), scale)
	}
	return Number{long: digits, scale: scale}
}

// bounded turns a decimal of more than MaxDigits into a float.
func (n Number) bounded() Number {
	if n.scale > MaxDigits || n.long != nil && n.long.CmpAbs(longPower(MaxDigits)) >= 0 {
		return Float(n.Float64())
	}
	return n
}

// digitsAt returns a new integer with a decimal's digits at a scale that is not below its own.
func (n Number) digitsAt(scale int) *big.Int {
	digits := big.NewInt(n.short)
	if n.long != nil {
		digits.Set(n.long)
	}
	if scale > n.scale {
		digits.Mul(digits, longPower(scale-n.scale))
	}
	return digits
}

// IsFloat reports whether n is a float.
func (n Number) IsFloat() bool { return n.scale == floatScale }

// IsFinite is false for a float that has overflowed.
func (n Number) IsFinite() bool {
	const exponent = 0x7ff << 52
	return !n.IsFloat() || n.short&exponent != exponent
}

// Sign returns -1, 0 or 1.
func (n Number) Sign() int {
	if n.long != nil {
		return n.long.Sign()
	}
	return cmp.Compare(n.short, 0) // the bits of a float have its sign
}

// Whole returns a number without a fraction as an int, or as the nearer of ±(2^31-1) if it is beyond those.
func (n Number) Whole() (whole int, ok bool) {
	f := n.Float64()
	return int(min(max(f, -math.MaxInt32), math.MaxInt32)), n.scale == 0 || n.IsFloat() && f == math.Trunc(f)
}

// Int64 returns a decimal that is whole and fits an int64.
func (n Number) Int64() (whole int64, ok bool) { return n.short, n.scale == 0 && n.long == nil }

// maxExactInFloat is the greatest integer up to which a float holds them all.
const maxExactInFloat = 1 << 53

// Float64 returns the nearest float.
func (n Number) Float64() float64 {
	switch {
	case n.IsFloat():
		return math.Float64frombits(uint64(n.short))
	case n.long == nil && n.scale == 0:
		return float64(n.short)
	case n.long == nil && n.scale < len(powers) && -maxExactInFloat <= n.short && n.short <= maxExactInFloat:
		return float64(n.short) / float64(powers[n.scale])
	}
	var text [48]byte
	f, _ := strconv.ParseFloat(string(n.AppendJSON(text[:0])), 64) // on overflow it is infinite
	return f
}

// Compare compares by value. A float and a decimal are compared as floats.
func Compare(a, b Number) int {
	if a.IsFloat() || b.IsFloat() {
		return cmp.Compare(a.Float64(), b.Float64())
	}
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	scale := max(a.scale, b.scale)
	return a.digitsAt(scale).Cmp(b.digitsAt(scale))
}

// Order is Compare as a total order, so that the least of several numbers does not depend on which comes first.
// A decimal comes before the float that it rounds to.
func Order(a, b Number) int {
	switch order := Compare(a, b); {
	case order != 0 || a.IsFloat() == b.IsFloat():
		return order
	case a.IsFloat():
		return 1
	}
	return -1
}
