package main

import (
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/timecheck"
	"github.com/wasmark/wasmark/plugins/stats/internal/word"
	"github.com/wasmark/wasmark/sdk/eventtime"
	"github.com/wasmark/wasmark/sdk/field"
)

// shortExtract is a short path for the commonest plan and record: a time and a key in fields, and aggregates of fields.
// It writes the bytes that stats.appendEvent would, but makes fewer calls, which cost several times as much in Wasm as they do
// natively. docs/performance.md has what it gains.
type shortExtract struct {
	time   *field.Value // nil if only a record that brings its own time can take this path
	key    *field.Value // nil unless the key is one field
	id     *field.Value
	parser *eventtime.Parser
}

func shortExtractFor(s *stats) *shortExtract {
	if s.where != nil || s.each != nil || s.partition != nil || s.watermark != nil || len(s.inEnvelope) > 0 ||
		slices.ContainsFunc(s.key, func(o *operand) bool { return o.column == nil }) {
		return nil
	}
	short := &shortExtract{}
	if s.timeColumn != nil {
		short.time, short.parser = s.timeColumn.Value, s.time.parser
	}
	if s.keyColumn != nil {
		short.key = s.keyColumn.Value
	}
	if s.id != nil {
		if len(s.id) > 1 || s.id[0].column == nil || s.nullsAreGiven {
			return nil
		}
		short.id = s.id[0].column.Value
	}
	if slices.ContainsFunc(s.inputs, func(in input) bool { return in.short.form == notShort }) {
		return nil
	}
	return short
}

// extract takes the short path in place, and leaves any record that needs more to extractAny.
func (s *stats) extract(dst []byte, r *abi.Record) ([]byte, error) {
	if s.readsRecord {
		if err := s.record.Read(r.Payload); err != nil {
			return nil, explainPayload(r.Payload, err)
		}
	}
	short := s.short
	if short == nil || short.time == nil && !r.HasTime {
		return s.extractAny(dst, r)
	}
	t, ok := r.Time, r.HasTime
	if !ok {
		t, ok = short.time.Int()
		if ok {
			t, ok = short.parser.ParseInt(t)
		} else if text, plain := short.time.Plain(); plain {
			var err error
			t, err = short.parser.Parse(text)
			ok = err == nil
		}
	}
	var key []byte
	plain := true
	if short.key != nil {
		key, plain = short.key.Plain()
	} else if len(s.key) > 0 {
		var err error
		s.current = r.Payload
		key, err = s.eventKey()
		plain = err == nil
	}
	frame := len(dst)
	value := frame + keyOffset + len(key) + 4 + 4 // after an empty partition and the value's length
	if !ok || timecheck.Doubtful(t, r.HasArrival) || !plain || value > cap(dst) {
		return s.extractAny(dst, r)
	}
	end := value
	if len(s.inputs) > 0 {
		var written int
		end, written = putShortInputs(dst, value, s.inputs)
		if written < len(s.inputs) {
			return s.extractAny(dst, r)
		}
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
	putEventHead(dst, frame, t, len(key))
	word.Put64(dst, value-8, uint64(end-value)<<32)
	if short.id != nil {
		id, plain := short.id.Plain()
		if !plain || len(id) == 0 {
			return s.extractAny(dst, r)
		}
		dst = abi.AppendFrame(dst[:end], id)
		end = len(dst)
	}
	word.Put32(dst, frame, uint32(end-frame-4))
	return dst[:end], nil
}
