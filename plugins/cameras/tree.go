package main

import (
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/sdk/field"
)

const (
	onvifNamespace        = "http://www.onvif.org/ver10/schema"
	notificationNamespace = "http://docs.oasis-open.org/wsn/b-2"

	maxDepth = 32 // ONVIF's own elements nest about ten deep

	// A record's fuel depends on its compressed size, so a small message in gzip could unpack to more than the plugin can read.
	// Within these limits, even the smallest record has enough fuel.
	maxUnpackedBytes = 64 << 10
	maxDelimiters    = 6000 // about one for each tag, attribute, member and list element

	gzipMagic = "\x1f\x8b"
)

var errDepth = fmt.Errorf("the message nests deeper than %d levels", maxDepth)

// node is an XML element or a JSON value, so that the same code can read both.
//
// XML gets the names that ONVIF's JSON uses: an attribute is a child called @NAME, and an element of ONVIF's schema has its local
// name. Elements of other namespaces get no name, except for a notification's Topic. A vendor's own Frame is therefore never
// mistaken for ONVIF's, whatever its prefix.
type node struct {
	name, text string
	children   []*node
}

// get follows a path of names. It returns an empty node if there is none at that path.
func (n *node) get(path ...string) *node {
	if len(path) == 0 {
		return n
	}
	for _, child := range n.children {
		if child.name == path[0] {
			return child.get(path[1:]...)
		}
	}
	return &node{}
}

func (n *node) add(name, text string) *node {
	n.children = append(n.children, &node{name: name, text: text})
	return n.children[len(n.children)-1]
}

// contains reports whether a node of that name is anywhere below n.
func (n *node) contains(name string) bool {
	return slices.ContainsFunc(n.children, func(child *node) bool { return child.name == name || child.contains(name) })
}

// unpack decompresses a payload in gzip, and returns any other payload unchanged.
func unpack(payload []byte) ([]byte, error) {
	if !bytes.HasPrefix(payload, []byte(gzipMagic)) {
		return payload, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(payload))
	if err == nil {
		payload, err = io.ReadAll(io.LimitReader(r, maxUnpackedBytes+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("unpack gzip: %w", err)
	case len(payload) > maxUnpackedBytes:
		return nil, fmt.Errorf("the message unpacks to more than %d KiB", maxUnpackedBytes>>10)
	case countDelimiters(payload) > maxDelimiters:
		return nil, fmt.Errorf("the message unpacks to more than %d tags, attributes and values", maxDelimiters)
	}
	return payload, nil
}

// countDelimiters counts the characters that can start a node. That bounds the work of parsing a message, and is much cheaper.
func countDelimiters(payload []byte) (n int) {
	for _, c := range payload {
		if c == '<' || c == '=' || c == '{' || c == '[' || c == ',' {
			n++
		}
	}
	return n
}

func parse(payload []byte) (*node, error) {
	payload, err := unpack(payload)
	if err != nil {
		return nil, err
	}
	root := &node{}
	payload = bytes.TrimLeft(payload, "\ufeff \t\r\n")
	switch {
	case bytes.HasPrefix(payload, []byte("<")):
		return root, root.readXML(payload)
	case bytes.HasPrefix(payload, []byte("{")):
		value, err := field.Parse(payload)
		if err != nil {
			return nil, err
		}
		return root, root.readJSON("", value, 1)
	}
	return nil, errors.New("the message is neither XML nor a JSON object")
}

func (n *node) readXML(payload []byte) error {
	decoder, open, onvif := xml.NewDecoder(bytes.NewReader(payload)), []*node{n}, false
	for {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && onvif:
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("no element is in the namespace " + onvifNamespace)
		case err != nil:
			return err
		}
		switch parent := open[len(open)-1]; t := token.(type) {
		case xml.StartElement:
			if len(open) > maxDepth {
				return errDepth
			}
			element := parent.add("", "")
			if t.Name.Space == onvifNamespace || t.Name == (xml.Name{Space: notificationNamespace, Local: "Topic"}) {
				element.name, onvif = t.Name.Local, true
			}
			for _, a := range t.Attr {
				if a.Name.Space == "" {
					element.add("@"+a.Name.Local, a.Value)
				}
			}
			open = append(open, element)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.text += strings.TrimSpace(string(t))
		}
	}
}

// readJSON adds a value as a child of n. A list gives one child for each item, all with the same name, like a repeated XML element.
func (n *node) readJSON(name string, value *field.Value, depth int) error {
	switch text, notText := value.Text(); {
	case notText == nil && name == "#text":
		n.text = string(text)
	case notText == nil:
		n.add(name, string(text))
	case depth > maxDepth:
		return errDepth
	case value.Kind() == field.Object:
		n = n.add(name, "")
	}
	for part := range value.All() {
		if value.Kind() == field.Object {
			name = part.Name()
		}
		if err := n.readJSON(name, part, depth+1); err != nil {
			return err
		}
	}
	return nil
}
