// Package field reads chosen fields from JSON objects, in one pass and without
// allocating. It checks the whole text, and accepts what encoding/json accepts
// up to [MaxDepth].
package field

import (
	"bytes"
	"errors"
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
}

// route is the two places where a path may end. They are one if it has no dot.
type route struct{ whole, nested *node }

func (r route) found() *node {
	if r.whole.kind != Missing {
		return r.whole
	}
	return r.nested
}

// span is where the parser found a value.
type span struct {
	start, end int
	kind       Kind
	escaped    bool
}

// node is a name that some path goes through, and what the last parse found under it.
type node struct {
	span
	name     string
	spelled  string // as the record has it; set by a loose parse only
	parent   *node
	children []*node
}

func (n *node) child(name string) *node {
	for _, c := range n.children {
		if c.name == name {
			return c
		}
	}
	c := &node{name: name, parent: n}
	n.children = append(n.children, c)
	return c
}

func (n *node) forget() {
	for _, c := range n.children {
		c.kind = Missing
		if len(c.children) > 0 {
			c.forget()
		}
	}
}

// Field returns the value that every later Read fills in from path. The path
// a.b is the member b of the member a, unless the object has a member named
// "a.b". Where a name is repeated, the last one counts.
func (r *Reader) Field(path string) *Value {
	for _, v := range r.values {
		if v.name == path {
			return v
		}
	}
	nested := &r.root
	for name := range strings.SplitSeq(path, ".") {
		nested = nested.child(name)
	}
	r.reader, r.layouts = r, layouts{}
	v := &Value{source: &r.source, name: path, index: len(r.values)}
	r.routes = append(r.routes, route{r.root.child(path), nested})
	r.values = append(r.values, v)
	return v
}

// parse is Read for an object that matches no layout.
func (r *Reader) parse() error {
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
		if known = &l.endings[l.current-1]; known.alike != nil {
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
	path := n.spelled
	for n = n.parent; n.parent != nil; n = n.parent {
		path = n.spelled + "." + path
	}
	return path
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
