package subject

import (
	"slices"
	"strings"
)

// Trie holds values under filters, and finds them by subject or by another
// filter without visiting every entry. The zero value is an empty trie.
// It is not safe for concurrent use while it is being changed.
type Trie[T comparable] struct {
	children map[string]*Trie[T] // by the next token
	values   []T                 // of the filter that ends here
}

// Add stores value under filter.
func (t *Trie[T]) Add(filter string, value T) {
	for token := range strings.SplitSeq(filter, ".") {
		if t.children == nil {
			t.children = map[string]*Trie[T]{}
		}
		if t.children[token] == nil {
			t.children[token] = &Trie[T]{}
		}
		t = t.children[token]
	}
	t.values = append(t.values, value)
}

// Remove deletes value from filter, and frees the branches that this leaves empty.
func (t *Trie[T]) Remove(filter string, value T) {
	token, rest, more := strings.Cut(filter, ".")
	child := t.children[token]
	switch {
	case child == nil:
		return
	case more:
		child.Remove(rest, value)
	default:
		child.values = slices.DeleteFunc(child.values, func(v T) bool { return v == value })
	}
	if len(child.values)+len(child.children) == 0 {
		delete(t.children, token)
	}
}

// Match appends to found the values whose filters match a message's subject.
// A value is appended once for each such filter.
func (t *Trie[T]) Match(found []T, subject string) []T {
	token, rest, more := strings.Cut(subject, ".")
	if token != "*" && token != ">" {
		found = t.children[token].matchRest(found, rest, more)
	}
	found = t.children["*"].matchRest(found, rest, more)
	return t.children[">"].matchRest(found, "", false)
}

func (t *Trie[T]) matchRest(found []T, rest string, more bool) []T {
	switch {
	case t == nil:
		return found
	case more:
		return t.Match(found, rest)
	}
	return append(found, t.values...)
}

// Overlapping appends to found the values whose filters [Overlap] the given
// one, in no particular order. A value is appended once for each such filter.
func (t *Trie[T]) Overlapping(found []T, filter string) []T {
	token, rest, more := strings.Cut(filter, ".")
	follow := func(key string) {
		switch child := t.children[key]; {
		case child == nil:
		case token == ">":
			found = child.Overlapping(append(found, child.values...), ">")
		case key == ">" || !more:
			found = append(found, child.values...)
		default:
			found = child.Overlapping(found, rest)
		}
	}
	if token == "*" || token == ">" {
		for key := range t.children {
			follow(key)
		}
		return found
	}
	follow(token)
	follow("*")
	follow(">")
	return found
}
