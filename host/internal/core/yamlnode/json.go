package yamlnode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// JSON returns n with its keys in order and its numbers as they were written.
func (n *Node) JSON() []byte { return n.appendJSON(nil) }

func (n *Node) appendJSON(dst []byte) []byte {
	switch n.Kind {
	case Null:
		return append(dst, "null"...)
	case String:
		return appendJSONString(dst, n.Text)
	case Bare:
		if jsonNumber.MatchString(n.Text) {
			return append(dst, n.Text...)
		}
		return append(dst, strings.ToLower(n.Text)...)
	case List:
		dst = append(dst, '[')
		for i, item := range n.Items {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = item.appendJSON(dst)
		}
		return append(dst, ']')
	}
	dst = append(dst, '{')
	for i, e := range n.Entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = e.Value.appendJSON(append(appendJSONString(dst, e.Key), ':'))
	}
	return append(dst, '}')
}

// appendJSONString must keep the escapes of encoding/json. A plugin gets its config
// in this spelling, and may hash those bytes into the fingerprint of its state.
func appendJSONString(dst []byte, text string) []byte {
	buf := bytes.NewBuffer(dst)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(text) // a string always encodes
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// FromJSON reads one valid JSON value, and keeps the order of keys and the spelling of numbers.
func FromJSON(data []byte) *Node {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return decodeJSON(dec)
}

func decodeJSON(dec *json.Decoder) *Node {
	token, _ := dec.Token()
	switch token := token.(type) {
	case string:
		return &Node{Kind: String, Text: token}
	case json.Number, bool:
		return &Node{Kind: Bare, Text: fmt.Sprint(token)}
	case json.Delim:
		n := &Node{Kind: List}
		if token == '{' {
			n.Kind = Map
		}
		for offset := int64(-1); dec.More() && dec.InputOffset() > offset; {
			offset = dec.InputOffset()
			first := decodeJSON(dec)
			if n.Kind == Map {
				n.Entries = append(n.Entries, Entry{Key: first.Text, Value: decodeJSON(dec)})
			} else {
				n.Items = append(n.Items, first)
			}
		}
		_, _ = dec.Token() // the closing bracket
		return n
	}
	return &Node{Kind: Null}
}
