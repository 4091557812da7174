package main

import (
	"math"
	"slices"

	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/plugins/stats/internal/word"
	"github.com/wasmark/wasmark/sdk/field"
)

// This file is a short path for an aggregate whose arguments are fields, and whose filter at most compares one field with whole
// numbers. It writes the bytes that aggregate.Input would, but makes no calls. docs/performance.md has what it gains.

// inputForm says what the short path writes for an input.
type inputForm uint8

const (
	notShort   inputForm = iota
	theOne               // the number 1
	aNumber              // of
	aValue               // of, as a text
	aJSON                // of, as JSON
	rankedJSON           // by, and then of as JSON
)

type shortInput struct {
	form      inputForm
	of, by    *column
	takesText bool // of may be a string, and not only a number
	filter    wholeRange
}

// wholeRange is a condition that holds for the whole numbers of a column from least to most. Without a column it always holds.
type wholeRange struct {
	column      *column
	least, most int64
}

func (p *planner) shortInputOf(a *plannedAggregate, in *aggregate.Input) (s shortInput) {
	s.of, s.by, s.filter = p.columnOf(a.of), p.columnOf(a.by), wholeRange{least: math.MinInt64, most: math.MaxInt64}
	evaluator, isUnconverted := in.Of.Evaluator.(*columnEvaluator)
	s.takesText = isUnconverted && !evaluator.blankIsNull
	switch {
	case p.nullsAreGiven || a.filter != nil && !p.narrow(&s.filter, a.filter):
	case a.Function == aggregate.Count && a.of.Form == expr.Constant && a.of.Value.IsTrue():
		s.form = theOne
	case s.of == nil:
	case a.Function.Is(aggregate.Sum, aggregate.Avg, aggregate.Min, aggregate.Max, aggregate.Stddev):
		s.form = aNumber
	case a.Function == aggregate.Distinct:
		s.form = aValue
	case a.Function.Is(aggregate.First, aggregate.Last):
		s.form = aJSON
	case s.by != nil:
		s.form = rankedJSON
	}
	return s
}

// columnOf returns the field of the payload that an expression consists of, or nil.
func (p *planner) columnOf(n *expr.Node) *column {
	if i := slices.IndexFunc(p.inPayload, func(c *column) bool { return n != nil && c.id() == n.ID }); i >= 0 {
		return p.inPayload[i]
	}
	return nil
}

// narrow adds a condition to a range, and reports whether a range can stand for both.
func (p *planner) narrow(r *wholeRange, n *expr.Node) bool {
	if n.Name == "and" {
		return !slices.ContainsFunc(n.Args, func(term *expr.Node) bool { return !p.narrow(r, term) })
	}
	if len(n.Args) != 2 || n.Args[1].Form != expr.Constant || n.Args[1].Value.Kind != expr.Number {
		return false
	}
	c := p.columnOf(n.Args[0])
	bound, isWhole := n.Args[1].Value.Number.Int64()
	if c == nil || r.column != nil && r.column != c || !isWhole || bound == math.MinInt64 || bound == math.MaxInt64 {
		return false
	}
	r.column = c
	switch n.Name {
	case "<":
		r.most = min(r.most, bound-1)
	case "<=":
		r.most = min(r.most, bound)
	case "=":
		r.least, r.most = max(r.least, bound), min(r.most, bound)
	case ">=":
		r.least = max(r.least, bound)
	case ">":
		r.least = max(r.least, bound+1)
	default:
		return false
	}
	return true
}

// shortInputRoom is the most that an input takes besides its text: a rank, a frame's length and two quotes.
const shortInputRoom = number.ShortSize + 4 + 2

// putShortInputs writes inputs into the capacity of dst, from an offset on. It stops at the first one that needs the long path,
// and returns the next offset and how many it has written.
func putShortInputs(dst []byte, end int, inputs []input) (_, written int) {
	for k := range inputs {
		in := &inputs[k].short
		if in.form == notShort || end+shortInputRoom > cap(dst) {
			return end, k
		}
		if tested := in.filter.column; tested != nil {
			n, isWhole := tested.Int()
			if !isWhole {
				return end, k
			}
			if n < in.filter.least || n > in.filter.most {
				word.Put8(dst, end, aggregate.NoInput)
				end++
				continue
			}
		}
		if in.form == theOne {
			putShortNumber(dst, end, 1, 0)
			end += number.ShortSize
			continue
		}
		of := in.of.Value
		digits, isWhole := of.Int()
		if in.form == aNumber && isWhole {
			putShortNumber(dst, end, digits, 0)
			end += number.ShortSize
			continue
		}
		text, plain := of.Plain()
		if in.form == aNumber {
			digits, scale, ok := number.ParseShort(text)
			if !ok || !plain {
				return end, k
			}
			putShortNumber(dst, end, digits, scale)
			end += number.ShortSize
			continue
		}

		isText := plain && in.takesText && of.Kind() == field.String && len(text) > 0
		isCanonical := isWhole && (digits != 0 || len(text) == 1) // -0 is the same value as 0
		if !isText && !isCanonical || end+shortInputRoom+len(text) > cap(dst) {
			return end, k
		}
		frame := end + 1
		word.Put8(dst, end, aggregate.TextInput)
		if in.form == rankedJSON {
			rank, ok := in.by.Int()
			if !ok {
				return end, k
			}
			putShortNumber(dst, end, rank, 0)
			frame = end + number.ShortSize
		}
		at, quotes := frame+4, 0
		if isText && in.form != aValue {
			word.Put8(dst, at, '"')
			word.Put8(dst, at+1+len(text), '"')
			at, quotes = at+1, 2
		}
		var all uint64 // the bytes together, to see whether any is beyond ASCII
		if last := len(text) - 4; last < 0 {
			for i := range text {
				all |= uint64(word.Get8(text, i))
				word.Put8(dst, at+i, word.Get8(text, i))
			}
		} else {
			for i := 0; i < last; i += 4 {
				all |= uint64(word.Get32(text, i))
				word.Put32(dst, at+i, word.Get32(text, i))
			}
			all |= uint64(word.Get32(text, last))
			word.Put32(dst, at+last, word.Get32(text, last))
		}
		if quotes > 0 && all&0x80808080 != 0 {
			return end, k // it may not be UTF-8
		}
		word.Put32(dst, frame, uint32(len(text)+quotes))
		end = frame + 4 + len(text) + quotes
	}
	return end, len(inputs)
}
