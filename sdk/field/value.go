package field

import (
	"encoding/binary"
	"errors"
	"iter"
	"strconv"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

// Kind is the JSON type of a value.
type Kind uint8

// The kinds.
const (
	Missing Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// String names the kind for a message: "missing", "null", "a number" and so on.
func (k Kind) String() string {
	return [...]string{"missing", "null", "a boolean", "a number", "a string", "an array", "an object"}[k]
}

// span is where a value lies in its text. It holds no pointer, so storing one needs no write barrier.
type span struct {
	start, end int
	kind       Kind
	escaped    bool
}

type source struct {
	doc     []byte
	decoded []byte  // the strings that had escapes
	reader  *Reader // nil unless the values are a Reader's
}

// Value is a part of a JSON text. The errors of its methods name the field,
// and are fit to reject a record with.
type Value struct {
	span
	source *source
	name   string
	index  int
}

// Name returns the path that the value was asked for by, or its name in [Value.All].
func (v *Value) Name() string { return v.name }

// Kind returns the value's type.
func (v *Value) Kind() Kind { return v.kind }

// JSON returns the value as it is written, or nil if it is missing.
func (v *Value) JSON() []byte {
	if v.kind == Missing {
		return nil
	}
	return v.source.doc[v.start:v.end:v.end]
}

// Text returns the contents of a string, and a number or boolean as it is
// written, so 7 and "7" give the same. Other kinds are an error. Bytes that
// are not UTF-8 are left as they are.
func (v *Value) Text() ([]byte, error) {
	s := v.source
	switch {
	case v.kind == String && !v.escaped:
		return s.doc[v.start+1 : v.end-1 : v.end-1], nil
	case v.kind == String:
		mark := len(s.decoded)
		s.decoded = appendUnescaped(s.decoded, s.doc[v.start+1:v.end-1])
		return s.decoded[mark:len(s.decoded):len(s.decoded)], nil
	case v.kind == Number, v.kind == Bool:
		return s.doc[v.start:v.end:v.end], nil
	}
	return nil, v.isNot("a string or a number")
}

// Int returns the value of a JSON number that is written without a point or
// an exponent and fits an int64. For anything else it reports false.
func (v *Value) Int() (n int64, ok bool) {
	if v.kind != Number {
		return 0, false
	}
	doc, end, size := v.source.doc, v.end, v.end-v.start
	if end >= 8 && size <= 8 {
		// The word that ends with the number, with leading zeros in place of what precedes it.
		w := (binary.LittleEndian.Uint64(doc[end-8:end]) ^ zeros) & (^uint64(0) << (uint(64-8*size) & 63))
		if digitStops(w^zeros) == 0 {
			return eightDigits(w), true
		}
	} else if size > 8 && size <= 16 {
		high := (binary.LittleEndian.Uint64(doc[v.start:]) ^ zeros) << (uint(128-8*size) & 63)
		low := binary.LittleEndian.Uint64(doc[end-8:end]) ^ zeros
		if digitStops(high^zeros)|digitStops(low^zeros) == 0 {
			return eightDigits(high)*1e8 + eightDigits(low), true
		}
	}
	return parseInt(doc[v.start:end])
}

// eightDigits returns the number whose digits are the bytes of w.
func eightDigits(w uint64) int64 {
	w = (w*10 + w>>8) & 0x00ff00ff00ff00ff
	w = (w*100 + w>>16) & 0x0000ffff0000ffff
	return int64(uint32(w*10000 + w>>32))
}

func parseInt(text []byte) (int64, bool) {
	negative := text[0] == '-'
	if negative {
		text = text[1:]
	}
	var n uint64
	for _, c := range text {
		if !isDigit(c) {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	switch {
	case len(text) > 19:
		return 0, false
	case negative && n <= 1<<63:
		return -int64(n), true
	case n < 1<<63:
		return int64(n), true
	}
	return 0, false
}

// Float returns a number, which may also come as a string. It is never NaN or infinite.
func (v *Value) Float() (float64, error) {
	if v.kind != Number && v.kind != String {
		return 0, v.isNot("a number")
	}
	text, _ := v.Text()
	f, cause := parseFloat(text)
	if cause != "" {
		return 0, v.wrong(shorten(v.JSON()) + cause)
	}
	return f, nil
}

// Time returns nanoseconds since 1970, as p reads the value. A nil p tells the
// format from the value, and takes a time without a zone for UTC.
func (v *Value) Time(p *eventtime.Parser) (int64, error) {
	if p == nil {
		p = &anyTime
	}
	var t int64
	var err error
	if n, ok := v.Int(); ok {
		t, err = p.ParseInt(n)
	} else if v.kind == Number || v.kind == String {
		text, _ := v.Text()
		t, err = p.Parse(text)
	} else {
		return 0, v.isNot("a time")
	}
	if err != nil {
		return 0, v.wrong(shorten(v.JSON()) + ": " + err.Error())
	}
	return t, nil
}

var anyTime eventtime.Parser

// Lookalike returns, for a missing value, a path that the object does have and
// that differs only in case or surrounding spaces. Otherwise it returns "".
func (v *Value) Lookalike() string {
	if v.kind != Missing {
		return ""
	}
	return v.source.reader.lookalike(v.index)
}

// All yields the members of an object or the elements of an array, in order.
// An element's name is its index. Unlike Read, it allocates.
func (v *Value) All() iter.Seq[*Value] {
	return func(yield func(*Value) bool) {
		if v.kind != Object && v.kind != Array {
			return
		}
		p := parser{doc: v.source.doc}
		for n, i := 0, skipSpace(p.doc, v.start+1); i < v.end-1; n++ {
			name := strconv.Itoa(n)
			if v.kind == Object {
				end, _ := scanString(p.doc, i)
				name = string(appendUnescaped(nil, p.doc[i+1:end-1]))
				i = skipSpace(p.doc, skipSpace(p.doc, end)+1)
			}
			var found node
			i = skipSpace(p.doc, skipSpace(p.doc, p.value(i, &found, 0))+1)
			if !yield(&Value{span: found.span, source: v.source, name: name}) {
				return
			}
		}
	}
}

func (v *Value) isNot(wanted string) error {
	if v.kind != Missing {
		return v.wrong(v.kind.String() + ", not " + wanted)
	}
	if other := v.Lookalike(); other != "" {
		return v.wrong("missing, but there is " + strconv.Quote(other) + ", which differs only in case or spaces: spell them alike")
	}
	return v.wrong("missing")
}

func (v *Value) wrong(what string) error {
	return errors.New("field " + strconv.Quote(v.name) + " is " + what)
}

// shorten keeps a message readable whatever the size of the value in it.
func shorten(text []byte) string {
	const most = 60
	if len(text) <= most {
		return string([]rune(string(text)))
	}
	return string([]rune(string(text[:most]))) + "…"
}
