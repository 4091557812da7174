package field

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf8"
)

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
	if end = skipSpace(p.doc, end); end < len(p.doc) {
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
		end, kind = p.array(start, depth+1), Array
	}
	if n != nil {
		n.span = span{start, end, kind, escaped}
	}
	return end
}

func (p *parser) object(i int, n *node, depth int) int {
	doc := p.doc
	if i = skipSpace(doc, i+1); at(doc, i) == '}' {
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
		if i = skipSpace(doc, end); at(doc, i) != ':' {
			return ^i
		}
		if i = p.value(skipSpace(doc, i+1), child, depth); i < 0 {
			return i
		}
		if i = skipSpace(doc, i); at(doc, i) != ',' {
			return expect(doc, i, '}')
		}
		i = skipSpace(doc, i+1)
	}
}

func (p *parser) array(i, depth int) int {
	doc := p.doc
	if i = skipSpace(doc, i+1); at(doc, i) == ']' {
		return i + 1
	}
	for {
		if i = p.value(i, nil, depth); i < 0 {
			return i
		}
		if i = skipSpace(doc, i); at(doc, i) != ',' {
			return expect(doc, i, ']')
		}
		i = skipSpace(doc, i+1)
	}
}

func (p *parser) lookUp(n *node, name []byte, escaped bool) *node {
	if escaped {
		p.scratch = appendUnescaped(p.scratch[:0], name)
		name = p.scratch
	}
	for _, c := range n.children {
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

func (p *parser) explain(i int) error {
	doc := p.doc
	var cause string
	switch {
	case p.tooDeep:
		return errors.New("the JSON nests deeper than " + strconv.Itoa(MaxDepth) + " levels: flatten it")
	case skipSpace(doc, 0) == len(doc):
		cause = "the record is empty"
	case bytes.HasPrefix(doc, []byte("\xef\xbb\xbf")):
		cause = "it starts with a byte-order mark: send UTF-8 without one"
	case bytes.HasPrefix(doc, []byte("\xff\xfe")), bytes.HasPrefix(doc, []byte("\xfe\xff")), i < 2 && i < len(doc) && doc[i] == 0:
		cause = "it is UTF-16 or binary: send UTF-8"
	case i >= len(doc):
		cause = "it is cut off after byte " + strconv.Itoa(len(doc))
	default:
		_, size := utf8.DecodeRune(doc[i:])
		cause = "unexpected " + strconv.Quote(string(doc[i:i+size])) + " at byte " + strconv.Itoa(i+1)
		if i > 1 && isDigit(doc[i]) && doc[i-1] == ',' && isDigit(doc[i-2]) {
			cause += ": write a decimal point, not a decimal comma"
		}
	}
	return errors.New("not valid JSON: " + cause)
}
