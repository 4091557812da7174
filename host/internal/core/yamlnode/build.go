package yamlnode

import (
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// builder turns the parser's tree into nodes. An alias shares the children of
// its anchor, but is charged for all of them, so every later walk is bounded.
type builder struct {
	*Report
	source
	verbatim bool
	anchors  map[string]anchor
	spent    cost
	gaveUp   bool
}

type cost struct{ values, bytes int }

type anchor struct {
	value *Node
	cost  cost
}

func (b *builder) giveUp(at Position, format string, args ...any) {
	if !b.gaveUp {
		b.Addf(at, format, args...)
	}
	b.gaveUp = true
}

func (b *builder) charge(at Position, c cost) {
	b.spent.values += c.values
	b.spent.bytes += c.bytes
	if b.spent.values > limit.PipelineValues {
		b.giveUp(at, tooMany, limit.PipelineValues)
	}
	if b.spent.bytes > limit.PipelineBytes {
		b.giveUp(at, "with its aliases written out, the file is larger than %s, the limit", humanize.Bytes(limit.PipelineBytes))
	}
}

func (b *builder) build(from ast.Node, depth int) *Node {
	if from == nil || b.gaveUp {
		return &Node{}
	}
	at := b.position(from.GetToken())
	if t := from.Type(); b.verbatim && (t == ast.AnchorType || t == ast.AliasType || t == ast.TagType) {
		return &Node{Kind: Unresolved, At: at}
	}
	var n *Node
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
		if from.Start.Value != "!!str" || n.isCollection() {
			b.Addf(at, "the tag %s is not supported; remove it, or put text that starts with ! in quotes", Quote(from.Start.Value))
			return n
		}
		return &Node{Kind: String, At: at, Text: n.Text, written: n.written}
	case *ast.MappingNode:
		if b.verbatim {
			n = b.verbatimMapping(from.Values, depth+1)
		} else {
			n = b.mapping(from.Values, depth+1)
		}
		if len(n.Entries) > 0 {
			at = n.Entries[0].At
		}
	case *ast.SequenceNode:
		n = &Node{Kind: List}
		for _, item := range from.Values {
			n.Items = append(n.Items, b.build(item, depth+1))
		}
	case *ast.LiteralNode:
		n = &Node{Kind: String, Text: from.Value.Value, Block: true, written: b.written(from.Value.Token)}
	case *ast.NullNode, *ast.CommentGroupNode, *ast.DirectiveNode:
		n = &Node{}
	default:
		t := from.GetToken()
		n = plainNode(t.Value)
		if isQuoted(t) {
			n = &Node{Kind: String, Text: strings.ToValidUTF8(t.Value, "\ufffd")}
		}
		n.written = b.written(t)
	}
	if n.isCollection() && depth >= limit.PipelineDepth {
		b.giveUp(at, tooDeep, limit.PipelineDepth)
	}
	n.At = at
	b.charge(at, cost{1, len(n.Text)})
	return n
}

func (b *builder) alias(at Position, name string, depth int) *Node {
	a, ok := b.anchors[name]
	if !ok {
		b.giveUp(at, "%s refers to no anchor above it; put text that starts with * in quotes", Quote("*"+name))
		return &Node{}
	}
	b.charge(at, a.cost)
	if depth+height(a.value) > limit.PipelineDepth {
		b.giveUp(at, tooDeep, limit.PipelineDepth)
	}
	n := *a.value
	n.At = at
	return &n
}

func height(n *Node) (h int) {
	if !n.isCollection() {
		return 0
	}
	for _, item := range n.Items {
		h = max(h, height(item))
	}
	for _, e := range n.Entries {
		h = max(h, height(e.Value))
	}
	return h + 1
}

func (b *builder) verbatimMapping(pairs []*ast.MappingValueNode, depth int) *Node {
	n := &Node{Kind: Map}
	for _, pair := range pairs {
		key := pair.Key.GetToken()
		n.Entries = append(n.Entries, Entry{key.Value, positionOf(key), b.build(pair.Value, depth)})
	}
	return n
}

// mapping builds a map. Its own keys win over those that << merges in, and an earlier merged map over a later one.
func (b *builder) mapping(pairs []*ast.MappingValueNode, depth int) *Node {
	n := &Node{Kind: Map}
	var merged []*Node
	lines := map[string]int{}
	for _, pair := range pairs {
		if pair.Key.IsMergeKey() {
			value := b.build(pair.Value, depth)
			if value.Kind == List {
				merged = append(merged, value.Items...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		key, value := b.build(pair.Key, depth), b.build(pair.Value, depth)
		if key.Kind == Null {
			key.Text = pair.Key.GetToken().Value
		}
		if !value.IsScalar() {
			value.At = key.At
		}
		switch line, taken := lines[key.Text]; {
		case b.gaveUp:
		case key.isCollection() || len(key.Text) > limit.PipelineKeyBytes:
			b.Addf(key.At, "a key must be text of at most %d bytes, not %s", limit.PipelineKeyBytes, key.Describe())
		case taken:
			b.Addf(key.At, "duplicate key %s, first given on line %d; keep one of them", Quote(key.Text), line)
		default:
			lines[key.Text] = key.At.Line
			n.Entries = append(n.Entries, Entry{key.Text, key.At, value})
		}
	}
	for _, other := range merged {
		if other.Kind != Map && !b.gaveUp {
			b.Addf(other.At, "<< merges maps, not %s", other.Describe())
		}
		for _, e := range other.Entries {
			if _, taken := lines[e.Key]; !taken {
				lines[e.Key] = e.At.Line
				n.Entries = append(n.Entries, e)
			}
		}
	}
	return n
}
