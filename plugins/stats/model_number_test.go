package main

import (
	"math"
	"math/big"
	"strings"
)

// The model computes with exact fractions. Where the plugin has a float, the model has the exact value and a bound on how far the
// float may be from it. If that bound leaves a decision open, such as a comparison or a rounding, the model says that it is unsure,
// and the test leaves out that record or entry. So the way in which floats are rounded can never fail a test.

// floatError is the relative error that one operation on floats may add: a few units in the last place.
const floatError = 1e-15

func ratOf(text string) *big.Rat {
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		panic("not a number: " + text)
	}
	return r
}

func magnitudeOf(r *big.Rat) float64 {
	f, _ := r.Float64()
	return math.Abs(f)
}

// modelNumber returns a decimal if r has at most 38 digits, and otherwise a float.
func modelNumber(r *big.Rat) modelValue {
	places, ends := r.FloatPrec()
	if ends && places <= 38 {
		text := r.FloatString(places)
		if len(strings.Replace(strings.TrimLeft(text, "-0"), ".", "", 1)) <= 38 {
			return modelValue{kind: sqlNumber, number: r, text: text}
		}
	}
	return modelFloat(r, 0)
}

func modelInteger(n int) modelValue { return modelNumber(big.NewRat(int64(n), 1)) }

// modelFloat returns the result of an operation on floats whose operands may have moved it by slack.
func modelFloat(r *big.Rat, slack float64) modelValue {
	if math.IsInf(magnitudeOf(r), 0) {
		return modelValue{}
	}
	return modelValue{kind: sqlNumber, number: r, float: true, slack: slack + floatError*magnitudeOf(r)}
}

// floatSlack is how far v may be from its exact value once it has been made a float.
func (v modelValue) floatSlack() float64 { return v.slack + floatError*magnitudeOf(v.number) }

// near reports whether rounding could change the order of two numbers.
func (v modelValue) near(w modelValue) bool {
	return (v.float || w.float) && magnitudeOf(new(big.Rat).Sub(v.number, w.number)) < v.floatSlack()+w.floatSlack()
}

func (e *modelScope) arithmetic(op string, a, b modelValue) modelValue {
	x, y := magnitudeOf(a.number), magnitudeOf(b.number)
	da, db := a.floatSlack(), b.floatSlack()
	if op == "/" || op == "%" {
		e.doubt(2*db > y)
		if b.number.Sign() == 0 || e.unsure {
			return modelValue{}
		}
	}
	r, slack := new(big.Rat), da+db
	switch op {
	case "+":
		r.Add(a.number, b.number)
	case "-":
		r.Sub(a.number, b.number)
	case "*":
		r.Mul(a.number, b.number)
		slack = x*db + y*da + da*db
	case "/":
		r.Quo(a.number, b.number)
		slack = (da + magnitudeOf(r)*db) / (y - db)
	case "%":
		r.Quo(a.number, b.number)
		times := new(big.Rat).SetInt(new(big.Int).Quo(r.Num(), r.Denom()))
		r.Sub(a.number, new(big.Rat).Mul(times, b.number))
		slack = da + magnitudeOf(times)*db
		e.doubt((a.float || b.float) && !(slack <= magnitudeOf(r) && magnitudeOf(r)+slack+db < y))
	}
	if !a.float && !b.float {
		return modelNumber(r)
	}
	e.doubt(r.Sign() != 0 && magnitudeOf(r) < 1e-290) // the least floats have fewer digits
	e.doubt(math.IsInf(slack, 0) && !math.IsInf(magnitudeOf(r), 0))
	return modelFloat(r, slack)
}

// rounded applies a step function to v. It is unsure if a float is near a step.
func (e *modelScope) rounded(v modelValue, step func(*big.Rat) *big.Rat) *big.Rat {
	if v.float && !e.unsure {
		slack := new(big.Rat).SetFloat64(v.slack)
		e.doubt(step(new(big.Rat).Sub(v.number, slack)).Cmp(step(new(big.Rat).Add(v.number, slack))) != 0)
	}
	return step(v.number)
}

func floorRat(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Div(r.Num(), r.Denom())) }

func ceilRat(r *big.Rat) *big.Rat { return new(big.Rat).Neg(floorRat(new(big.Rat).Neg(r))) }

// roundRat rounds to some places after the point, with halves away from zero, as FloatString does.
func roundRat(r *big.Rat, places int) *big.Rat {
	if places >= 0 {
		return ratOf(r.FloatString(places))
	}
	unit := ratOf("1" + strings.Repeat("0", -places))
	return new(big.Rat).Mul(unit, roundRat(new(big.Rat).Quo(r, unit), 0))
}
