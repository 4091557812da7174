package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
)

type nodeKind uint8

const (
	nullNode nodeKind = iota
	textNode
	bareNode // a number, true or false, spelt as in JSON
	listNode
	mapNode
)

// node is a YAML value with its aliases and merge keys resolved.
type node struct {
	kind    nodeKind
	at      position // of its key, for a list or map that has one
	text    string
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	at    position
	value *node
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// plainNode types an unquoted scalar. Only what JSON spells alike is a number,
// so that 007, 0x1F and 1_000 reach a plugin as they were written.
func plainNode(text string) *node {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return &node{kind: nullNode}
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return &node{kind: bareNode, text: text}
	}
	if jsonNumber.MatchString(text) {
		return &node{kind: bareNode, text: text}
	}
	return &node{kind: textNode, text: text}
}

func (n *node) child(key string) *node {
	for _, e := range n.entries {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// find follows a JSON Pointer as far as it leads.
func (n *node) find(pointer string) (nearest *node, exact bool) {
	for _, step := range strings.Split(pointer, "/")[1:] {
		next := n.child(unescapePointer.Replace(step))
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.items) {
			next = n.items[i]
		}
		if next == nil {
			return n, false
		}
		n = next
	}
	return n, true
}

// describe names the value in a message.
func (n *node) describe() string {
	switch n.kind {
	case nullNode:
		return "nothing"
	case listNode:
		return "a list"
	case mapNode:
		return "a map"
	}
	return quote(n.text)
}

// quote shows a user's text in a message, cut short if it is long.
func quote(text string) string { return fmt.Sprintf("%q", humanize.TruncateRunes(text, 60)) }

func (n *node) appendJSON(dst []byte) []byte {
	switch n.kind {
	case nullNode:
		return append(dst, "null"...)
	case textNode:
		return appendJSONString(dst, n.text)
	case bareNode:
		if jsonNumber.MatchString(n.text) {
			return append(dst, n.text...)
		}
		return append(dst, strings.ToLower(n.text)...)
	case listNode:
		dst = append(dst, '[')
		for i, item := range n.items {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = item.appendJSON(dst)
		}
		return append(dst, ']')
	}
	dst = append(dst, '{')
	for i, e := range n.entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = e.value.appendJSON(append(appendJSONString(dst, e.key), ':'))
	}
	return append(dst, '}')
}

func appendJSONString(dst []byte, text string) []byte {
	buf := bytes.NewBuffer(dst)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(text) // a string always encodes
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// decodeJSON reads one value, keeping the order of keys and the spelling of numbers.
func decodeJSON(dec *json.Decoder) *node {
	token, _ := dec.Token()
	switch token := token.(type) {
	case string:
		return &node{kind: textNode, text: token}
	case json.Number, bool:
		return &node{kind: bareNode, text: fmt.Sprint(token)}
	case json.Delim:
		n := &node{kind: listNode}
		if token == '{' {
			n.kind = mapNode
		}
		for offset := int64(-1); dec.More() && dec.InputOffset() > offset; {
			offset = dec.InputOffset()
			if first := decodeJSON(dec); n.kind == mapNode {
				n.entries = append(n.entries, entry{key: first.text, value: decodeJSON(dec)})
			} else {
				n.items = append(n.items, first)
			}
		}
		_, _ = dec.Token() // the closing bracket
		return n
	}
	return &node{kind: nullNode}
}
