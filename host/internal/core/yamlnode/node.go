// Package yamlnode reads YAML into a small tree whose nodes know their place in
// the file, and writes such a tree as YAML or JSON. All YAML that Wasmark reads
// goes through [Read], which bounds nesting and size and survives parser panics.
package yamlnode

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
)

// Kind is the type of a [Node].
type Kind uint8

// The kinds of node.
const (
	Null   Kind = iota
	String      // text, whether or not it was quoted
	Bare        // a number, true or false, spelt as in JSON
	List
	Map
	Unresolved // an anchor, an alias or a tag in a file that was read [Verbatim]
)

// Node is a YAML value.
type Node struct {
	Kind    Kind
	At      Position // a list or map under a key has the position of that key, unless read Verbatim
	Text    string   // a scalar as it was written, without its quotes
	Block   bool     // the text was written as a block, after | or >
	Items   []*Node
	Entries []Entry

	written written // of a scalar, for Within
}

// Entry is one key of a map, with its value.
type Entry struct {
	Key   string
	At    Position
	Value *Node
}

// IsScalar reports whether n is a text, a number or a boolean.
func (n *Node) IsScalar() bool { return n.Kind == String || n.Kind == Bare }

// HasChildren reports whether n is a list or a map with something in it.
func (n *Node) HasChildren() bool { return len(n.Entries)+len(n.Items) > 0 }

func (n *Node) isCollection() bool { return n.Kind == List || n.Kind == Map }

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// plainNode gives an unquoted scalar its kind. Only what JSON would take for a number is one,
// so that 007, 0x1F and 1_000 reach a plugin as they were written.
func plainNode(text string) *Node {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return &Node{Kind: Null}
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return &Node{Kind: Bare, Text: text}
	}
	if jsonNumber.MatchString(text) {
		return &Node{Kind: Bare, Text: text}
	}
	return &Node{Kind: String, Text: text}
}

// Child returns the value of a key of a map, or nil.
func (n *Node) Child(key string) *Node {
	for _, e := range n.Entries {
		if e.Key == key {
			return e.Value
		}
	}
	return nil
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// Find follows a JSON Pointer as far as it leads.
func (n *Node) Find(pointer string) (nearest *Node, exact bool) {
	for _, step := range strings.Split(pointer, "/")[1:] {
		next := n.Child(unescapePointer.Replace(step))
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Items) {
			next = n.Items[i]
		}
		if next == nil {
			return n, false
		}
		n = next
	}
	return n, true
}

// Describe names the value in a message.
func (n *Node) Describe() string {
	switch n.Kind {
	case Null:
		return "nothing"
	case List:
		return "a list"
	case Map:
		return "a map"
	}
	return Quote(n.Text)
}

// Quote shows a user's text in a message, cut short if it is long.
func Quote(text string) string { return strconv.Quote(humanize.TruncateRunes(text, 60)) }
