package spec

import (
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// Value is a place in a YAML file that is not a pipeline, read under the same
// rules and limits. The values of one file gather their faults together.
type Value struct {
	report *yamlnode.Report
	node   *yamlnode.Node
	key    *yamlnode.Entry // nil unless it is in a map
}

// ParseValue reads a file of one YAML document. An empty one gives a null.
func ParseValue(path string, data []byte) (Value, error) {
	r := &yamlnode.Report{Path: path}
	roots := readDocuments(r, data)
	if len(roots) > 1 {
		r.Addf(roots[1].At, "a second YAML document starts here; this file takes one, so remove the ---")
	}
	roots = append(roots, &yamlnode.Node{At: yamlnode.Position{Line: 1, Column: 1}})
	return Value{report: r, node: roots[0]}, r.Err()
}

// Failf reports a fault at v.
func (v Value) Failf(format string, args ...any) { v.report.Addf(v.node.At, format, args...) }

// Faults returns how many faults v's file has had so far.
func (v Value) Faults() int { return v.report.Len() }

// Err joins an [*Error] for every fault of v's file, in the order of the file.
func (v Value) Err() error { return v.report.Err() }

// Line returns the line on which v starts.
func (v Value) Line() int { return v.node.At.Line }

// Key returns the key under which v stands, or "".
func (v Value) Key() string {
	if v.key == nil {
		return ""
	}
	return v.key.Key
}

// Describe names v in a message.
func (v Value) Describe() string { return v.node.Describe() }

// Text returns v as it was written, if it is a text, a number or a boolean.
func (v Value) Text() (string, bool) {
	return v.node.Text, v.node.IsScalar()
}

// JSON returns v with its keys in order and its numbers as they were written.
func (v Value) JSON() []byte { return v.node.JSON() }

// Items returns the items of a list.
func (v Value) Items() (items []Value, ok bool) {
	for _, n := range v.node.Items {
		items = append(items, Value{report: v.report, node: n})
	}
	return items, v.node.Kind == yamlnode.List
}

// Entries returns the values of a map, in order.
func (v Value) Entries() (values []Value, ok bool) {
	for i, e := range v.node.Entries {
		values = append(values, Value{v.report, e.Value, &v.node.Entries[i]})
	}
	return values, v.node.Kind == yamlnode.Map
}

// Fields returns the values of a map that may have only the known keys, and
// reports any other. what names the map in a message, as in "a step".
func (v Value) Fields(what string, known ...string) map[string]Value {
	entries, ok := v.Entries()
	if !ok {
		v.Failf("%s needs keys such as %q, not %s", what, known[0]+": …", v.Describe())
	}
	fields := map[string]Value{}
	for _, e := range entries {
		if slices.Contains(known, e.Key()) {
			fields[e.Key()] = e
		} else if meant := Suggest(e.Key(), known); meant != "" {
			v.report.Addf(e.key.At, "unknown key %s; did you mean %q?", quote(e.Key()), meant)
		} else {
			v.report.Addf(e.key.At, "unknown key %s; %s takes %s", quote(e.Key()), what, strings.Join(known, ", "))
		}
	}
	return fields
}
