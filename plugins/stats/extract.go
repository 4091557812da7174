package main

import (
	"bytes"
	"encoding/binary" // Go inlines its functions into the generic code of package raw only if this package imports it
	"errors"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/plugins/stats/internal/timecheck"
	"github.com/wasmark/wasmark/plugins/stats/internal/word"
)

// extractAny is extract for any record, which has just been read.
func (s *stats) extractAny(dst []byte, r *abi.Record) ([]byte, error) {
	if s.tables.uses == nil {
		return s.appendOutputs(dst, r)
	}
	s.tables.lookups.Start(r)
	dst, err := s.appendOutputs(dst, r)
	return dst, s.tables.lookups.Finish(err)
}

// appendOutputs appends the record's events, then its warnings, and then its watermarks, which must not make those events late.
func (s *stats) appendOutputs(dst []byte, r *abi.Record) (_ []byte, err error) {
	if len(s.inEnvelope) > 0 {
		err = s.readEnvelope(r)
		if err != nil {
			return nil, err
		}
	}
	s.startRecord()
	s.current, s.watermarks = r.Payload, s.watermarks[:0]
	events := 1
	if s.each != nil {
		dst, events, err = s.appendElements(dst, r)
	} else {
		dst, err = s.appendEvent(dst, r)
	}
	if err != nil {
		return nil, err
	}
	if s.pendingCount > 0 && events+s.pendingCount+len(s.watermarks) <= maxOutputs {
		dst = append(dst, s.pending...)
	}
	for i := range s.watermarks {
		dst = s.watermarks[i].Append(dst)
	}
	return dst, nil
}

// An event is an abi.Output, and is written in place. These are the offsets within its frame.
const (
	kindOffset      = 4
	timeOffset      = kindOffset + 1
	keyLengthOffset = timeOffset + 8
	keyOffset       = keyLengthOffset + 4
)

func putEventHead(dst []byte, frame int, time int64, keyLength int) {
	word.Put8(dst, frame+kindOffset, byte(abi.KindEvent))
	word.Put64(dst, frame+timeOffset, uint64(time))
	word.Put32(dst, frame+keyLengthOffset, uint32(keyLength))
}

func putShortNumber(dst []byte, at int, digits int64, scale int) {
	word.Put8(dst, at, number.TagShort+byte(scale))
	word.Put64(dst, at+1, uint64(digits))
}

// appendEvent appends the output for the current values of the columns.
func (s *stats) appendEvent(dst []byte, r *abi.Record) (_ []byte, err error) {
	s.scope.Next()
	if s.watermark != nil && !s.watermark.isAbsent() && s.lacksEventFields() {
		return dst, s.noteWatermark(r)
	}
	if s.where != nil && !s.where.Eval().IsTrue() {
		return s.appendDropped(dst, r)
	}

	// Each part has a case without a call, because in Wasm a call costs as much as reading a field.
	var t int64
	var key, partition []byte
	var hasTime, hasKey bool
	if s.timeColumn != nil && !r.HasTime {
		t, hasTime = s.timeColumn.Int()
	}
	if hasTime {
		t, hasTime = s.time.parser.ParseInt(t)
	}
	if !hasTime || timecheck.Doubtful(t, r.HasArrival) {
		t, err = s.eventTime(r)
	}
	if s.keyColumn != nil {
		key, hasKey = s.keyColumn.Plain()
	}
	if !hasKey && len(s.key) > 0 && err == nil {
		key, err = s.eventKey()
	}
	if s.partition != nil && err == nil {
		partition, err = s.partition.text()
	}
	if err != nil {
		return nil, err
	}

	frame := len(dst)
	value := frame + keyOffset + len(key) + 4 + len(partition) + 4
	if room := value - frame + len(s.inputs)*shortInputRoom; room > cap(dst)-frame {
		dst = slices.Grow(dst, room)
	}
	dst = dst[:value]
	putEventHead(dst, frame, t, len(key))
	i := frame + keyOffset + copy(dst[frame+keyOffset:], key)
	word.Put32(dst, i, uint32(len(partition)))
	if len(partition) > 0 {
		copy(dst[i+4:], partition)
	}
	for inputs := s.inputs; len(inputs) > 0; {
		if inputs[0].short.form != notShort {
			end, written := putShortInputs(dst, len(dst), inputs)
			dst, inputs = dst[:end], inputs[written:]
		}
		if len(inputs) > 0 {
			dst, inputs = inputs[0].Append(dst, &s.scope), inputs[1:]
		}
	}
	binary.LittleEndian.PutUint32(dst[value-4:], uint32(len(dst)-value))
	if s.id != nil {
		dst, err = s.appendID(dst)
		if err != nil {
			return nil, err
		}
	}
	binary.LittleEndian.PutUint32(dst[frame:], uint32(len(dst)-frame-4))
	if s.watermark != nil {
		return dst, s.noteWatermark(r)
	}
	return dst, s.scope.Err
}

