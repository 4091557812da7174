package aggregate

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// Argument is an expression that an aggregate evaluates for each event.
type Argument struct {
	expr.Evaluator
	Text   string // as the config has it
	IsText bool   // it is a text whatever the record holds, so it is ranked as one even if it spells a number
}

// Input makes the part of an event's value that belongs to one aggregate.
type Input struct {
	Function Function
	Filter   expr.Evaluator // nil if there is none
	Of, By   Argument       // By is only for Greatest and Least. Where only numbers make sense, Of gives those.
}

// Append evaluates the input for the current event. A fault is left in the scope.
func (in *Input) Append(dst []byte, scope *expr.Scope) []byte {
	if in.Filter != nil && !in.Filter.Eval().IsTrue() {
		return append(dst, tagNone)
	}
	if in.Function == Greatest || in.Function == Least {
		return in.appendRanked(dst, scope)
	}
	v := in.Of.Eval()
	if v.Kind == expr.Null {
		return append(dst, tagNone)
	}
	switch in.Function {
	case Count:
		return number.Int(1).Append(dst)
	case Sum, Avg, Stddev:
		return v.Number.Append(dst)
	case Min, Max:
		r, isWord := in.Of.rank(v, scope)
		if isWord {
			return abi.AppendFrame(append(dst, tagWord), v.Text)
		}
		return r.append(dst)
	case Percentile:
		var text [number.MaxDigits + 8]byte
		return appendKey(append(dst, tagText), v.Number.AppendJSON(text[:0]))
	case ApproxPercentile:
		return appendRoundedKey(v.Number.Append(dst), v.Number)
	}
	dst, mark := abi.Begin(append(dst, tagText))
	start := len(dst)
	switch {
	case in.Function == First || in.Function == Last:
		dst = v.AppendJSON(dst)
	case v.Kind == expr.Other:
		scope.Mismatch(in.Of.Text, v, "a text or a number")
	case v.Kind == expr.Number:
		dst = v.Number.AppendJSON(dst)
	default:
		dst = v.AppendText(dst)
	}
	if in.Function == ApproxDistinct {
		dst = le.AppendUint64(dst[:start], hash(dst[start:]))
	}
	return abi.End(dst, mark)
}

func (in *Input) appendRanked(dst []byte, scope *expr.Scope) []byte {
	by := in.By.Eval()
	if by.Kind == expr.Null {
		return append(dst, tagNone)
	}
	r, isWord := in.By.rank(by, scope)
	if isWord {
		return append(dst, tagNone)
	}
	dst, mark := abi.Begin(r.append(dst))
	return abi.End(in.Of.Eval().AppendJSON(dst), mark)
}

// rank returns the place of a value that is not null among others, or reports that it is a missing word.
func (a *Argument) rank(v *expr.Value, scope *expr.Scope) (r rank, isMissingWord bool) {
	if a.IsText {
		return rank{isText: true, text: v.Text}, false
	}
	n, reading := v.ReadNumber()
	if reading == expr.IsNumber {
		return rank{number: n}, false
	}
	if v.Kind != expr.Text {
		scope.Mismatch(a.Text, v, "a number or a text")
	} else if v.HasDecimalComma() {
		scope.Fail(v.Describe(a.Text) + ", with a decimal comma or a thousands separator: write numbers like 1234.5, or cast it as text")
	}
	return rank{isText: true, text: v.Text}, reading == expr.IsMissingWord
}
