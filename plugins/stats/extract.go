package main

import (
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/field"
)

// An event's frame is written in place, since in Wasm each call costs as much as reading a field.
const (
	keyOffset  = 4 + 1 + 8 + 4 // after the frame's length, the kind, the time and the key's length
	eventFixed = keyOffset + 4 + 4
)

func putEventHead(dst []byte, frame int, time int64, keySize int) {
	head := address(dst, frame)
	*(*uint32)(unsafe.Add(head, 13)) = uint32(keySize)
	*(*int64)(unsafe.Add(head, 5)) = time
	*(*abi.Kind)(unsafe.Add(head, 4)) = abi.KindEvent
}

// extract deals with a Unix time, one key and whole numbers without a call,
// which keeps its variables in registers. It leaves the rest to extractAny.
func (s *stats) extract(dst []byte, r *abi.Record) ([]byte, error) {
	if err := s.payload.Read(r.Payload); err != nil {
		return nil, err
	}
	if !s.simple || r.HasTime {
		return s.extractAny(dst, r)
	}
	t, ok := s.time.Int()
	if ok {
		t, ok = s.times.ParseInt(t)
	}
	key, plain := s.key[0].Plain()
	inputs, frame := s.inputs, len(dst)
	value := frame + eventFixed + len(key)
	if !ok || doubtful(t, r) || !plain || value+len(inputs)*taggedSize > cap(dst) {
		return s.extractAny(dst, r)
	}
	end := value
	for k := range inputs {
		n, ok := inputs[k].of.Int()
		if !ok {
			return s.extractAny(dst, r)
		}
		put64(dst, end+1, uint64(n))
		put8(dst, end, tagInt)
		end += taggedSize
	}
	if i := frame + keyOffset; len(key) < 8 {
		for k := range key {
			put8(dst, i+k, get8(key, k))
		}
	} else {
		last := len(key) - 8
		for k := 0; k < last; k += 8 {
			put64(dst, i+k, get64(key, k))
		}
		put64(dst, i+last, get64(key, last))
	}
	putEventHead(dst, frame, t, len(key))
	put64(dst, value-8, uint64(end-value)<<32) // an empty partition, and the value's length
	put32(dst, frame, uint32(end-frame-4))
	return dst[:end], nil
}

// extractAny answers for the record that was just read.
func (s *stats) extractAny(dst []byte, r *abi.Record) (_ []byte, err error) {
	if s.screens {
		var kept bool
		if dst, kept, err = s.screen(dst, r); !kept {
			return dst, err
		}
	}

	dst, t, err := s.timeOf(dst, r)
	if err != nil {
		return nil, err
	}
	var ok bool
	var key, partition []byte
	if ok = len(s.key) == 1; ok {
		key, ok = s.key[0].Plain()
	}
	if !ok {
		if key, err = s.keyOf(); err != nil {
			return nil, err
		}
	}
	if s.partition != nil {
		if partition, err = s.partition.Text(); err != nil {
			return nil, err
		}
	}

	inputs, frame := s.inputs, len(dst)
	value := frame + eventFixed + len(key) + len(partition)
	dst = slices.Grow(dst, value-frame+len(inputs)*taggedSize)
	putEventHead(dst, frame, t, len(key))
	i := frame + keyOffset + copy(dst[frame+keyOffset:value], key)
	if put32(dst, i, uint32(len(partition))); len(partition) > 0 {
		copy(dst[i+4:value], partition)
	}

	i = value
	complete := true
	for k := range inputs {
		a := &inputs[k]
		if n, ok := a.of.Int(); ok && a.numeric() {
			put8(dst, i, tagInt)
			put64(dst, i+1, uint64(n))
			i += taggedSize
			continue
		}
		if dst, err = a.appendInput(dst[:i]); err != nil {
			return nil, err
		}
		complete = complete && dst[i] != tagNone
		i, dst = len(dst), slices.Grow(dst, len(inputs)*taggedSize)
	}
	put32(dst, value-4, uint32(i-value))
	put32(dst, frame, uint32(i-frame-4))
	if !complete || s.screens {
		return s.follow(dst[:i], complete)
	}
	return dst[:i], nil
}

