package yamlnode

import (
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// rejoinCalls returns the pairs of a mapping. Within { }, YAML cuts
// "best: top(10, id, v)" at its commas, into "top(10" and two keys without
// values. Nobody means that, so they are put together again.
func rejoinCalls(m *ast.MappingNode) []*ast.MappingValueNode {
	if !m.IsFlowStyle {
		return m.Values
	}
	var pairs []*ast.MappingValueNode
	for i := 0; i < len(m.Values); i++ {
		pairs = append(pairs, m.Values[i])
		if start, ok := m.Values[i].Value.(*ast.StringNode); ok && start.Token.Type == token.StringType {
			i += closeCall(start.Token, m.Values[i+1:])
		}
	}
	return pairs
}

// closeCall adds to start the bare keys that close its brackets, if any do, and returns how many it took.
func closeCall(start *token.Token, rest []*ast.MappingValueNode) int {
	opened := func(text string) int { return strings.Count(text, "(") - strings.Count(text, ")") }
	parts, depth := []string{start.Value}, opened(start.Value)
	for i := 0; depth > 0 && i < len(rest); i++ {
		if rest[i].Value.GetToken().Type != token.ImplicitNullType {
			break
		}
		part := rest[i].Key.GetToken().Value
		parts = append(parts, part)
		depth += opened(part)
		if depth == 0 {
			start.Value = strings.Join(parts, ", ")
			return i + 1
		}
	}
	return 0
}
