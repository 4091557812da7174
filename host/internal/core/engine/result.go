package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// formatter writes results as JSON. It does so by hand, and keeps the parts
// that results share, because one step can give a million of them.
type formatter struct {
	opening    string // up to the key
	generation string // from the end of the timing up to the revision

	last   middle
	middle []byte // last, as text
	line   []byte
}

// middle is the part of a result that follows its key. It is usually the same as in the result before.
type middle struct {
	window.Span
	revision uint64
	timing   abi.Timing
	final    bool
	partial  bool
	empty    bool
}

func newFormatter(pipeline string, o Options) formatter {
	return formatter{
		opening:    string(appendString([]byte(`{"pipeline":`), []byte(pipeline))) + `,"key":`,
		generation: `","generation":` + strconv.FormatUint(o.Generation, 10) + `,"revision":`,
	}
}

// result returns a line that is valid until the next call.
func (f *formatter) result(w *queuedOutput, key []byte, revision uint64, replaces []window.Span, value []byte) []byte {
	if m := (middle{w.Span, revision, w.Timing, w.Final, w.partial, w.Empty}); m != f.last {
		f.last, f.middle = m, f.appendMiddle(f.middle[:0], m)
	}
	b := append(appendString(append(f.line[:0], f.opening...), key), f.middle...)
	if len(replaces) > 0 {
		b = append(b, `,"replaces":[`...)
		for _, span := range replaces {
			b = append(appendBounds(append(b, '{'), span), "},"...)
		}
		b[len(b)-1] = ']'
	}
	f.line = append(append(append(b, `,"value":`...), value...), '}')
	return f.line
}

func (f *formatter) appendMiddle(b []byte, m middle) []byte {
	b = appendBounds(append(b, ','), m.Span)
	b = append(append(b, `,"timing":"`...), m.timing.String()...)
	b = strconv.AppendUint(append(b, f.generation...), m.revision, 10)
	b = strconv.AppendBool(append(b, `,"final":`...), m.final)
	if m.partial {
		b = append(b, `,"partial":true`...)
	}
	if m.empty {
		b = append(b, `,"empty":true`...)
	}
	return b
}

func appendBounds(dst []byte, s window.Span) []byte {
	dst = appendTime(append(dst, `"start":"`...), s.Start)
	return append(appendTime(append(dst, `","end":"`...), s.End), '"')
}

func appendTime(dst []byte, t int64) []byte {
	return time.Unix(0, t).UTC().AppendFormat(dst, time.RFC3339Nano)
}

// appendString appends valid UTF-8 as a JSON string. Its escapes must never change: results are
// hashed into commit markers, and a host that spelt one differently would fail to recover.
func appendString(dst, s []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	from := 0
	for i, c := range s {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, from = append(dst, s[from:i]...), i+1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, s[from:]...), '"')
}

// appendOneLine appends a JSON value without its white space.
func appendOneLine(dst, value []byte) ([]byte, error) {
	if isFlatObject(value) {
		return append(dst, value...), nil
	}
	if !utf8.Valid(value) {
		return dst, errors.New("it is not UTF-8")
	}
	buffer := bytes.NewBuffer(dst)
	err := json.Compact(buffer, value)
	return buffer.Bytes(), err
}

// isFlatObject recognises the commonest result, {"name":number,…} with plain names and no exponent or white
// space. Such a result needs no json.Compact, which makes replay 17% faster with a million keys.
func isFlatObject(b []byte) bool {
	last := len(b) - 1
	if last < 1 || b[0] != '{' || b[last] != '}' {
		return false
	}
	// The closing brace ends every run of digits, so only names need a bounds check.
	digits := func(i int) int {
		for b[i]-'0' <= 9 {
			i++
		}
		return i
	}
	for i := 1; b[i] == '"'; i++ {
		for i++; i < last && b[i] != '"'; i++ {
			if b[i] < ' ' || b[i] > '~' || b[i] == '\\' {
				return false
			}
		}
		if i == last || b[i+1] != ':' {
			return false
		}
		i += 2
		if b[i] == '-' {
			i++
		}
		from := i
		i = digits(i)
		if i == from || b[from] == '0' && i > from+1 {
			return false
		}
		if b[i] == '.' {
			from = i + 1
			i = digits(from)
			if i == from {
				return false
			}
		}
		if b[i] != ',' {
			return i == last
		}
	}
	return false
}
