package expr

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// MaxText bounds a text that || makes. A few entries of let could otherwise double one until the memory is full.
const MaxText = 1 << 20

func concat(c *call, args []*Value, out *Value) *Value {
	if len(args[0].Text)+len(args[1].Text) > MaxText {
		return c.scope.Fail(c.text + " gives a text of more than " + strconv.Itoa(MaxText>>20) + " MiB: join shorter ones")
	}
	return out.SetText(append(append(out.Text[:0], args[0].Text...), args[1].Text...))
}

func changeText(change func([]byte) []byte) func(*call, []*Value, *Value) *Value {
	return func(_ *call, args []*Value, out *Value) *Value { return out.SetText(change(args[0].Text)) }
}

func trimSpaces(text []byte) []byte { return bytes.Trim(text, " ") }

func charLength(_ *call, args []*Value, out *Value) *Value {
	return out.SetNumber(number.Int(int64(utf8.RuneCount(args[0].Text))))
}

// offsetOf returns where the character after the first count starts.
func offsetOf(text []byte, count int) (offset int) {
	for ; count > 0 && offset < len(text); count-- {
		_, size := utf8.DecodeRune(text[offset:])
		offset += size
	}
	return offset
}

func substring(c *call, args []*Value, out *Value) *Value {
	text, start := args[0].Text, c.whole(args[1])
	length := len(text)
	if len(args) > 2 {
		length = c.whole(args[2])
	}
	if length < 0 {
		return null
	}
	skipped := start - 1
	if start < 0 {
		skipped = utf8.RuneCount(text) + start
		if skipped < 0 {
			return out.SetText(nil)
		}
	}
	text = text[offsetOf(text, skipped):]
	return out.SetText(text[:offsetOf(text, length)])
}

func splitPart(c *call, args []*Value, out *Value) *Value {
	text, separator, n := args[0].Text, args[1].Text, c.whole(args[2])
	if n == 0 {
		return null
	}
	parts := 1
	if len(separator) > 0 {
		parts += bytes.Count(text, separator)
	}
	if n < 0 {
		n += parts + 1
	}
	if n < 1 || n > parts {
		return out.SetText(nil)
	}
	part := text
	for ; n > 0 && parts > 1; n-- {
		part, text, _ = bytes.Cut(text, separator)
	}
	return out.SetText(part)
}

func like(_ *call, args []*Value, _ *Value) *Value {
	escape := -1
	if len(args) > 2 {
		escape = int(args[2].Text[0])
	}
	return BoolValue(matches(args[0].Text, args[1].Text, escape))
}

// matches goes back only to the last %, which is enough, so its time is at most the product of the two lengths.
func matches(text, pattern []byte, escape int) bool {
	retryText, retryPattern := 0, -1
	for t, p := 0, 0; t < len(text) || p < len(pattern); {
		if p < len(pattern) {
			escaped := int(pattern[p]) == escape && p+1 < len(pattern)
			if escaped {
				p++
			}
			c := pattern[p]
			p++
			switch {
			case c == '%' && !escaped && p == len(pattern):
				return true
			case c == '%' && !escaped:
				retryText, retryPattern = t, p
				continue
			case t == len(text):
			case c == '_' && !escaped:
				t += offsetOf(text[t:], 1)
				continue
			case c == text[t]:
				t++
				continue
			}
		}
		if retryPattern < 0 || retryText == len(text) {
			return false
		}
		retryText += offsetOf(text[retryText:], 1)
		t, p = retryText, retryPattern
	}
	return true
}
