package spec

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// readDocuments returns the documents of a YAML file, without the empty ones.
func readDocuments(r *report, data []byte) (roots []*node) {
	text, ok := readText(r, data)
	if !ok {
		return nil
	}
	// Pipelines come in over the network, and the parser has had panics on malformed input.
	defer func() {
		if cause := recover(); cause != nil {
			roots = nil
			r.add(position{}, "not valid YAML: %v", cause)
		}
	}()
	tokens := lexer.Tokenize(text)
	if checkTypography(r, tokens); len(r.faults) > 0 || !checkShape(r, tokens) {
		return nil
	}
	b := &builder{report: r}
	for _, document := range splitDocuments(tokens) {
		file, err := parser.Parse(document, 0, parser.AllowDuplicateMapKey())
		if err != nil {
			reportSyntax(r, err)
			continue
		}
		for _, doc := range file.Docs {
			b.anchors = map[string]anchor{}
			if root := b.build(doc.Body, 0); root.kind != nullNode {
				roots = append(roots, root)
			}
		}
	}
	if b.gaveUp {
		return nil
	}
	return roots
}

// splitDocuments cuts at each ---, because the parser drops all that follows an empty document.
func splitDocuments(tokens token.Tokens) []token.Tokens {
	var documents []token.Tokens
	start := 0
	for i, t := range tokens {
		if t.Type == token.DocumentHeaderType {
			if tokens[start].Type != token.DirectiveType {
				documents = append(documents, tokens[start:i])
			}
			start = i + 1
		}
	}
	return append(documents, tokens[start:])
}

func reportSyntax(r *report, err error) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok {
		r.add(position{}, "not valid YAML: %w", err)
		return
	}
	fix := "check the indentation, and put quotes around text that holds : # { [ or starts with * & > @"
	if strings.Contains(syntax.GetMessage(), "quoted text") {
		fix = "close the quote"
	}
	r.add(positionOf(syntax.GetToken()), "not valid YAML: %s; %s", syntax.GetMessage(), fix)
}

const (
	tooDeep = "values are nested more than %d deep, the limit for a pipeline file"
	tooMany = "the file holds more than %d keys and values, the limit for a pipeline file (an alias counts as all that it stands for)"
)

// checkShape applies the limits to the tokens, before the parser spends memory
// on them. It errs on the low side; the builder's counts are exact.
func checkShape(r *report, tokens token.Tokens) (ok bool) {
	var (
		columns      []int // of the open block collections
		flow, values int
	)
	open := func(t *token.Token) {
		column := positionOf(t).column
		for len(columns) > 0 && columns[len(columns)-1] >= column {
			columns = columns[:len(columns)-1]
		}
		columns = append(columns, column)
	}
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(flow-1, 0)
		case token.CollectEntryType:
			values++
		case token.SequenceEntryType, token.MappingKeyType:
			values++
			open(t)
		case token.MappingValueType:
			values++
			key := tokens[max(i-1, 0)]
			if len(key.Value) > limit.PipelineKeyBytes {
				r.add(positionOf(key), "the key %s is longer than %d bytes, the limit", quote(key.Value), limit.PipelineKeyBytes)
				return false
			}
			if flow == 0 {
				open(key)
			}
		}
		if len(columns)+flow > limit.PipelineDepth {
			r.add(positionOf(t), tooDeep, limit.PipelineDepth)
			return false
		}
		if values > limit.PipelineValues {
			r.add(positionOf(t), tooMany, limit.PipelineValues)
			return false
		}
	}
	return true
}

// builder turns the parser's tree into nodes. An alias shares the children of
// its anchor, but is charged for all of them, so every later walk is bounded.
type builder struct {
	*report
	anchors map[string]anchor
	spent   cost
	gaveUp  bool
}

type cost struct{ values, bytes int }

type anchor struct {
	value *node
	cost  cost
}

func (b *builder) giveUp(at position, format string, args ...any) {
	if !b.gaveUp {
		b.add(at, format, args...)
	}
	b.gaveUp = true
}

func (b *builder) charge(at position, c cost) {
	b.spent.values += c.values
	b.spent.bytes += c.bytes
	if b.spent.values > limit.PipelineValues {
		b.giveUp(at, tooMany, limit.PipelineValues)
	}
	if b.spent.bytes > limit.PipelineBytes {
		b.giveUp(at, "with its aliases written out, the file is larger than %s, the limit", humanize.Bytes(limit.PipelineBytes))
	}
}

