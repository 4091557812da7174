package graph

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// term is a text by which a node can be found.
type term struct {
	field        int
	text, folded string
}

// searchFields is in order of weight.
var searchFields = [...]string{"name", "subject", "owner", "label", "cluster"}

func termsOf(n *Node) (terms []term) {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		labels = append(labels, strings.TrimSuffix(key+"="+n.Labels[key], "="))
	}
	for field, texts := range [len(searchFields)][]string{{n.Name}, n.Subjects, {n.Owner, n.Contact}, labels, {n.Cluster}} {
		for _, text := range texts {
			if text != "" {
				terms = append(terms, term{field, text, fold(text)})
			}
		}
	}
	return terms
}

// fold removes case, width and accents. It keeps the combining marks of other scripts, because many of them are vowels.
func fold(text string) string {
	if !strings.ContainsFunc(text, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return strings.ToLower(text)
	}
	return strings.Map(func(c rune) rune {
		switch {
		case c >= 0x300 && c <= 0x36f:
			return -1
		case c == 'ı':
			return 'i'
		}
		return c
	}, norm.NFKD.String(cases.Fold().String(norm.NFKD.String(text))))
}

// rank says how well a word matches, where 0 is best. From best to worst, it matches the whole text, its start, the start of
// a word in it, or any part.
func (t *term) rank(word string) (int, bool) {
	at := strings.Index(t.folded, word)
	before, _ := utf8.DecodeLastRuneInString(t.folded[:max(at, 0)])
	quality := 3
	switch {
	case t.folded == word:
		quality = 0
	case at == 0:
		quality = 1
	case !unicode.IsLetter(before):
		quality = 2
	}
	return 4*t.field + quality, at >= 0
}

// Search returns the best of the nodes that match every word of a query. kind, unless empty, is their type.
func (g *Graph) Search(query, kind string, most int, live Live) *Found {
	type match struct {
		node, rank int
		term       *term
	}
	var matches []match
	words := strings.Fields(fold(query))
nodes:
	for i, n := range g.nodes {
		if kind != "" && n.Type != kind || len(g.terms[i]) == 0 {
			continue
		}
		m := match{node: i, term: &g.terms[i][0]}
		for w, word := range words {
			best := -1
			for j := range g.terms[i] {
				if rank, ok := g.terms[i][j].rank(word); ok && (best < 0 || rank < best) {
					best = rank
					if w == 0 {
						m.term = &g.terms[i][j]
					}
				}
			}
			if best < 0 {
				continue nodes
			}
			m.rank += 2 * best
		}
		if n.Type != Pipeline {
			m.rank++
		}
		matches = append(matches, m)
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(a.rank-b.rank, len(a.term.text)-len(b.term.text), a.node-b.node)
	})
	result := &Found{Hits: []Hit{}, Total: len(matches)}
	for _, m := range matches[:min(most, len(matches))] {
		result.Hits = append(result.Hits, Hit{g.liveNode(m.node, live), searchFields[m.term.field], m.term.text})
	}
	return result
}
