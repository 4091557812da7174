package main

import (
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/plugins/stats/internal/timecheck"
	"github.com/wasmark/wasmark/plugins/stats/internal/word"
	"github.com/wasmark/wasmark/sdk/eventtime"
	"github.com/wasmark/wasmark/sdk/field"
)

// shortExtract is a short path for the commonest plan and record: a time, one key, and aggregates of fields that hold short numbers.
// It writes the bytes that stats.appendEvent would, with few of its calls, which cost several times as much in Wasm as they do
// natively. docs/performance.md has what it gains.
type shortExtract struct {
	time, key *field.Value
	parser    *eventtime.Parser
	numbers   []*field.Value // one for each input
}

func shortExtractFor(s *stats, p *planner) *shortExtract {
	if s.where != nil || s.each != nil || s.partition != nil || s.watermark != nil || len(s.inEnvelope) > 0 || s.nullsAreGiven ||
		s.time == nil || s.time.column == nil || len(s.key) != 1 || s.key[0].column == nil {
		return nil
	}
	short := &shortExtract{time: s.time.column.Value, key: s.key[0].column.Value, parser: s.time.parser}
	for _, a := range p.planned {
		if a.Function == aggregate.CountAll {
			continue
		}
		takesNumber := a.Function.Is(aggregate.Sum, aggregate.Avg, aggregate.Min, aggregate.Max, aggregate.Stddev)
		if !takesNumber || a.filter != nil || a.of.Form != expr.Input {
			return nil
		}
		i := slices.IndexFunc(s.inPayload, func(c *column) bool { return c.id() == a.of.ID })
		short.numbers = append(short.numbers, s.inPayload[i].Value)
	}
	return short
}

// The offsets within the frame of an event.
const (
	kindOffset      = 4
	timeOffset      = kindOffset + 1
	keyLengthOffset = timeOffset + 8
	keyOffset       = keyLengthOffset + 4
)

// extract takes the short path in place, and leaves any record that needs more to extractAny.
func (s *stats) extract(dst []byte, r *abi.Record) ([]byte, error) {
	if s.readsRecord {
		if err := s.record.Read(r.Payload); err != nil {
			return nil, explainPayload(r.Payload, err)
		}
	}
	short := s.short
	if short == nil || r.HasTime {
		return s.extractAny(dst, r)
	}
	t, ok := short.time.Int()
	if ok {
		t, ok = short.parser.ParseInt(t)
	} else if text, plain := short.time.Plain(); plain {
		var err error
		t, err = short.parser.Parse(text)
		ok = err == nil
	}
	key, plain := short.key.Plain()
	numbers, frame := short.numbers, len(dst)
	value := frame + keyOffset + len(key) + 4 + 4 // after an empty partition and the value's length
	if !ok || timecheck.Doubtful(t, r.HasArrival) || !plain || value+len(numbers)*number.ShortSize > cap(dst) {
		return s.extractAny(dst, r)
	}
	end := value
	for _, v := range numbers {
		digits, ok := v.Int()
		scale := 0
		if !ok {
			text, plain := v.Plain()
			digits, scale, ok = number.ParseShort(text)
			if !ok || !plain {
				return s.extractAny(dst, r)
			}
		}
		word.Put8(dst, end, number.TagShort+byte(scale))
		word.Put64(dst, end+1, uint64(digits))
		end += number.ShortSize
	}
	if i := frame + keyOffset; len(key) < 8 {
		for k := range key {
			word.Put8(dst, i+k, word.Get8(key, k))
		}
	} else {
		last := len(key) - 8
		for k := 0; k < last; k += 8 {
			word.Put64(dst, i+k, word.Get64(key, k))
		}
		word.Put64(dst, i+last, word.Get64(key, last))
	}
	word.Put32(dst, frame, uint32(end-frame-4))
	word.Put8(dst, frame+kindOffset, byte(abi.KindEvent))
	word.Put64(dst, frame+timeOffset, uint64(t))
	word.Put32(dst, frame+keyLengthOffset, uint32(len(key)))
	word.Put64(dst, value-8, uint64(end-value)<<32)
	return dst[:end], nil
}
