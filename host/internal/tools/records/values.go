package records

import (
	"bytes"
	"errors"
	"io"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// values cuts JSON into records: the items of a top-level array, or values one after another. It only finds where
// each ends, and leaves validation to the plugin. encoding/json would not do, because it cannot continue after an
// error and does not limit a value's size.
type values struct {
	in      *lines
	note    func(string)
	inArray bool
}

func (v *values) record(r *Record) error {
	if err := v.skipToValue(); err != nil {
		return err
	}
	var s valueScanner
	length := 0
	for ended := false; !ended; {
		if _, ok := v.in.byteAt(length); !ok {
			if !errors.Is(v.in.err, io.EOF) {
				return v.in.err
			}
			break
		}
		var taken int
		taken, ended = s.scan(v.in.buf[v.in.pos+length:])
		length += taken
		if length > limit.RecordBytes {
			if r.Fault == "" {
				r.oversized(v.in.buf[v.in.pos:])
			}
			v.in.pos, length = v.in.pos+length, 0
		}
	}
	if r.Fault == "" {
		r.Payload = bytes.TrimRight(v.in.buf[v.in.pos:v.in.pos+length], " \t\r\n")
	}
	v.in.pos += length
	return nil
}

func (v *values) skipToValue() error {
	for ; ; v.in.pos++ {
		c, ok := v.in.byteAt(0)
		switch {
		case !ok:
			if v.inArray && errors.Is(v.in.err, io.EOF) {
				v.inArray = false
				v.note("the JSON array is never closed, so the file may be cut short")
			}
			return v.in.err
		case c == '[' && !v.inArray, c == ']' && v.inArray:
			v.inArray = !v.inArray
		case !isSpace(c) && c != ',' && c != dosEOF[0] && bytes.IndexByte([]byte(byteOrderMark), c) < 0:
			return nil
		}
	}
}

// valueScanner follows the strings and brackets of one value.
type valueScanner struct {
	started, inString, escaped bool
	lineStart                  bool
	previous                   byte // the last byte outside strings that was not blank
	depth                      int
	objects                    uint64 // bit 0 is set if the innermost bracket is a brace
}

// scan takes the bytes of text that belong to the value. A broken value ends
// where a line starts with a brace that cannot be part of it.
func (s *valueScanner) scan(text []byte) (taken int, ended bool) {
	for i, c := range text {
		if s.inString && c != '\n' {
			s.inString = s.escaped || c != '"'
			s.escaped = !s.escaped && c == '\\'
			continue
		}
		s.inString, s.escaped = false, false
		switch {
		case s.depth == 0 && s.started && (c == ',' || c == ']' || c == '\n' || c == '{'):
			return i, true
		case c == '"':
			s.inString = true
		case isSpace(c):
			s.lineStart = s.lineStart || c == '\n'
			continue
		case c == '{' && s.lineStart && s.objects&1 == 1 && s.previous != ':':
			return i, true
		case c == '{':
			s.depth, s.objects = s.depth+1, s.objects<<1|1
		case c == '[':
			s.depth, s.objects = s.depth+1, s.objects<<1
		case c == '}' || c == ']':
			s.depth, s.objects = s.depth-1, s.objects>>1
			if s.depth <= 0 {
				return i + 1, true
			}
		}
		s.started, s.lineStart, s.previous = true, false, c
	}
	return len(text), false
}
