package number

import (
	"math"
	"math/big"
)

// Total adds up numbers. Its decimals are added exactly at any length, so their order does not matter. The zero Total is 0.
type Total struct {
	// The sum of the decimals is short plus long. Each is added to short, which moves to long when it would overflow.
	short     Number // its fraction may end in a zero
	long      big.Int
	longScale int
	scratch   [2]big.Int

	// Floats is the sum of the floats, and Lost is what rounding has taken from that.
	Floats, Lost float64
}

// Reset makes t 0 again.
func (t *Total) Reset() {
	t.short, t.longScale, t.Floats, t.Lost = Number{}, 0, 0, 0
	t.long.SetInt64(0)
}

// Add adds n.
func (t *Total) Add(n Number) {
	if x, y, scale, ok := align(t.short, n); ok {
		if sum, fits := AddShort(x, y); fits {
			t.short = Number{short: sum, scale: scale}
			return
		}
	}
	switch {
	case n.IsFloat():
		t.AddFloat(n.Float64())
	case n.long != nil:
		t.addLong(n.long, n.scale)
	default:
		t.moveShort()
		t.short = n
	}
}

func (t *Total) moveShort() {
	t.addLong(t.scratch[0].SetInt64(t.short.short), t.short.scale)
	t.short = Number{}
}

func (t *Total) addLong(digits *big.Int, scale int) {
	if scale < t.longScale {
		digits = t.scratch[1].Mul(digits, longPower(t.longScale-scale))
	} else if scale > t.longScale {
		t.long.Set(t.scratch[1].Mul(&t.long, longPower(scale-t.longScale)))
		t.longScale = scale
	}
	t.long.Add(&t.long, digits)
}

// AddFloat is one step of Neumaier's compensated sum.
func (t *Total) AddFloat(f float64) {
	larger, smaller := t.Floats, f
	if math.Abs(larger) < math.Abs(smaller) {
		larger, smaller = smaller, larger
	}
	t.Floats += f
	t.Lost += (larger - t.Floats) + smaller
}

// HasFloats reports whether the floats add anything to the sum.
func (t *Total) HasFloats() bool { return t.Floats != 0 || t.Lost != 0 }

// Decimals returns the sum of the decimals.
func (t *Total) Decimals() Number {
	if t.long.Sign() == 0 {
		return Decimal(t.short.short, t.short.scale)
	}
	t.moveShort()
	return fromLong(new(big.Int).Set(&t.long), t.longScale)
}

// Sum returns the sum of all the numbers.
func (t *Total) Sum() Number {
	if !t.HasFloats() {
		return t.Decimals()
	}
	all := Total{Floats: t.Floats, Lost: t.Lost}
	all.AddFloat(t.Decimals().Float64())
	return Float(all.Floats + all.Lost)
}