// appendDropped appends the time of an event that where drops. That may be another sort of record, without a time or a partition.
func (s *stats) appendDropped(dst []byte, r *abi.Record) (_ []byte, err error) {
	if s.scope.Err != nil {
		return nil, s.scope.Err
	}
	out := abi.Output{Kind: abi.KindTime}
	out.Partition, err = s.eventPartition()
	if err != nil {
		return dst, s.scope.Err
	}
	if r.HasTime || s.time == nil || !s.time.isAbsent() {
		out.Time, err = s.eventTime(r)
		if err != nil {
			return nil, err
		}
		dst = out.Append(dst)
	}
	return dst, s.noteWatermark(r)
}

// noteWatermark keeps the current event's watermark, if it has one, for the end of the record. It also returns the scope's fault.
func (s *stats) noteWatermark(r *abi.Record) (err error) {
	if s.watermark == nil {
		return s.scope.Err
	}
	if s.watermark.isAbsent() {
		s.warnIfMissing(s.watermark.column)
		return s.scope.Err
	}
	out := abi.Output{Kind: abi.KindWatermark}
	out.Time, err = s.watermark.read(r)
	if err != nil {
		return err
	}
	out.Partition, err = s.eventPartition()
	if err != nil {
		return err
	}
	// Of the watermarks that elements in a row give to one partition, only the greatest counts.
	if last := len(s.watermarks) - 1; last >= 0 && bytes.Equal(s.watermarks[last].Partition, out.Partition) {
		s.watermarks[last].Time = max(s.watermarks[last].Time, out.Time)
	} else {
		out.Partition = bytes.Clone(out.Partition) // the next element is read into the same buffers
		s.watermarks = append(s.watermarks, out)
	}
	return s.scope.Err
}

// lacksEventFields reports whether events have fields, and this one has none of them.
func (s *stats) lacksEventFields() (lacks bool) {
	for _, c := range s.inPayload {
		if c.ofEvents && (s.partition == nil || c != s.partition.column) {
			if !s.isAbsent(c) {
				return false
			}
			lacks = true
		}
	}
	return lacks
}

func (s *stats) eventTime(r *abi.Record) (int64, error) {
	switch {
	case r.HasTime:
		return r.Time, nil
	case s.time != nil:
		return s.time.read(r)
	case s.byArrival && r.HasArrival:
		return r.Arrival, nil
	}
	return 0, errors.New("the record came without a time: set time to a field")
}

func (s *stats) eventPartition() ([]byte, error) {
	if s.partition == nil {
		return nil, nil
	}
	return s.partition.text()
}

func (s *stats) eventKey() ([]byte, error) {
	if len(s.key) == 1 {
		return s.key[0].text()
	}
	key := s.joinedKey[:0]
	for i, part := range s.key {
		text, err := part.text()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			key = append(key, '|')
		}
		key = appendEscaped(key, text)
	}
	s.joinedKey = key
	return key, nil
}

// appendEscaped appends one of several parts that | divides.
func appendEscaped(dst, text []byte) []byte {
	for _, b := range text {
		if b == '|' || b == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, b)
	}
	return dst
}
