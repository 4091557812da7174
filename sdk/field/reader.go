// Package field reads chosen fields from JSON objects, in one pass and without
// allocating. It checks the whole text, and accepts what encoding/json accepts
// up to [MaxDepth].
package field

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// MaxDepth is how deep objects and arrays may nest, the outermost included.
// It bounds the stack that one record can take.
const MaxDepth = 256

const (
	// maxSize bounds a text, so that both ends of a value fit one word. It is 64 times the greatest record.
	maxSize = 1<<29 - 1
	// maxPadded bounds the copy that a Reader holds on to.
	maxPadded = 16 << 10
)

// Reader reads the same fields from one object after another. The zero
// Reader is ready for use. It must not be copied, nor used concurrently.
type Reader struct {
	source
	values  []*Value
	routes  []route // for each value
	root    node
	layouts layouts
	padded  []byte // the object, where Read may not look past the original

	splitting bool // Read is given more than the object, and only tries the layouts
}

// route lists the places where a path may end, the preferred one first.
type route []*node

func (r route) found() *node {
	for _, n := range r {
		if n.kind != Missing {
			return n
		}
	}
	return r[0]
}

// span is where the parser found a value.
type span struct {
	start, end int
	kind       Kind
	escaped    bool
}

// node is a member or an element that some path goes through, and what the last parse found there.
type node struct {
	span
	pathPart
	spelled  string // the name as the record has it; set by a loose parse only
	parent   *node
	children []*node
}

// descend returns the node at the end of a path, and adds the nodes that are missing on the way.
func (n *node) descend(path ...pathPart) *node {
	for _, part := range path {
		i := slices.IndexFunc(n.children, func(c *node) bool { return c.pathPart == part })
		if i < 0 {
			i = len(n.children)
			n.children = append(n.children, &node{pathPart: part, parent: n})
		}
		n = n.children[i]
	}
	return n
}

func (n *node) forget() {
	for _, c := range n.children {
		c.kind = Missing
		if len(c.children) > 0 {
			c.forget()
		}
	}
}

// Field returns the value that every later Read fills in from path.
//
// The path a.b is the member b of the member a, and a[0] is the first element
// of the array a. A name between backticks may hold dots and brackets, as in
// labels.`app.kubernetes.io/name`. A member whose name is spelled exactly like
// the path, such as "a.b", is preferred. Where a name is repeated, the last one counts.
func (r *Reader) Field(path string) *Value {
	for _, v := range r.values {
		if v.name == path {
			return v
		}
	}
	var ends route
	for _, reading := range readingsOf(path) {
		ends = append(ends, r.root.descend(reading...))
	}
	r.reader, r.layouts = r, layouts{}
	v := &Value{source: &r.source, name: path, index: len(r.values)}
	r.routes = append(r.routes, slices.Compact(ends))
	r.values = append(r.values, v)
	return v
}

var errNoLayout = errors.New("the object matches no layout")

// parse is Read for an object that matches no layout.
func (r *Reader) parse() error {
	if r.splitting {
		r.layouts.current = 0
		return errNoLayout
	}
	r.layouts.current = 0
	p := parser{doc: r.doc, scratch: r.decoded}
	err := p.parse(&r.root)
	r.decoded = p.scratch[:0]
	if err == nil && r.root.kind != Object {
		err = errors.New("the record is " + r.root.kind.String() + ", not a JSON object")
	}
	if err != nil {
		r.doc = nil
		r.root.forget()
	}
	for i, route := range r.routes {
		r.values[i].set(&route.found().span)
	}
	if err == nil {
		r.layouts.learn(r.doc, r.values)
	}
	return err
}

// lookalike returns the path in the last object that differs from the i-th
// only in case and surrounding spaces.
func (r *Reader) lookalike(i int) string {
	var known *ending
	if l := &r.layouts; l.current > 0 {
		known = &l.endings[l.current-1]
		if known.alike != nil {
			return known.alike[i]
		}
	}
	p := parser{doc: r.doc, loose: true}
	if r.doc == nil || p.parse(&r.root) != nil {
		return ""
	}
	if known != nil {
		for _, route := range r.routes {
			known.alike = append(known.alike, route.spelling())
		}
	}
	return r.routes[i].spelling()
}

func (r route) spelling() string {
	n := r.found()
	if n.kind == Missing {
		return ""
	}
	var path string
	for ; n.parent != nil; n = n.parent {
		if n.isElement {
			path = "[" + strconv.Itoa(n.element) + "]" + path
		} else {
			path = "." + n.spelled + path
		}
	}
	return strings.TrimPrefix(path, ".")
}

func alike(name []byte, wanted string) bool {
	return bytes.EqualFold(bytes.TrimSpace(name), []byte(strings.TrimSpace(wanted)))
}

// Parse checks that text is JSON of any kind, and returns it as one value.
func Parse(text []byte) (*Value, error) {
	var root node
	p := parser{doc: text}
	if err := p.parse(&root); err != nil {
		return nil, err
	}
	v := &Value{source: &source{doc: text}}
	v.set(&root.span)
	return v, nil
}

// Split calls yield with each of the JSON values that follow one another in text. If one of them is an array, it passes the
// elements in its place. Split stops at the first error, which may come after some values were passed.
func Split(text []byte, yield func(value []byte) error) error {
	return new(Reader).Split(text, func(value []byte, _ bool) error { return yield(value) })
}

// Split is like the function [Split], and faster if yield is going to Read the values. An object that is laid out like one that r has
// read before is checked and read in one pass, and yield is told that it need not call Read.
func (r *Reader) Split(text []byte, yield func(value []byte, isRead bool) error) error {
	p := parser{doc: text}
	for i := skipSpace(text, 0); ; {
		var err error
		if at(text, i) == '[' {
			i, err = p.splitArray(r, i, yield)
		} else {
			i, err = p.yieldValue(r, i, 0, yield)
		}
		if err != nil {
			return err
		}
		i = skipSpace(text, i)
		if i == len(text) {
			return nil
		}
	}
}
