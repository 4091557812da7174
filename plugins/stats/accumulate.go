package main

import (
	"errors"

	"github.com/wasmark/wasmark/abi"
)

var (
	errAccumulator = errors.New("the accumulator was not written under this config")
	errValue       = errors.New("the event was not extracted under this config")
)

// load fills s.cells from an accumulator.
func (s *stats) load(accumulator []byte) bool {
	r := cursor{bytes: accumulator}
	for i := range s.cells {
		c := &s.cells[i]
		c.reset()
		if len(accumulator) > 0 {
			c.load(s.aggregates[i].function, &r)
		}
	}
	return r.finished()
}

func (s *stats) store(dst []byte) []byte {
	for i := range s.cells {
		dst = s.cells[i].store(s.aggregates[i].function, dst)
	}
	return dst
}

func (s *stats) add(dst []byte, g *abi.Group) ([]byte, error) {
	if !s.load(g.Accumulator) {
		return nil, errAccumulator
	}
	var event abi.Value
	for rest := g.Values; len(rest) > 0; {
		var frame []byte
		if frame, rest, _ = abi.Next(rest); !event.Decode(frame) {
			return nil, errValue
		}
		r := cursor{bytes: event.Bytes}
		for i := range s.cells {
			if a, c := &s.aggregates[i], &s.cells[i]; a.function == countAll {
				c.n++
			} else {
				c.add(a, &event, &r)
			}
		}
		if !r.finished() {
			return nil, errValue
		}
	}
	return s.store(dst), nil
}

func (s *stats) merge(dst []byte, m *abi.Merge) ([]byte, error) {
	s.load(nil)
	for rest := m.Accumulators; len(rest) > 0; {
		accumulator, after, ok := abi.Next(rest)
		if !ok {
			return nil, errAccumulator
		}
		if rest = after; len(accumulator) == 0 {
			continue
		}
		r := cursor{bytes: accumulator}
		for i := range s.cells {
			a := &s.aggregates[i]
			s.other.reset()
			s.other.load(a.function, &r)
			s.cells[i].merge(a, &s.other)
		}
		if !r.finished() {
			return nil, errAccumulator
		}
	}
	return s.store(dst), nil
}
