package graph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// ErrNotFound says that the graph has no such node or edge.
var ErrNotFound = errors.New("not in the lineage graph")

// Live says how the nodes and edges of a graph are doing.
type Live interface {
	Node(n *Node) Condition
	Edge(e *Edge, from, to *Node) Figures
}

// Scope says how much of a neighbourhood to return.
type Scope struct {
	Up, Down int // steps; negative for all
	Limit    int // nodes, before any are expanded
	Expand   []string
}

// A node shows up to shownNeighbours neighbours on each side, and expansionSize more each time that it is expanded.
const (
	shownNeighbours = 8
	expansionSize   = 25
)

func (g *Graph) find(id string) (int, error) {
	if i, ok := g.nodeAt[id]; ok {
		return i, nil
	}
	return 0, fmt.Errorf("%q is %w", id, ErrNotFound)
}

// part is the nodes, with their depths, and the edges that go into a View.
type part struct {
	depths map[int]int
	edges  map[int]bool
}

// Around returns what is upstream and downstream of a node, nearest first, as far as the scope goes.
func (g *Graph) Around(id string, s Scope, live Live) (*View, error) {
	centre, err := g.find(id)
	if err != nil {
		return nil, err
	}
	p := part{map[int]int{centre: 0}, map[int]bool{}}
	var omitted [2]map[int][]int
	omitted[up] = g.addSide(&p, centre, up, s.Up, (s.Limit-1)/2, s.Expand)
	omitted[down] = g.addSide(&p, centre, down, s.Down, s.Limit-1-min(len(p.depths)-1, (s.Limit-1)/2), s.Expand)
	var more []More
	for _, d := range []direction{up, down} {
		for _, node := range slices.Sorted(maps.Keys(omitted[d])) {
			beyond := map[int]bool{}
			for _, edge := range omitted[d][node] {
				if _, shown := p.depths[g.ends[edge][d]]; shown {
					p.edges[edge] = true
				} else {
					beyond[g.ends[edge][d]] = true
				}
			}
			if id := g.nodes[node].ID; len(beyond) > 0 {
				more = append(more, More{Node: id, Direction: d.String(), Count: len(beyond), Expand: expansion(d, id)})
			}
		}
	}
	v := g.view(p, []int{centre}, live)
	v.More = more
	if len(v.Nodes) >= limit.ViewNodes && len(more) > 0 {
		v.Notes = append(slices.Clip(v.Notes), fmt.Sprintf("a drawing holds up to %d nodes; `wasmark lineage` prints them all",
			limit.ViewNodes))
	}
	return v, nil
}

func expansion(d direction, id string) string { return d.String() + ":" + id }

// addSide adds one side of a neighbourhood to p, and returns the edges that it left out, by node. Expansions have a budget
// of their own, so that they displace no other node.
func (g *Graph) addSide(p *part, centre int, d direction, steps, budget int, expand []string) (omitted map[int][]int) {
	type visit struct {
		location
		depth  int
		budget *int
	}
	pages, extra := map[string]int{}, 0
	for _, token := range expand {
		pages[token]++
		extra += expansionSize
	}
	omitted = map[int][]int{}
	seen, shown, expanded := map[location]bool{whole(centre): true}, map[int]int{}, map[int]int{}
	for queue := []visit{{whole(centre), 0, &budget}}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		asked := expansionSize * pages[expansion(d, g.nodes[at.node].ID)]
		for edge, to := range g.steps(at.location, d) {
			next := visit{to, at.depth + 1, at.budget}
			switch _, there := p.depths[to.node]; {
			case there:
			case len(p.depths) < limit.ViewNodes && shown[at.node] < shownNeighbours && *at.budget > 0 && (steps < 0 || at.depth < steps):
				shown[at.node]++
				*at.budget--
				p.depths[to.node] = next.depth * d.sign()
			case len(p.depths) < limit.ViewNodes && expanded[at.node] < asked:
				expanded[at.node]++
				p.depths[to.node], next.budget = next.depth*d.sign(), &extra
			default:
				omitted[at.node] = append(omitted[at.node], edge)
				continue
			}
			p.edges[edge] = true
			if !seen[to] {
				seen[to], queue = true, append(queue, next)
			}
		}
	}
	return omitted
}

func (g *Graph) view(p part, chosen []int, live Live) *View {
	v := &View{Chosen: []string{}, Nodes: []LiveNode{}, Edges: []LiveEdge{}, Notes: g.notes}
	for _, node := range chosen {
		v.Chosen = append(v.Chosen, g.nodes[node].ID)
	}
	for _, node := range slices.SortedFunc(maps.Keys(p.depths), func(a, b int) int { return cmp.Or(p.depths[a]-p.depths[b], a-b) }) {
		n := g.liveNode(node, live)
		n.Depth = p.depths[node]
		v.Nodes = append(v.Nodes, n)
	}
	cyclic := g.cycles(p.edges)
	for _, edge := range slices.Sorted(maps.Keys(p.edges)) {
		e := g.liveEdge(edge, live)
		e.Cycle = cyclic[edge]
		v.Edges = append(v.Edges, e)
	}
	return v
}

func (g *Graph) liveNode(i int, live Live) LiveNode {
	return LiveNode{Node: *g.nodes[i], Condition: live.Node(g.nodes[i])}
}

func (g *Graph) liveEdge(i int, live Live) LiveEdge {
	return LiveEdge{*g.edges[i], live.Edge(g.edges[i], g.nodes[g.ends[i][up]], g.nodes[g.ends[i][down]])}
}
