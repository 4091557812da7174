package number

import (
	"math"
	"math/big"
	"math/bits"
)

// Shift multiplies digits by ten to the power of places. It reports false if that might not fit.
func Shift(digits int64, places int) (int64, bool) {
	if places >= len(powers) || digits <= -powers[18-places] || digits >= powers[18-places] {
		return digits, places == 0 || digits == 0
	}
	return digits * powers[places], true
}

// align returns the digits of two numbers at one scale, if both are decimals and their digits then fit an int64.
func align(a, b Number) (x, y int64, scale int, ok bool) {
	switch {
	case a.long != nil || b.long != nil || a.IsFloat() || b.IsFloat():
		return 0, 0, 0, false
	case a.scale == b.scale:
		return a.short, b.short, a.scale, true
	case a.scale < b.scale:
		x, ok = Shift(a.short, b.scale-a.scale)
		return x, b.short, b.scale, ok
	}
	y, ok = Shift(b.short, a.scale-b.scale)
	return a.short, y, a.scale, ok
}

// AddShort adds two integers, and reports whether the sum fits.
func AddShort(x, y int64) (int64, bool) {
	sum := x + y
	return sum, (sum^x)&(sum^y) >= 0
}

func multiplyShort(x, y int64) (int64, bool) {
	return x * y, bits.Len64(magnitude(x))+bits.Len64(magnitude(y)) < 64
}

func magnitude(x int64) uint64 { return uint64(max(x, -x)) }

// Negate returns -n.
func Negate(n Number) Number {
	switch {
	case n.IsFloat():
		return Float(-n.Float64())
	case n.long == nil && n.short != math.MinInt64:
		return Number{short: -n.short, scale: n.scale}
	}
	digits := n.digitsAt(n.scale)
	return fromLong(digits.Neg(digits), n.scale)
}

// Add returns a + b.
func Add(a, b Number) Number {
	if x, y, scale, ok := align(a, b); ok {
		if sum, fits := AddShort(x, y); fits {
			return Decimal(sum, scale)
		}
	}
	if a.IsFloat() || b.IsFloat() {
		return Float(a.Float64() + b.Float64())
	}
	scale := max(a.scale, b.scale)
	sum := a.digitsAt(scale)
	return fromLong(sum.Add(sum, b.digitsAt(scale)), scale).bounded()
}

// Subtract returns a - b.
func Subtract(a, b Number) Number { return Add(a, Negate(b)) }

// Multiply returns a * b.
func Multiply(a, b Number) Number {
	if a.IsFloat() || b.IsFloat() {
		return Float(a.Float64() * b.Float64())
	}
	if product, fits := multiplyShort(a.short, b.short); fits && a.long == nil && b.long == nil {
		return Decimal(product, a.scale+b.scale).bounded()
	}
	product := a.digitsAt(a.scale)
	return fromLong(product.Mul(product, b.digitsAt(b.scale)), a.scale+b.scale).bounded()
}

// Divide returns a / b: a decimal if the quotient of two decimals has at most MaxDigits, and otherwise a float.
// If b is zero, the result is not finite.
func Divide(a, b Number) Number {
	if a.IsFloat() || b.IsFloat() || b.Sign() == 0 {
		return Float(a.Float64() / b.Float64())
	}
	// A quotient ends if the dividend cancels all the factors of the divisor except its twos and fives.
	if x, y, _, ok := align(a, b); ok && magnitude(x) <= maxExactInFloat && magnitude(y) <= maxExactInFloat {
		twos, fives := bits.TrailingZeros64(uint64(y)), 0
		others := y >> twos
		for others%5 == 0 {
			others, fives = others/5, fives+1
		}
		if x%others != 0 {
			return Float(float64(x) / float64(y))
		}
		if places := max(twos, fives); places < len(powers) {
			if quotient, fits := multiplyShort(x/others, powers[places]/(y/others)); fits {
				return Decimal(quotient, places)
			}
		}
	}
	divisor := b.digitsAt(b.scale)
	places := divisor.BitLen() // it has fewer twos or fives than that
	quotient, rest := new(big.Int).QuoRem(a.digitsAt(a.scale+places), divisor, new(big.Int))
	if rest.Sign() != 0 {
		return Float(a.Float64() / b.Float64())
	}
	return fromLong(quotient, a.scale+places-b.scale).bounded()
}

// Remainder returns a % b, with the sign of a. If b is zero, the result is not finite.
func Remainder(a, b Number) Number {
	if a.IsFloat() || b.IsFloat() || b.Sign() == 0 {
		return Float(math.Mod(a.Float64(), b.Float64()))
	}
	if x, y, scale, ok := align(a, b); ok {
		return Decimal(x%y, scale)
	}
	scale := max(a.scale, b.scale)
	rest := a.digitsAt(scale)
	return fromLong(rest.Rem(rest, b.digitsAt(scale)), scale).bounded()
}

// Rounding says which way [Round] goes.
type Rounding uint8

// The roundings.
const (
	Nearest Rounding = iota // a half goes away from zero
	Down
	Up
)

// step returns what to add to a quotient that was cut off towards zero, given the sign of the rest and whether it is at least a half.
func (r Rounding) step(sign int, half bool) int64 {
	if r == Nearest && half || r == Down && sign < 0 || r == Up && sign > 0 {
		return int64(sign)
	}
	return 0
}

// Round rounds to a number of places after the point, which may be negative. A float is rounded as its shortest digits are.
func Round(n Number, places int, r Rounding) Number {
	const beyondAnyFloat = -310
	places = max(places, beyondAnyFloat)
	if n.IsFloat() {
		n = digitsOf(n.Float64(), -1)
	}
	dropped := n.scale - places
	if dropped <= 0 {
		return n.bounded()
	}
	if n.long == nil && places >= 0 && dropped < len(powers) {
		unit := powers[dropped]
		rest := n.short % unit
		return Decimal(n.short/unit+r.step(Int(rest).Sign(), 2*magnitude(rest) >= uint64(unit)), places).bounded()
	}
	unit := longPower(dropped)
	kept, rest := new(big.Int).QuoRem(n.digitsAt(n.scale), unit, new(big.Int))
	step := r.step(rest.Sign(), rest.Lsh(rest, 1).CmpAbs(unit) >= 0)
	return fromLong(kept.Add(kept, big.NewInt(step)), places).bounded()
}
