package main

import (
	"errors"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
)

// output is a compiled entry of select, or having.
type output struct {
	name       string
	member     []byte // what precedes its value in the result
	value      expr.Evaluator
	aggregates *aggregate.List
	indexes    []int // of those that it reads
}

// Eval gives null if an aggregate was added while the window was open. Otherwise coalesce(sum(x), 0) would show a wrong figure.
func (o *output) Eval() *expr.Value {
	if slices.ContainsFunc(o.indexes, o.aggregates.Unknown) {
		return expr.NullValue()
	}
	return o.value.Eval()
}

// shortFinish is what the short path of finish needs.
type shortFinish struct {
	members [][]byte
	room    int
}

func newShortFinish(outputs []*output) *shortFinish {
	r := &shortFinish{}
	for _, o := range outputs {
		r.members = append(r.members, slices.Grow(o.member, 8))
		r.room += len(o.member) + aggregate.ShortResultRoom
	}
	return r
}

func (s *stats) finish(dst []byte, w *abi.Window) ([]byte, error) {
	if s.shortFinish != nil {
		if out, ok := aggregate.AppendShortResult(dst, w.Accumulator, s.shortFinish.members, s.shortFinish.room); ok {
			return out, nil
		}
	}
	return s.finishAny(dst, w)
}

func (s *stats) finishAny(dst []byte, w *abi.Window) ([]byte, error) {
	defer s.aggregates.Reset()
	if err := s.aggregates.Load(w.Accumulator); err != nil {
		return nil, err
	}
	s.scope.Next()
	if s.having != nil {
		holds := s.having.value.Eval().IsTrue() // each of its tests looks for unknown aggregates itself
		if s.scope.Err != nil {
			return nil, errors.New("having: " + s.scope.Err.Error())
		} else if !holds {
			return dst, nil
		}
	}
	for _, o := range s.outputs {
		dst = o.Eval().AppendJSON(append(dst, o.member...))
		if s.scope.Err != nil {
			return nil, errors.New("select." + o.name + ": " + s.scope.Err.Error())
		}
	}
	return append(dst, '}'), nil
}