// screen answers for a record that gives no event, and otherwise reports that it is kept.
func (s *stats) screen(dst []byte, r *abi.Record) (_ []byte, kept bool, err error) {
	if len(s.inEnvelope) > 0 {
		if err = s.readEnvelope(r); err != nil {
			return nil, false, err
		}
	}
	if s.punctuated() && s.onlyPunctuation() {
		dst, err = s.follow(dst, true)
		return dst, false, err
	}
	kept = true
	for i := range s.filters {
		if f := &s.filters[i]; !f.matches() {
			dst, kept = f.warnOfMismatch(dst), false
		}
	}
	if kept {
		return dst, true, nil
	}

	// What is filtered out may be another sort of record, without a time or a partition.
	var out abi.Output
	if s.partition != nil {
		if out.Partition, err = s.partition.Text(); err != nil {
			return dst, false, nil //nolint:nilerr // it is skipped
		}
	}
	if r.HasTime || s.time == nil || !s.time.absent() {
		if dst, out.Time, err = s.timeOf(dst, r); err != nil {
			return nil, false, err
		}
		out.Kind = abi.KindTime
		dst = out.Append(dst)
	}
	dst, err = s.follow(dst, true)
	return dst, false, err
}

// follow appends what comes after an event: warnings about the values that it
// lacks, and the watermark, which must not make the event late.
func (s *stats) follow(dst []byte, complete bool) (_ []byte, err error) {
	if !complete {
		for _, c := range s.aggregated {
			dst = warnOfMissing(dst, c, c.leftOut)
		}
	}
	if !s.punctuated() {
		return warnOfSpelling(dst, s.watermark), nil
	}
	out := abi.Output{Kind: abi.KindWatermark}
	if out.Time, err = s.watermark.Time(s.times); err != nil {
		return nil, err
	}
	if s.partition != nil {
		if out.Partition, err = s.partition.Text(); err != nil {
			return nil, err
		}
	}
	return out.Append(s.warnOfTime(dst, s.watermark, out.Time)), nil
}

func (s *stats) punctuated() bool { return s.watermark != nil && !s.watermark.absent() }

// onlyPunctuation reports whether events have fields and the record has none of them.
func (s *stats) onlyPunctuation() (only bool) {
	for _, c := range s.inPayload {
		if c.used && c != s.partition {
			if !c.absent() {
				return false
			}
			only = true
		}
	}
	return only
}

// timeOf returns the record's time, and appends any warning about it.
func (s *stats) timeOf(dst []byte, r *abi.Record) ([]byte, int64, error) {
	switch {
	case r.HasTime:
		return dst, r.Time, nil
	case s.time != nil:
		t, err := s.time.Time(s.times)
		if err == nil && doubtful(t, r) {
			dst = s.warnOfTime(dst, s.time, t)
		} else if err != nil && s.guessesTimes {
			if fix := dateFix(s.time); fix != "" {
				err = errors.New(err.Error() + "; " + fix)
			}
		}
		return dst, t, err
	case s.byArrival && r.HasArrival:
		return dst, r.Arrival, nil
	}
	return nil, 0, errors.New("the record came without a time: set time to a field")
}

// appendInput adds the aggregate's part of an event's value: tagNone if it is
// left out, or a number, and for first, last and top then a frame of JSON.
func (a *aggregate) appendInput(dst []byte) (_ []byte, err error) {
	if a.of.Kind() == field.Number && a.numeric() {
		if f, err := a.of.Float(); err == nil && f != math.Trunc(f) {
			return appendTagged(dst, tagFloat, math.Float64bits(f)), nil
		}
	}
	if a.of.absent() || a.by != nil && a.by.absent() {
		return append(dst, tagNone), nil
	}
	var n number
	switch a.function {
	case countOf, firstOf, lastOf:
	case topOf:
		n, err = readNumber(a.by.Value)
	default:
		n, err = readNumber(a.of.Value)
	}
	dst = n.append(dst)
	if a.function >= firstOf {
		dst = abi.AppendFrame(dst, a.of.JSON())
	}
	return dst, err
}

func (s *stats) keyOf() ([]byte, error) {
	if len(s.key) == 1 {
		return s.key[0].Text()
	}
	key := s.joinedKey[:0]
	for i, c := range s.key {
		text, err := c.Text()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			key = append(key, '|')
		}
		for _, b := range text {
			if b == '|' || b == '\\' {
				key = append(key, '\\')
			}
			key = append(key, b)
		}
	}
	s.joinedKey = key
	return key, nil
}
