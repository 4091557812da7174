package expr

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/sdk/field"
)

// conversion gives its argument as the type that its place needs.
type conversion struct {
	scope *Scope
	arg   Evaluator
	text  string // of the argument
	out   Value
}

type (
	toNumber struct{ conversion }
	toText   struct{ conversion }
	toBool   struct{ conversion }
)

func (c *toNumber) Eval() *Value {
	v := c.arg.Eval()
	switch v.Kind {
	case Null:
		return v
	case Number:
		c.out.Kind, c.out.Number = Number, v.Number
		return &c.out
	}
	switch n, reading := v.ReadNumber(); reading {
	case IsNumber:
		return c.out.SetNumber(n)
	case IsMissingWord:
		return null
	}
	return c.scope.Fail(v.whyNoNumber(c.text))
}

// whyNoNumber names the cause and the fix for a value that is needed as a number. text is the expression that gave it.
func (v *Value) whyNoNumber(text string) string {
	message := v.Describe(text) + ", not a number"
	if v.isField() {
		if _, err := v.From.Float(); err != nil { // it knows the usual causes, such as a decimal comma
			message = err.Error()
		}
	}
	switch {
	case v.Kind != Text:
	case bytes.HasSuffix(v.Text, []byte("%")):
		return message + ": take off the percent sign with split_part(x, '%', 1)"
	case !bytes.ContainsAny(v.Text, "0123456789"):
		return message + ": if that stands for a missing value, list it in nulls"
	}
	return message
}

// HasDecimalComma reports whether a text is one such as 9,5 or 1.250,75.
func (v *Value) HasDecimalComma() bool {
	return v.Kind == Text && bytes.Count(v.Text, []byte(",")) == 1 && len(bytes.Trim(v.Text, "0123456789,.-' ")) == 0 && len(v.Text) > 2
}

func (c *toText) Eval() *Value {
	switch v := c.arg.Eval(); v.Kind {
	case Null, Text:
		return v
	case Other:
		return c.scope.Mismatch(c.text, v, "a text")
	default:
		return c.out.SetText(v.AppendText(c.out.Text[:0]))
	}
}

func (c *toBool) Eval() *Value {
	v := c.arg.Eval()
	switch {
	case v.Kind == Null || v.Kind == Bool:
		return v
	case v.Kind == Text && bytes.EqualFold(v.Text, []byte("true")):
		return yes
	case v.Kind == Text && bytes.EqualFold(v.Text, []byte("false")):
		return no
	}
	return c.scope.Mismatch(c.text, v, "true or false")
}

func (v *Value) isField() bool { return v.From != nil && v.From.Name() != "" }

// Describe starts a message about a value, as in: field "v" is "abc". text is the expression that gave it.
func (v *Value) Describe(text string) string {
	const mostShown = 60
	if v.isField() {
		text = "field " + strconv.Quote(v.From.Name())
	}
	if v.Kind == Other && v.From != nil && v.From.Kind() != field.Number {
		return text + " is " + v.From.Kind().String()
	}
	shown := string(v.AppendJSON(nil))
	if len(shown) > mostShown {
		shown = strings.ToValidUTF8(shown[:mostShown], "") + "…"
	}
	return text + " is " + shown
}

// Mismatch fails the evaluation, because the expression with the given text has a value that is not the wanted one.
func (s *Scope) Mismatch(text string, v *Value, wanted string) *Value {
	return s.Fail(v.Describe(text) + ", not " + wanted)
}
