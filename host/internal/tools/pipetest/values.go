package pipetest

import (
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/sdk/eventtime"
)

func text(v spec.Value) string {
	s, ok := v.Text()
	if !ok {
		v.Failf("%s: expected text, not %s", v.Key(), v.Describe())
	}
	return s
}

// choose returns the index of the option that v names, or -1.
func choose(v spec.Value, what string, options []string) int {
	word, _ := v.Text()
	i := slices.Index(options, word)
	switch meant := spec.Suggest(word, options); {
	case i >= 0:
	case meant != "":
		v.Failf("%s: there is no %s %s; did you mean %q?", v.Key(), what, v.Describe(), meant)
	case len(options) == 0:
		v.Failf("%s: the pipeline has no %s to choose; remove this", v.Key(), what)
	default:
		v.Failf("%s: %s is no %s; use %s", v.Key(), v.Describe(), what, strings.Join(options, ", "))
	}
	return i
}

var times, _ = eventtime.New("", nil) // the default format cannot fail

// readTime reads a time as builtin:stats does. other lists the other forms that v may take, for the error message.
func readTime(v spec.Value, other string) (t int64, ok bool) {
	s, _ := v.Text()
	t, err := times.Parse([]byte(s))
	if err != nil {
		v.Failf("%s: expected a time such as 2026-03-01T10:00:00Z or a Unix number%s, not %s", v.Key(), other, v.Describe())
	}
	return t, err == nil
}

// oneOrMany returns the items of a list, or any other value as a list of one.
func oneOrMany(v spec.Value) []spec.Value {
	if items, ok := v.Items(); ok {
		return items
	}
	return []spec.Value{v}
}
