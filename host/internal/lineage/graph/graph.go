package graph

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/subject"
)

// Graph never changes once it is built, so any number of requests can share it.
//
// Nodes and edges are sorted by ID, which makes every answer the same on every host. A walk goes from location to location
// rather than from node to node. One stream may carry the results of thousands of pipelines, and the reader of one
// pipeline's results is not downstream of the others.
type Graph struct {
	nodes   []*Node
	edges   []*Edge
	notes   []string
	nodeAt  map[string]int
	edgeAt  map[string]int
	ends    [][2]int                  // of each edge: where it leads, by direction
	edgesOf [][2][]int                // of each node: its edges, by direction
	routes  [][2]*subject.Trie[route] // of each stream: its edges by subject, by direction
	terms   [][]term                  // of each node: what a search looks at
}

// route is an edge of a stream, with one of its subject filters at that stream.
type route struct {
	edge   int
	filter string
}

type direction int

const (
	up direction = iota
	down
)

func (d direction) String() string { return [...]string{"up", "down"}[d] }

// sign makes a depth negative upstream.
func (d direction) sign() int { return 2*int(d) - 1 }

const everything = ">"

// location is a node and, for a stream, the subjects that a walk follows there.
type location struct {
	node   int
	filter string
}

func whole(node int) location { return location{node, everything} }

// ID returns the identifier of a node.
func ID(kind, cluster, name string) string { return kind + ":" + Title(cluster, name) }

// Title returns a name, with its cluster if it has one.
func Title(cluster, name string) string {
	if cluster == "" {
		return name
	}
	return name + "@" + cluster
}

// EdgeID returns the identifier of an edge.
func EdgeID(kind, from, to string) string { return from + "|" + kind + "|" + to }

func newGraph(nodes map[string]*Node, edges map[string]*Edge, notes []string) *Graph {
	g := &Graph{
		notes: notes, nodeAt: make(map[string]int, len(nodes)), edgeAt: make(map[string]int, len(edges)),
		edgesOf: make([][2][]int, len(nodes)), routes: make([][2]*subject.Trie[route], len(nodes)),
	}
	for i, id := range slices.Sorted(maps.Keys(nodes)) {
		n := nodes[id]
		g.nodes, g.terms, g.nodeAt[id] = append(g.nodes, n), append(g.terms, termsOf(n)), i
		if n.Type == Stream {
			g.routes[i] = [2]*subject.Trie[route]{{}, {}}
		}
	}
	for i, id := range slices.Sorted(maps.Keys(edges)) {
		e := edges[id]
		ends := [2]int{up: g.nodeAt[e.From], down: g.nodeAt[e.To]}
		g.edges, g.ends, g.edgeAt[id] = append(g.edges, e), append(g.ends, ends), i
		for _, d := range []direction{up, down} {
			start := ends[1-d]
			g.edgesOf[start][d] = append(g.edgesOf[start][d], i)
			if r := g.routes[start][d]; r != nil {
				for _, filter := range e.filters(1 - d) {
					r.Add(filter, route{i, filter})
				}
			}
		}
	}
	return g
}

var allSubjects = []string{everything}

// filters returns the subjects that an edge carries, as they are at one end of it.
func (e *Edge) filters(end direction) []string {
	if len(e.Subjects) == 0 || e.Renames && end == down {
		return allSubjects
	}
	return e.Subjects
}

// Size returns how many nodes and edges there are.
func (g *Graph) Size() (nodes, edges int) { return len(g.nodes), len(g.edges) }

// Node returns the node with an ID, or nil. It must not be changed.
func (g *Graph) Node(id string) *Node {
	if i, ok := g.nodeAt[id]; ok {
		return g.nodes[i]
	}
	return nil
}

// steps yields each edge that leaves a location, in order, with the location that it leads to.
func (g *Graph) steps(from location, d direction) iter.Seq2[int, location] {
	return func(yield func(int, location) bool) {
		var routes []route
		if r := g.routes[from.node][d]; r != nil {
			routes = r.Overlapping(nil, from.filter)
			slices.SortFunc(routes, func(a, b route) int { return cmp.Or(a.edge-b.edge, strings.Compare(a.filter, b.filter)) })
		} else {
			for _, edge := range g.edgesOf[from.node][d] {
				routes = append(routes, route{edge: edge})
			}
		}
		for _, r := range routes {
			e, next, filters := g.edges[r.edge], g.ends[r.edge][d], allSubjects
			switch {
			case g.nodes[next].Type != Stream:
			case r.filter == "" || e.Renames:
				filters = e.filters(d)
			default:
				both, _ := subject.Intersect(from.filter, r.filter)
				filters = []string{both}
			}
			for _, filter := range filters {
				if !yield(r.edge, location{next, filter}) {
					return
				}
			}
		}
	}
}

// walk visits the nodes beyond the starts, nearest first, and goes on past those for which
// visit returns true. visit sees a stream once for each set of subjects that reaches it.
func (g *Graph) walk(starts []location, d direction, visit func(node, depth int) bool) {
	seen := map[location]bool{}
	for _, p := range starts {
		seen[p] = true
	}
	for depth, front := 1, starts; len(front) > 0; depth++ {
		var next []location
		for _, p := range front {
			for _, to := range g.steps(p, d) {
				if !seen[to] {
					seen[to] = true
					if visit(to.node, depth) {
						next = append(next, to)
					}
				}
			}
		}
		front = next
	}
}

// cycles returns those of the edges that lie on a cycle. It runs Tarjan's algorithm on locations.
func (g *Graph) cycles(edges map[int]bool) map[int]bool {
	type mark struct {
		order, low int
		open       bool
	}
	marks, cyclic := map[location]*mark{}, map[int]bool{}
	var stack []*mark
	var visit func(location) *mark
	visit = func(p location) *mark {
		m, height := &mark{len(marks), len(marks), true}, len(stack)
		marks[p], stack = m, append(stack, m)
		for edge, to := range g.steps(p, down) {
			if !edges[edge] {
				continue
			}
			next := marks[to]
			if next == nil {
				next = visit(to)
			}
			// A location that is still on the stack leads back to p or to an ancestor of p.
			if next.open {
				m.low, cyclic[edge] = min(m.low, next.low), true
			}
		}
		if m.low == m.order {
			for _, member := range stack[height:] {
				member.open = false
			}
			stack = stack[:height]
		}
		return m
	}
	for edge := range edges {
		if p := whole(g.ends[edge][up]); marks[p] == nil {
			visit(p)
		}
	}
	return cyclic
}
