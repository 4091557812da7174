package field

import "errors"

// parser is the full parser. Its methods, like the functions of scan.go, take
// the offset where something starts and return the offset after it, or the
// complement of the offset where it goes wrong.
type parser struct {
	doc     []byte
	scratch []byte
	loose   bool // match names whatever their case and surrounding spaces
	tooDeep bool
}

func (p *parser) parse(root *node) error {
	if len(p.doc) > maxSize {
		return errors.New("the JSON takes 512 MiB or more: split it")
	}
	end := p.value(skipSpace(p.doc, 0), root, 0)
	if end < 0 {
		return p.explain(^end)
	}
	end = skipSpace(p.doc, end)
	if end < len(p.doc) {
		return p.explain(end)
	}
	return nil
}

// value reads any value, and notes it in n unless that is nil.
func (p *parser) value(start int, n *node, depth int) (end int) {
	if n != nil && len(n.children) > 0 {
		n.forget()
	}
	var kind Kind
	var escaped bool
	switch c := at(p.doc, start); {
	case c != '{' && c != '[':
		end, kind, escaped = scanScalar(p.doc, start)
	case depth == MaxDepth:
		p.tooDeep = true
		return ^start
	case c == '{':
		end, kind = p.object(start, n, depth+1), Object
	default:
		end, kind = p.array(start, n, depth+1), Array
	}
	if n != nil {
		n.span = span{start, end, kind, escaped}
	}
	return end
}

func (p *parser) object(i int, n *node, depth int) int {
	doc := p.doc
	i = skipSpace(doc, i+1)
	if at(doc, i) == '}' {
		return i + 1
	}
	for {
		if at(doc, i) != '"' {
			return ^i
		}
		end, escaped := scanString(doc, i)
		if end < 0 {
			return end
		}
		var child *node
		if n != nil && len(n.children) > 0 {
			child = p.lookUp(n, doc[i+1:end-1], escaped)
		}
		i = skipSpace(doc, end)
		if at(doc, i) != ':' {
			return ^i
		}
		i = p.value(skipSpace(doc, i+1), child, depth)
		if i < 0 {
			return i
		}
		i = skipSpace(doc, i)
		if at(doc, i) != ',' {
			return expect(doc, i, '}')
		}
		i = skipSpace(doc, i+1)
	}
}

func (p *parser) array(i int, n *node, depth int) int {
	doc := p.doc
	i = skipSpace(doc, i+1)
	if at(doc, i) == ']' {
		return i + 1
	}
	for element := 0; ; element++ {
		i = p.value(i, elementOf(n, element), depth)
		if i < 0 {
			return i
		}
		i = skipSpace(doc, i)
		if at(doc, i) != ',' {
			return expect(doc, i, ']')
		}
		i = skipSpace(doc, i+1)
	}
}

func elementOf(n *node, element int) *node {
	if n == nil {
		return nil
	}
	for _, c := range n.children {
		if c.isElement && c.element == element {
			return c
		}
	}
	return nil
}

// splitArray and yieldValue serve Split. Unlike the other methods, they return an error for a fault.
func (p *parser) splitArray(r *Reader, i int, yield func([]byte, bool) error) (end int, err error) {
	i = skipSpace(p.doc, i+1)
	if at(p.doc, i) == ']' {
		return i + 1, nil
	}
	for {
		i, err = p.yieldValue(r, i, 1, yield)
		if err != nil {
			return 0, err
		}
		i = skipSpace(p.doc, i)
		switch at(p.doc, i) {
		case ']':
			return i + 1, nil
		case ',':
			i = skipSpace(p.doc, i+1)
		default:
			return 0, p.explain(i)
		}
	}
}

func (p *parser) yieldValue(r *Reader, start, depth int, yield func([]byte, bool) error) (end int, err error) {
	if at(p.doc, start) == '{' {
		r.splitting = true
		err = r.Read(p.doc[start:])
		r.splitting = false
		if err == nil {
			return start + len(r.doc), yield(r.doc, true)
		}
	}
	end = p.value(start, nil, depth)
	if end < 0 {
		return 0, p.explain(^end)
	}
	return end, yield(p.doc[start:end:end], false)
}

func (p *parser) lookUp(n *node, name []byte, escaped bool) *node {
	if escaped {
		p.scratch = appendUnescaped(p.scratch[:0], name)
		name = p.scratch
	}
	for _, c := range n.children {
		if c.isElement {
			continue
		}
		if p.loose {
			if alike(name, c.name) {
				if c.spelled != string(name) {
					c.spelled = string(name)
				}
				return c
			}
		} else if c.name == string(name) {
			return c
		}
	}
	return nil
}
