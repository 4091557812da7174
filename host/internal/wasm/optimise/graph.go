package optimise

import "slices"

const none = -1

// graph is the control flow between the segments of a dispatcher.
type graph struct {
	nodes     []node
	outermost []int // like a body, for what is in no loop
}

type node struct {
	next, previous []int
	rank           int // its place in reverse postorder, from 1; 0 if nothing leads to it
	header         int // of the innermost loop around it, other than its own
	group          int // a link towards the header of the outermost loop found around it so far
	// body is set for the header of a loop: itself, then the loop's other nodes
	// and the headers of the loops directly inside it, by rank.
	body []int
}

func newGraph(size int) *graph {
	g := &graph{nodes: make([]node, size)}
	for i := range g.nodes {
		g.nodes[i].header, g.nodes[i].group = none, i
	}
	return g
}

func (g *graph) addEdge(from, to int) {
	g.nodes[from].next = append(g.nodes[from].next, to)
	g.nodes[to].previous = append(g.nodes[to].previous, from)
}

// findLoops fills in the bodies. It reports false if a cycle has two entries.
//
// An edge that does not raise the rank closes a loop, whose nodes are those met
// on the way back from the edge to its target. If that way leads to a lower
// rank, the loop can be entered without passing the target.
func (g *graph) findLoops(entry int) bool {
	order := g.rankFrom(entry)
	var pending []int
	for _, h := range slices.Backward(order) {
		header := &g.nodes[h]
		for _, from := range header.previous {
			if g.nodes[from].rank >= header.rank {
				pending, header.body = append(pending, from), []int{h}
			}
		}
		for len(pending) > 0 {
			k := g.groupOf(pending[len(pending)-1])
			pending = pending[:len(pending)-1]
			switch n := &g.nodes[k]; {
			case k == h, n.rank == 0:
			case n.rank < header.rank:
				return false
			default:
				n.header, n.group = h, h
				pending = append(pending, n.previous...)
			}
		}
	}
	for _, k := range order {
		if h := g.nodes[k].header; h == none {
			g.outermost = append(g.outermost, k)
		} else {
			g.nodes[h].body = append(g.nodes[h].body, k)
		}
	}
	return true
}

func (g *graph) groupOf(k int) int {
	for n := &g.nodes[k]; n.group != k; n = &g.nodes[k] {
		n.group = g.nodes[n.group].group
		k = n.group
	}
	return k
}

// rankFrom ranks the nodes that entry leads to, and returns them in that order.
func (g *graph) rankFrom(entry int) (order []int) {
	var visit func(k int)
	visit = func(k int) {
		if n := &g.nodes[k]; n.rank == 0 {
			n.rank = none
			// Later segments first, which keeps the compiler's order where it can be kept.
			slices.Sort(n.next)
			for _, next := range slices.Backward(n.next) {
				visit(next)
			}
			order = append(order, k)
		}
	}
	visit(entry)
	slices.Reverse(order)
	for i, k := range order {
		g.nodes[k].rank = i + 1
	}
	return order
}
