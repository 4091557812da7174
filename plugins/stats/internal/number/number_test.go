package number

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) Number {
	t.Helper()
	n, ok := Parse([]byte(text))
	if !ok {
		t.Fatalf("%q is not read", text)
	}
	return n
}

func text(n Number) string { return string(n.AppendJSON(nil)) }

func TestParse(t *testing.T) {
	nines := strings.Repeat("9", MaxDigits)
	for in, want := range map[string]string{
		"0": "0", "-0.0": "0", "007": "7", "+5": "5", ".5": "0.5", "5.": "5", "\t4.10\t": "4.1", "1e3": "1000", "1.50E-2": "0.015",
		"100": "100", "0e99999999999": "0", "1e-99999999999": "0", "1e-400": "0", "-9223372036854775808": "-9223372036854775808", "0.99999999999999999": "0.99999999999999999",
		nines: nines, "-0." + nines: "-0." + nines, "1" + nines: "2e+38", "1e37": "1" + strings.Repeat("0", 37), "1e38": "1e+38",
		"1e-38": "0." + strings.Repeat("0", 37) + "1", "1e-39": "1e-39", "1." + strings.Repeat("0", 99): "1",
	} {
		if got := text(parse(t, in)); got != want {
			t.Errorf("%q: got %s, want %s", in, got, want)
		}
	}
	for _, in := range []string{"", ".", "-", "+", "e5", "1e", "1.2.3", "1,5", "--1", "1-", "0x10", "1_0", "inf", "NaN", "1e999", "1 2"} {
		if n, ok := Parse([]byte(in)); ok {
			t.Errorf("%q is read as %s", in, text(n))
		}
	}
}

func randomDecimal(random *rand.Rand) string {
	if random.IntN(8) == 0 {
		return []string{"0", "1", "-1", "9223372036854775807", "-9223372036854775808", "0.5", "1024", "0.00625", "3"}[random.IntN(9)]
	}
	length := 1 + random.IntN([]int{3, 10, 20, MaxDigits}[random.IntN(4)])
	digits := []string{"", "-"}[random.IntN(2)]
	for range length {
		digits += strconv.Itoa(random.IntN(10))
	}
	return digits + "e-" + strconv.Itoa(random.IntN(length+1))
}

func fraction(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

// exactly returns the digits of a fraction, if they end.
func exactly(r *big.Rat) (digits string, fits bool) {
	places, ends := r.FloatPrec()
	digits = r.FloatString(places)
	return digits, ends && len(strings.TrimPrefix(strings.NewReplacer("-", "", ".", "").Replace(digits), "0")) <= MaxDigits
}

func check(t *testing.T, what string, got Number, want *big.Rat) {
	t.Helper()
	digits, fits := exactly(want)
	near, _ := want.Float64()
	if fits && (got.IsFloat() || text(got) != digits) || !fits && (!got.IsFloat() || math.Abs(got.Float64()/near-1) > 1e-15) {
		t.Fatalf("%s: got %s, want %s", what, text(got), digits)
	}
	back, size := Read(got.Append(nil))
	if size == 0 || text(back) != text(got) || fits && string(parse(t, digits).Append(nil)) != string(got.Append(nil)) {
		t.Fatalf("%s: %s is stored as %x", what, text(got), got.Append(nil))
	}
}

func floor(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Div(r.Num(), r.Denom())) }

func TestArithmeticAgreesWithFractions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		first, second := randomDecimal(random), randomDecimal(random)
		a, b, x, y := parse(t, first), parse(t, second), fraction(first), fraction(second)
		check(t, first+" + "+second, Add(a, b), new(big.Rat).Add(x, y))
		check(t, first+" - "+second, Subtract(a, b), new(big.Rat).Sub(x, y))
		check(t, first+" * "+second, Multiply(a, b), new(big.Rat).Mul(x, y))
		check(t, "floor "+first, Round(a, 0, Down), floor(x))
		check(t, "ceil "+first, Negate(Round(a, 0, Up)), floor(new(big.Rat).Neg(x)))
		places := random.IntN(25) - 4
		unit := fraction("1e" + strconv.Itoa(-places))
		rounded := fraction(new(big.Rat).Quo(x, unit).FloatString(0))
		check(t, "round "+first+" to "+strconv.Itoa(places), Round(a, places, Nearest), rounded.Mul(rounded, unit))
		if Compare(a, b) != x.Cmp(y) {
			t.Fatalf("%s and %s compare as %d", first, second, Compare(a, b))
		}
		if y.Sign() == 0 {
			if Divide(a, b).IsFinite() || Remainder(a, b).IsFinite() {
				t.Fatalf("%s divided by zero is finite", first)
			}
			continue
		}
		quotient := new(big.Rat).Quo(x, y)
		check(t, first+" / "+second, Divide(a, b), quotient)
		times := new(big.Rat).SetInt(new(big.Int).Quo(quotient.Num(), quotient.Denom()))
		check(t, first+" % "+second, Remainder(a, b), times.Sub(x, times.Mul(times, y)))
	}
}

func TestTotalIsExactAtAnyLength(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var total Total
	for range 300 {
		total.Reset()
		want := new(big.Rat)
		for range random.IntN(30) {
			term := randomDecimal(random)
			total.Add(parse(t, term))
			want.Add(want, fraction(term))
		}
		back, _ := Read(total.Sum().Append(nil))
		if digits, _ := exactly(want); text(back) != digits {
			t.Fatalf("got %s, want %s", text(back), digits)
		}
	}
}

func TestFloats(t *testing.T) {
	third := Divide(Int(1), Int(3))
	var total Total
	for _, n := range []Number{Float(1e100), third, Float(-1e100), Int(2)} {
		total.Add(n)
	}
	for _, c := range [][2]string{
		{text(Multiply(third, Int(3))), "1"},
		{text(Round(third, 2, Nearest)), "0.33"},
		{text(Round(Float(1e-300), 0, Up)), "1"},
		{text(Round(Float(1e300), -math.MaxInt32, Nearest)), "0"},
		{text(Multiply(Float(1e300), Float(1e300))), "null"},
		{text(total.Sum()), "2.3333333333333335"},
		{text(FromWords(0, math.MaxUint64, math.MaxUint64)), "-18446744073709551616"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
	if near := parse(t, text(third)); Compare(near, third) != 0 || Order(near, third) >= 0 || Order(third, near) <= 0 {
		t.Error("a decimal must equal the float that it rounds to, and be ordered before it")
	}
}
