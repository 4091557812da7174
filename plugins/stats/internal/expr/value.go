package expr

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/sdk/field"
)

// Kind is the type that a value turns out to have.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	Text
	Other // an array, an object, or a number beyond the greatest float
)

// Value is the result of an evaluation. The zero Value is null.
type Value struct {
	Kind   Kind
	Bool   bool
	Number number.Number
	Text   []byte // of a text, or the JSON of an array that an aggregate has made
	// From is the JSON that the value was read from, if it is unchanged since. It has the spelling, and the name of the field.
	From *field.Value
}

// No evaluator changes these.
var null, yes, no = &Value{}, &Value{Kind: Bool, Bool: true}, &Value{Kind: Bool}

// NullValue returns null. The caller must not change it.
func NullValue() *Value { return null }

// BoolValue returns true or false. The caller must not change it.
func BoolValue(b bool) *Value {
	if b {
		return yes
	}
	return no
}

// SetNumber makes v a number, or null if n is not finite, and returns it.
func (v *Value) SetNumber(n number.Number) *Value {
	v.Kind, v.Number, v.From = Number, n, nil
	if !n.IsFinite() {
		v.Kind = Null
	}
	return v
}

// SetText makes v a text, and returns it.
func (v *Value) SetText(text []byte) *Value {
	v.Kind, v.Text, v.From = Text, text, nil
	return v
}

// SetJSON makes v the value of some JSON, and returns it.
func (v *Value) SetJSON(from *field.Value) *Value {
	v.From = from
	switch from.Kind() {
	case field.Number:
		n, ok := from.Int()
		v.Kind, v.Number = Number, number.Int(n)
		if !ok {
			text, _ := from.Plain()
			v.Number, ok = number.Parse(text)
			if !ok {
				v.Kind = Other
			}
		}
	case field.String:
		v.Kind = Text
		var plain bool
		v.Text, plain = from.Plain()
		if !plain {
			v.Text, _ = from.Text()
		}
	case field.Bool:
		v.Kind, v.Bool = Bool, from.JSON()[0] == 't'
	case field.Missing, field.Null:
		v.Kind, v.From = Null, nil
	default:
		v.Kind = Other
	}
	return v
}

// IsTrue reports whether a condition holds.
func (v *Value) IsTrue() bool { return v.Kind == Bool && v.Bool }

// AppendText appends a text, or a number or a boolean as it is written.
func (v *Value) AppendText(dst []byte) []byte {
	if v.Kind == Text {
		return append(dst, v.Text...)
	}
	return v.AppendJSON(dst)
}

// AppendJSON appends the value as UTF-8 on one line.
func (v *Value) AppendJSON(dst []byte) []byte {
	switch {
	case v.From != nil:
		return AppendOneLine(dst, v.From.JSON())
	case v.Kind == Number:
		return v.Number.AppendJSON(dst)
	case v.Kind == Text:
		return AppendQuoted(dst, validUTF8(v.Text))
	case v.Kind == Bool:
		return strconv.AppendBool(dst, v.Bool)
	case v.Kind == Other:
		return append(dst, v.Text...)
	}
	return append(dst, "null"...)
}

// AppendOneLine appends JSON as UTF-8 on one line. In valid JSON, a control byte can only be white space between tokens.
func AppendOneLine(dst, json []byte) []byte {
	for _, c := range validUTF8(json) {
		if c >= ' ' {
			dst = append(dst, c)
		}
	}
	return dst
}

func validUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}

// AppendQuoted appends a JSON string. Bytes that are not UTF-8 are left as they are.
func AppendQuoted(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// Reading is what a value turns out to be when a number is looked for in it.
type Reading uint8

// The readings.
const (
	IsNumber      Reading = iota // a number, or a text that spells one
	IsMissingWord                // a text that people write in place of a number that they lack
	IsNoNumber
)

var missingWords = [...][]byte{nil, []byte("NA"), []byte("n/a"), []byte("NaN"), []byte("null"), []byte("-")}

// ReadNumber looks for a number in a value that is not null.
func (v *Value) ReadNumber() (number.Number, Reading) {
	if v.Kind == Number {
		return v.Number, IsNumber
	}
	if v.Kind != Text {
		return number.Number{}, IsNoNumber
	}
	if n, ok := number.Parse(v.Text); ok {
		return n, IsNumber
	}
	text := bytes.TrimSpace(v.Text)
	for _, word := range missingWords {
		if len(word) == len(text) && bytes.EqualFold(word, text) {
			return number.Number{}, IsMissingWord
		}
	}
	return number.Number{}, IsNoNumber
}

func (v *Value) spellsNumber() bool {
	_, reading := v.ReadNumber()
	return reading == IsNumber
}
