package field

import (
	"errors"
	"iter"
	"slices"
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

// place is a value's kind, three flags, and where its text starts and ends,
// without quotes. It is one word because every load and store is dear in Wasm.
type place uint64

const (
	kindBits place = 7
	plain    place = 8  // the text needs no decoding
	whole    place = 16 // the value is an int64
	decoded  place = 32 // the text was decoded, and Value.whole has where it starts and ends in source.decoded
)

func (p place) from(start, end int) place { return p | place(start)<<6 | place(end)<<35 }
func (p place) start() int                { return int(p >> 6 & maxSize) }
func (p place) end() int                  { return int(p >> 35) }

type source struct {
	doc     []byte
	decoded []byte  // the strings that had escapes
	reader  *Reader // nil unless the values are a Reader's
}

// Value is a part of a JSON text. The errors of its methods name the field,
// and are fit to reject a record with.
type Value struct {
	place  place
	whole  int64
	source *source
	name   string
	index  int
}

// Name returns the path that the value was asked for by, or its name in [Value.All].
func (v *Value) Name() string { return v.name }

func (v *Value) set(s *span) {
	switch marks := place(s.kind); s.kind {
	case Missing:
		v.place = 0
	case String:
		if !s.escaped {
			marks |= plain
		}
		v.place = marks.from(s.start+1, s.end-1)
	case Number:
		var ok bool
		v.whole, ok = parseInt(v.source.doc[s.start:s.end])
		if ok {
			marks |= whole
		}
		fallthrough
	case Bool:
		marks |= plain
		fallthrough
	default:
		v.place = marks.from(s.start, s.end)
	}
}

// bounds returns where the value starts and ends, with its quotes.
func (v *Value) bounds() (start, end int) {
	if v.Kind() == String {
		return v.place.start() - 1, v.place.end() + 1
	}
	return v.place.start(), v.place.end()
}

// Kind returns the value's type.
func (v *Value) Kind() Kind { return Kind(v.place & kindBits) }

// JSON returns the value as it is written, or nil if it is missing.
func (v *Value) JSON() []byte {
	if v.place == 0 {
		return nil
	}
	start, end := v.bounds()
	return v.source.doc[start:end:end]
}

// Text returns the contents of a string, and a number or boolean as it is
// written, so 7 and "7" give the same. Other kinds are an error. Bytes that
// are not UTF-8 are left as they are.
func (v *Value) Text() ([]byte, error) {
	if text, ok := v.Plain(); ok {
		return text, nil
	}
	if v.Kind() != String {
		return nil, v.isNot("a string or a number")
	}
	s := v.source
	if v.place&decoded == 0 {
		start := len(s.decoded)
		s.decoded = appendUnescaped(s.decoded, s.doc[v.place.start():v.place.end()])
		v.place, v.whole = v.place|decoded, int64(start)<<32|int64(len(s.decoded))
	}
	return slices.Clip(s.decoded[v.whole>>32 : uint32(v.whole)]), nil
}

// Plain is Text without the cost of a call. It reports false where Text would
// have to decode escapes or give an error.
func (v *Value) Plain() (text []byte, ok bool) {
	p := v.place
	return v.source.doc[p.start():p.end():p.end()], p&plain != 0
}

// Int returns the value of a JSON number that is written without a point or
// an exponent and fits an int64. For anything else it reports false.
func (v *Value) Int() (n int64, ok bool) {
	if v.place&whole == 0 {
		return 0, false
	}
	return v.whole, true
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

// Time returns nanoseconds since 1970, as p reads the value. A nil p tells the
// format from the value, and takes a time without a zone for UTC.
func (v *Value) Time(p *eventtime.Parser) (int64, error) {
	if p == nil {
		p = anyTime
	}
	if n, ok := v.Int(); ok {
		if t, ok := p.ParseInt(n); ok {
			return t, nil
		}
	}
	text, ok := v.Plain()
	if kind := v.Kind(); kind != Number && kind != String {
		return 0, v.isNot("a time")
	} else if !ok {
		text, _ = v.Text()
	}
	t, err := p.Parse(text)
	if err != nil {
		return 0, v.wrong(shorten(v.JSON()) + ": " + err.Error())
	}
	return t, nil
}

var anyTime, _ = eventtime.New("", nil)

// Lookalike returns, for a missing value, a path that the object does have and
// that differs only in case or surrounding spaces. Otherwise it returns "".
func (v *Value) Lookalike() string {
	if v.Kind() != Missing {
		return ""
	}
	return v.source.reader.lookalike(v.index)
}

// All yields the members of an object or the elements of an array, in order.
// An element's name is its index. Unlike Read, it allocates.
func (v *Value) All() iter.Seq[*Value] {
	return func(yield func(*Value) bool) {
		if v.Kind() != Object && v.Kind() != Array {
			return
		}
		p := parser{doc: v.source.doc}
		for n, i := 0, skipSpace(p.doc, v.place.start()+1); i < v.place.end()-1; n++ {
			name := strconv.Itoa(n)
			if v.Kind() == Object {
				end, _ := scanString(p.doc, i)
				name = string(appendUnescaped(nil, p.doc[i+1:end-1]))
				i = skipSpace(p.doc, skipSpace(p.doc, end)+1)
			}
			var found node
			i = skipSpace(p.doc, skipSpace(p.doc, p.value(i, &found, 0))+1)
			part := &Value{source: v.source, name: name}
			part.set(&found.span)
			if !yield(part) {
				return
			}
		}
	}
}

func (v *Value) isNot(wanted string) error {
	if v.Kind() != Missing {
		return v.wrong(v.Kind().String() + ", not " + wanted)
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