func (b *builder) build(from ast.Node, depth int) *node {
	if from == nil || b.gaveUp {
		return &node{}
	}
	at := positionOf(from.GetToken())
	var n *node
	switch from := from.(type) {
	case *ast.AnchorNode:
		before := b.spent
		n = b.build(from.Value, depth)
		b.anchors[from.Name.GetToken().Value] = anchor{n, cost{b.spent.values - before.values, b.spent.bytes - before.bytes}}
		return n
	case *ast.AliasNode:
		return b.alias(at, from.Value.GetToken().Value, depth)
	case *ast.MappingKeyNode:
		return b.build(from.Value, depth)
	case *ast.TagNode:
		n = b.build(from.Value, depth)
		if from.Start.Value != "!!str" || n.kind > bareNode {
			b.add(at, "the tag %s is not supported; remove it, or put text that starts with ! in quotes", quote(from.Start.Value))
			return n
		}
		return &node{kind: textNode, at: at, text: n.text}
	case *ast.MappingNode:
		n = b.mapping(rejoinCalls(from), depth+1)
		if len(n.entries) > 0 {
			at = n.entries[0].at
		}
	case *ast.SequenceNode:
		n = &node{kind: listNode}
		for _, item := range from.Values {
			n.items = append(n.items, b.build(item, depth+1))
		}
	case *ast.LiteralNode:
		n = &node{kind: textNode, text: from.Value.Value}
	case *ast.NullNode, *ast.CommentGroupNode, *ast.DirectiveNode:
		n = &node{}
	default:
		t := from.GetToken()
		if n = plainNode(t.Value); t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType {
			n = &node{kind: textNode, text: strings.ToValidUTF8(t.Value, "\ufffd")}
		}
	}
	if n.kind > bareNode && depth >= limit.PipelineDepth {
		b.giveUp(at, tooDeep, limit.PipelineDepth)
	}
	n.at = at
	b.charge(at, cost{1, len(n.text)})
	return n
}

func (b *builder) alias(at position, name string, depth int) *node {
	a, ok := b.anchors[name]
	if !ok {
		b.giveUp(at, "%s refers to no anchor above it; put text that starts with * in quotes", quote("*"+name))
		return &node{}
	}
	if b.charge(at, a.cost); depth+height(a.value) > limit.PipelineDepth {
		b.giveUp(at, tooDeep, limit.PipelineDepth)
	}
	n := *a.value
	n.at = at
	return &n
}

func height(n *node) (h int) {
	if n.kind <= bareNode {
		return 0
	}
	for _, item := range n.items {
		h = max(h, height(item))
	}
	for _, e := range n.entries {
		h = max(h, height(e.value))
	}
	return h + 1
}

func (b *builder) mapping(pairs []*ast.MappingValueNode, depth int) *node {
	n := &node{kind: mapNode}
	var merged []*node
	lines := map[string]int{}
	for _, pair := range pairs {
		if pair.Key.IsMergeKey() {
			value := b.build(pair.Value, depth)
			if value.kind == listNode {
				merged = append(merged, value.items...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		key, value := b.build(pair.Key, depth), b.build(pair.Value, depth)
		if key.kind == nullNode {
			key.text = pair.Key.GetToken().Value
		}
		if value.kind != textNode && value.kind != bareNode {
			value.at = key.at
		}
		switch line, taken := lines[key.text]; {
		case b.gaveUp:
		case key.kind > bareNode || len(key.text) > limit.PipelineKeyBytes:
			b.add(key.at, "a key must be text of at most %d bytes, not %s", limit.PipelineKeyBytes, key.describe())
		case taken:
			b.add(key.at, "duplicate key %s, first given on line %d; keep one of them", quote(key.text), line)
		default:
			lines[key.text] = key.at.line
			n.entries = append(n.entries, entry{key.text, key.at, value})
		}
	}
	for _, other := range merged {
		if other.kind != mapNode && !b.gaveUp {
			b.add(other.at, "<< merges maps, not %s", other.describe())
		}
		for _, e := range other.entries {
			if _, taken := lines[e.key]; !taken {
				lines[e.key] = e.at.line
				n.entries = append(n.entries, e)
			}
		}
	}
	return n
}
