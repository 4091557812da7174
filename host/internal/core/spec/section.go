package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// section reads typed values from one map of a pipeline. A value with a fault
// is reported and read as its default. Each key is reported once, so that one
// mistake gives one message, whatever is checked afterwards.
type section struct {
	report *yamlnode.Report
	key    string // its dotted path, "" at the top
	node   *yamlnode.Node
	faulty map[string]bool // dotted keys of this document that a message already covers
}

// open reads n as the section with that key, and reports the keys that it should not have.
func (s section) open(key string, n *yamlnode.Node) section {
	inner := section{s.report, key, n, s.faulty}
	if n.Kind != yamlnode.Map && n.Kind != yamlnode.Null {
		s.faulty[key] = true
		s.report.Addf(n.At, "%s: expected keys such as %q beneath it, not %s", key, keysOf(key)[0]+": …", n.Describe())
	}
	for _, e := range n.Entries {
		path := joinKey(key, e.Key)
		if strings.Contains(e.Key, ".") || !slices.Contains(knownKeys, path) {
			message, meant := unknownKey(key, e.Key)
			s.report.Addf(e.At, "%s", message)
			if parent, name := splitKey(meant); meant != "" && (parent != key || n.Child(name) == nil) {
				s.faulty["missing "+meant] = true
			}
		}
	}
	return inner
}

func (s section) section(name string) section {
	n := s.node.Child(name)
	if n == nil {
		n = &yamlnode.Node{At: s.node.At}
	}
	return s.open(joinKey(s.key, name), n)
}

func (s section) has(name string) bool { return s.node.Child(name) != nil }

// valid reports whether no fault has been reported for the section or for any of the named keys.
func (s section) valid(names ...string) bool {
	return !s.faulty[s.key] && !slices.ContainsFunc(names, func(name string) bool {
		key := joinKey(s.key, name)
		return s.faulty[key] || s.faulty["missing "+key] && !s.has(name)
	})
}

func (s section) fail(name, format string, args ...any) {
	if !s.valid(name) {
		return
	}
	key, at := joinKey(s.key, name), s.node.At
	if n := s.node.Child(name); n != nil {
		at = n.At
	}
	s.faulty[key] = true
	s.report.Addf(at, "%s: %s", key, fmt.Sprintf(format, args...))
}

func (s section) require(name, example string) {
	if !s.has(name) && !s.faulty["missing "+s.key] {
		s.fail(name, "missing; add it, as in \"%s: %s\"", name, example)
	}
}

// scalar returns a key's text, if the key is there and holds one value.
func (s section) scalar(name, want string) (string, bool) {
	n := s.node.Child(name)
	if n == nil {
		return "", false
	}
	if !n.IsScalar() {
		s.fail(name, "expected %s, not %s", want, n.Describe())
		return "", false
	}
	return n.Text, true
}

// prose reads text that may be left empty.
func (s section) prose(name string) string {
	if n := s.node.Child(name); n != nil && n.Kind == yamlnode.Null {
		return ""
	}
	text, _ := s.scalar(name, "text")
	return text
}

func (s section) text(name string) string {
	text, ok := s.scalar(name, "text")
	if ok && text == "" {
		s.fail(name, "is empty; give it a value")
	}
	return text
}

// list reads a list of different texts. One text stands for a list of one.
func (s section) list(name string) []string {
	n := s.node.Child(name)
	if n == nil {
		return nil
	}
	items := n.Items
	if n.Kind != yamlnode.List {
		items = []*yamlnode.Node{n}
		if strings.Contains(n.Text, ",") {
			s.fail(name, "%s is one text; write a list in brackets, as in [a, b]", n.Describe())
		}
	}
	var texts []string
	seen := map[string]bool{}
	for _, item := range items {
		switch {
		case !item.IsScalar():
			s.report.Addf(item.At, "%s: expected a list of texts, as in [a, b], but found %s", joinKey(s.key, name), item.Describe())
		case seen[item.Text]:
			s.report.Addf(item.At, "%s: %s is listed twice; remove one", joinKey(s.key, name), item.Describe())
		default:
			seen[item.Text], texts = true, append(texts, item.Text)
		}
	}
	return texts
}

// choice reads one of the options. The first is the default.
func choice[T ~string](s section, name string, options ...T) T {
	words := make([]string, len(options))
	for i, option := range options {
		words[i] = string(option)
	}
	want := strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
	text, ok := s.scalar(name, want)
	if slices.Contains(words, text) {
		return T(text)
	}
	if meant := Suggest(text, words); meant != "" {
		s.fail(name, "unknown value %s; did you mean %q?", quote(text), meant)
	} else if ok {
		s.fail(name, "unknown value %s; use %s", quote(text), want)
	}
	return options[0]
}

func (s section) integer(name string, least, most int) int {
	want := fmt.Sprintf("a whole number from %d to %d", least, most)
	text, ok := s.scalar(name, want)
	n, err := strconv.Atoi(text)
	if ok && (err != nil || n < least || n > most) {
		s.fail(name, "expected %s, not %s", want, quote(text))
		return 0
	}
	return n
}

func (s section) size(name string, fallback, least, most int64) int64 {
	text, ok := s.scalar(name, "a size such as "+humanize.Bytes(fallback))
	if !ok {
		return fallback
	}
	n, err := ParseBytes(text)
	if err != nil {
		s.fail(name, "%v", err)
	} else if n < least || n > most {
		s.fail(name, "%s is out of range; use from %s to %s", text, humanize.Bytes(least), humanize.Bytes(most))
	}
	return n
}

func (s section) signedDuration(name string) time.Duration {
	text, ok := s.scalar(name, "a duration such as 30s")
	if !ok {
		return 0
	}
	d, err := ParseDuration(text)
	if err != nil {
		s.fail(name, "%v", err)
	} else if d.Abs() > limit.Duration {
		s.fail(name, "%s is longer than %s, the limit", text, humanize.Duration(limit.Duration))
		return 0
	}
	return d
}

func (s section) duration(name string) time.Duration {
	d := s.signedDuration(name)
	if d < 0 {
		s.fail(name, "cannot be negative; use 0s or more")
	}
	return max(d, 0)
}

// length reads a duration that must be given and above zero.
func (s section) length(name, example string) time.Duration {
	s.require(name, example)
	d := s.signedDuration(name)
	if d <= 0 && s.has(name) {
		s.fail(name, "must be above zero, such as %s", example)
	}
	return max(d, 0)
}

// timer reads a duration that can be turned off, which it returns as zero.
func (s section) timer(name string, fallback time.Duration) time.Duration {
	n := s.node.Child(name)
	if n == nil {
		return fallback
	}
	if n.Text == "off" || n.Text == "never" {
		return 0
	}
	d := s.signedDuration(name)
	if d <= 0 {
		s.fail(name, "must be above zero; to turn it off, write off")
	}
	return max(d, 0)
}

// instant reads a time, or one of the words, for which it returns the zero time.
func (s section) instant(name string, words ...string) time.Time {
	want := strings.Join(words, ", ") + " or a time with its zone, such as 2026-04-01T00:00:00Z"
	text, ok := s.scalar(name, want)
	if !ok || slices.Contains(words, text) {
		return time.Time{}
	}
	t, err := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
	if err != nil {
		s.fail(name, "expected %s, not %s", want, quote(text))
	} else if !time.Unix(0, t.UnixNano()).Equal(t) {
		s.fail(name, "%s is out of range; use a year from 1678 to 2261", text)
	}
	return t.UTC()
}
