package main

import (
	"errors"
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/eventtime"
	"github.com/wasmark/wasmark/sdk/field"
)

func (s *stats) extract(dst []byte, r *abi.Record) ([]byte, error) {
	err := s.payload.Read(r.Payload)
	if err == nil && len(s.inEnvelope) > 0 {
		err = s.readEnvelope(r)
	}
	if err != nil {
		return nil, err
	}
	if s.watermark != nil && !s.watermark.absent() {
		return s.extractPunctuated(dst, r)
	}
	return s.extractEvent(dst, r)
}

// extractPunctuated puts the watermark after the event, which it must not make late.
func (s *stats) extractPunctuated(dst []byte, r *abi.Record) (_ []byte, err error) {
	if !s.onlyPunctuation() {
		if dst, err = s.extractEvent(dst, r); err != nil {
			return nil, err
		}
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
	return out.Append(s.warnOfUnit(dst, s.watermark, out.Time)), nil
}

// onlyPunctuation reports whether the record has none of the fields that an event would have.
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

func (s *stats) extractEvent(dst []byte, r *abi.Record) (_ []byte, err error) {
	out := abi.Output{Time: r.Time}
	for i := range s.filters {
		if f := &s.filters[i]; !f.matches() {
			out.Kind = abi.KindTime
			dst = warnOfSpelling(dst, f.column)
		}
	}
	// What is filtered out may be another sort of record altogether.
	if out.Kind == abi.KindTime && (!r.HasTime && s.time != nil && s.time.absent() || s.partition != nil && s.partition.absent() && s.partition.Kind() != field.String) {
		return dst, nil
	}

	switch {
	case r.HasTime:
	case s.time != nil:
		if out.Time, err = s.time.Time(s.times); err != nil {
			return nil, err
		}
		if s.unixFormat != "" {
			dst = s.warnOfUnit(dst, s.time, out.Time)
		}
	case s.byArrival && r.HasArrival:
		out.Time = r.Arrival
	default:
		return nil, errors.New("the record came without a time: set time to a field")
	}
	if s.partition != nil {
		if out.Partition, err = s.partition.Text(); err != nil {
			return nil, err
		}
	}
	if out.Kind == abi.KindTime {
		return out.Append(dst), nil
	}

	if len(s.key) == 1 {
		out.Key, err = s.key[0].Text()
	} else {
		out.Key, err = s.joinKey()
	}
	if err != nil {
		return nil, err
	}

	value := s.value[:0]
	for i := range s.aggregates {
		a := &s.aggregates[i]
		if a.function == countAll {
			continue
		}
		if n, ok := a.of.Int(); ok && a.function >= sumOf && a.function <= maxOf {
			value = appendTagged(value, tagInt, uint64(n))
			continue
		}
		if a.of.absent() || a.by != nil && a.by.absent() {
			value = append(value, tagNone)
			dst = warnOfSpelling(warnOfSpelling(dst, a.of), a.by)
		} else if value, err = a.appendInput(value); err != nil {
			return nil, err
		}
	}
	s.value, out.Value = value, value
	return out.Append(dst), nil
}

// appendInput adds the aggregate's part of an event's value, when it is not
// left out: a number, and for first, last and top then a frame of JSON.
func (a *aggregate) appendInput(dst []byte) (_ []byte, err error) {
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

func (s *stats) joinKey() ([]byte, error) {
	key := s.joinedKey[:0]
	for i, c := range s.key {
		text, err := c.Text()
		if err != nil {
			return nil, err
		}
		if i > 0 {
			key = append(key, '|')
		}
		key = slices.Grow(key, len(text))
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

func appendWarning(dst []byte, name, message string) []byte {
	warning := abi.Output{Kind: abi.KindWarning, Key: []byte(name), Value: []byte(message)}
	return warning.Append(dst)
}

// warnOfUnit notices a number that was read in too small a unit, which puts it
// in the first weeks of 1970. In too great a unit it is out of range, and rejected.
func (s *stats) warnOfUnit(dst []byte, c *column, t int64) []byte {
	const march1970 = 59 * 24 * 3600e9
	if s.unixFormat == "" || t >= march1970 {
		return dst
	}
	text, _ := c.Text()
	likely := eventtime.LikelyFormat(text)
	if likely == "" {
		return dst
	}
	unit := map[string]string{"unix_s": "seconds", "unix_ms": "milliseconds", "unix_us": "microseconds"}[likely]
	return appendWarning(dst, "time unit of "+c.path, "field "+strconv.Quote(c.path)+" looks like "+unit+
		", but time_format is "+s.unixFormat+", which puts it in January or February 1970: set time_format: "+likely)
}

// warnOfSpelling keeps a field that is spelled otherwise from being left out in silence.
func warnOfSpelling(dst []byte, c *column) []byte {
	if c == nil || c.Lookalike() == "" {
		return dst
	}
	_, err := c.Text()
	return appendWarning(dst, "spelling of "+c.path, err.Error())
}
