// Package drawing draws a part of the lineage graph as a tree for a terminal, or for Graphviz or Mermaid.
package drawing

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// direction is a side of a node: upstream or downstream.
type direction int

const (
	up direction = iota
	down
)

// plain escapes control characters, which could command a terminal or end a line.
func plain(text string) string {
	var b strings.Builder
	for _, c := range text {
		if unicode.In(c, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}

// caption is what a drawing says beneath a node's name.
func caption(n *api.LineageLiveNode) string {
	parts := []string{n.Type}
	if n.Owner != "" {
		parts = append(parts, "owner "+n.Owner)
	}
	if n.Health != "" && n.Health != graph.Healthy {
		parts = append(parts, n.Health)
	}
	if n.SLA == api.SLAMissed {
		parts = append(parts, "SLA missed")
	}
	if n.Backlog != nil && *n.Backlog > 0 {
		parts = append(parts, fmt.Sprint("backlog ", *n.Backlog))
	}
	return strings.Join(parts, ", ")
}

func edgeCaption(e *api.LineageLiveEdge) string {
	return strings.TrimSpace(e.Type + " " + strings.Join(e.Subjects, ", "))
}

// draw formats each node and edge. Nodes are identified by number, so that users' text appears only in labels.
func draw(v *api.LineageView, node, edge string, escape func(string) string) string {
	var b strings.Builder
	number := map[string]int{}
	for i, n := range v.Nodes {
		number[n.ID] = i
		fmt.Fprintf(&b, node, i, escape(plain(graph.Title(n.Cluster, n.Name))), escape(plain(caption(&n))))
	}
	for _, e := range v.Edges {
		fmt.Fprintf(&b, edge, number[e.From], number[e.To], escape(plain(edgeCaption(&e))))
	}
	return b.String()
}

// DOT draws the view for Graphviz.
func DOT(v *api.LineageView) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace
	return "digraph lineage {\n  rankdir=LR\n  node [shape=box]\n" + draw(v, "  n%d [label=\"%s\\n%s\"]\n",
		"  n%d -> n%d [label=\"%s\"]\n", escape) + "}\n"
}

// Mermaid draws the view as a flowchart.
func Mermaid(v *api.LineageView) string {
	// Mermaid reads labels as HTML and Markdown, so other punctuation is written as character codes.
	escape := func(text string) string {
		var b strings.Builder
		for _, c := range text {
			if c > unicode.MaxASCII || unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune(" .,-/", c) {
				b.WriteRune(c)
			} else {
				fmt.Fprintf(&b, "#%d;", c)
			}
		}
		return b.String()
	}
	return "flowchart LR\n" + draw(v, "  n%d[\"%s<br>%s\"]\n", "  n%d -->|\"%[3]s\"| n%[2]d\n", escape)
}

// tree prints each node's branches once on each side.
type tree struct {
	strings.Builder
	nodes   map[string]*api.LineageLiveNode
	edgesOf [2]map[string][]*api.LineageLiveEdge
	opened  [2]map[string]bool
	above   map[string]bool // the nodes between the root and this line
	printed map[string]bool
}

// Tree draws the view for a terminal: each chosen node with what comes before and after it, then the rest as data flows.
func Tree(v *api.LineageView) string {
	t := &tree{
		nodes: map[string]*api.LineageLiveNode{}, edgesOf: [2]map[string][]*api.LineageLiveEdge{{}, {}},
		opened: [2]map[string]bool{{}, {}}, above: map[string]bool{}, printed: map[string]bool{},
	}
	for i := range v.Nodes {
		t.nodes[v.Nodes[i].ID] = &v.Nodes[i]
	}
	for i, e := range v.Edges {
		t.edgesOf[up][e.To], t.edgesOf[down][e.From] = append(t.edgesOf[up][e.To], &v.Edges[i]),
			append(t.edgesOf[down][e.From], &v.Edges[i])
	}
	for _, id := range v.Chosen {
		t.root(id, up, down)
	}
	// Sources of data first, then what only a cycle leads to, then plugins.
	for pass := range 3 {
		for _, n := range v.Nodes {
			if !t.printed[n.ID] && (pass == 2 || n.Type != graph.Plugin && (pass == 1 || len(t.edgesOf[up][n.ID]) == 0)) {
				t.root(n.ID, down)
			}
		}
	}
	return t.String()
}

func (t *tree) label(id string) string {
	n := t.nodes[id]
	t.printed[id] = true
	return plain(graph.Title(n.Cluster, n.Name) + " (" + caption(n) + ")")
}

func (t *tree) root(id string, sides ...direction) {
	if t.Len() > 0 {
		t.WriteByte('\n')
	}
	t.WriteString(t.label(id) + "\n")
	t.branches(id, "", sides...)
}

func (t *tree) branches(id, indent string, sides ...direction) {
	left := 0
	for _, d := range sides {
		t.opened[d][id] = true
		left += len(t.edgesOf[d][id])
	}
	t.above[id] = true
	defer delete(t.above, id)
	for _, d := range sides {
		for _, e := range t.edgesOf[d][id] {
			next, fork, inner := [...]string{up: e.From, down: e.To}[d], "├─", "│   "
			left--
			if left == 0 {
				fork, inner = "└─", "    "
			}
			line := indent + fork + [...]string{up: "← ", down: "→ "}[d] + t.label(next)
			if len(e.Subjects) > 0 || e.Type == graph.Mirrors || e.Type == graph.Sources {
				line += " [" + plain(edgeCaption(e)) + "]"
			}
			switch {
			case t.above[next] && e.Cycle:
				t.WriteString(line + " (cycle)\n")
			case t.opened[d][next] && len(t.edgesOf[d][next]) > 0:
				t.WriteString(line + " (see above)\n")
			default:
				t.WriteString(line + "\n")
				t.branches(next, indent+inner, d)
			}
		}
	}
}
