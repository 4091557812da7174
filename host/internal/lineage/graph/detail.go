package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

const (
	listedAffected = 200
	// activeWithin is long enough for a daily batch.
	activeWithin = 25 * time.Hour
)

// Affected returns everything downstream of the nodes with these IDs, not counting those nodes. It skips unknown IDs.
func (g *Graph) Affected(ids ...string) Impact {
	var starts []location
	for _, id := range ids {
		if node, ok := g.nodeAt[id]; ok {
			starts = append(starts, whole(node))
		}
	}
	return g.impact(starts, false)
}

// impact lists what is downstream of the starts, and with inclusive the starts too. It leaves out streams that have no
// owner, because they only pass the data on.
func (g *Graph) impact(starts []location, inclusive bool) Impact {
	impact, seen, owners := Impact{Nodes: []Affected{}, Owners: []Owner{}}, map[int]bool{}, map[string]*Owner{}
	count := func(node, depth int) bool {
		n := g.nodes[node]
		if seen[node] || n.Type == Stream && n.Owner == "" {
			return true
		}
		seen[node] = true
		impact.Total++
		if impact.Total <= listedAffected {
			impact.Nodes = append(impact.Nodes, Affected{n.ID, n.Type, n.Name, n.Owner, depth})
		}
		if name := cmp.Or(n.Owner, n.Contact); name != "" {
			o := cmp.Or(owners[name], &Owner{Name: name})
			owners[name], o.Nodes = o, o.Nodes+1
			if n.Contact != "" && !slices.Contains(o.Contacts, n.Contact) {
				o.Contacts = append(o.Contacts, n.Contact)
			}
		}
		return true
	}
	offset := 0
	for _, p := range starts {
		if inclusive {
			offset = 1
			count(p.node, 1)
		}
		seen[p.node] = true
	}
	g.walk(starts, down, func(node, depth int) bool { return count(node, depth+offset) })
	for o := range maps.Values(owners) {
		impact.Owners = append(impact.Owners, *o)
	}
	slices.SortFunc(impact.Owners, func(a, b Owner) int { return cmp.Or(b.Nodes-a.Nodes, strings.Compare(a.Name, b.Name)) })
	return impact
}

// readers returns what takes data from the places, directly or through streams.
func (g *Graph) readers(starts []location) (nodes []int) {
	g.walk(starts, down, func(node, _ int) bool {
		if g.nodes[node].Type != Stream {
			nodes = append(nodes, node)
		}
		return g.nodes[node].Type == Stream
	})
	return nodes
}

func (g *Graph) use(readers []int, live Live, now time.Time) Use {
	u, unknown := Use{Readers: len(readers)}, 0
	for _, node := range readers {
		switch c := live.Node(g.nodes[node]); {
		case g.nodes[node].Type == Pipeline && (c.Health == Healthy || c.Health == Warning), now.Sub(c.LastActive) < activeWithin:
			u.Active++
		case c.Health == "":
			unknown++
		}
	}
	u.Words = fmt.Sprintf("Read by %d: %d at work", u.Readers, u.Active)
	switch {
	case u.Readers == 0:
		u.Words = "Nothing is known to read it"
	case u.Active+unknown < u.Readers:
		u.Words += fmt.Sprintf(", %d idle or stopped", u.Readers-u.Active-unknown)
	}
	if unknown > 0 {
		u.Words += fmt.Sprintf(", %d with no figures to tell by", unknown)
	}
	u.Words += "."
	return u
}

// NodeDetail says how a node is made, and who depends on it. The caller fills in a pipeline's Spec, because only it knows
// what the user may see.
func (g *Graph) NodeDetail(id string, live Live, now time.Time) (*Detail, error) {
	node, err := g.find(id)
	if err != nil {
		return nil, err
	}
	starts := []location{whole(node)}
	return &Detail{
		Node: g.liveNode(node, live), Logic: g.logic(node), Spec: g.nodes[node].Spec,
		Use: g.use(g.readers(starts), live, now), Affected: g.impact(starts, false),
	}, nil
}

// EdgeDetail is [Graph.NodeDetail] for an edge.
func (g *Graph) EdgeDetail(id string, live Live, now time.Time) (*Detail, error) {
	edge, ok := g.edgeAt[id]
	if !ok {
		return nil, fmt.Errorf("%q is %w", id, ErrNotFound)
	}
	e, mover, to := g.edges[edge], g.ends[edge][down], g.ends[edge][down]
	if e.Type == Writes {
		mover = g.ends[edge][up]
	}
	starts, readers := []location{whole(to)}, []int{to}
	if g.nodes[to].Type == Stream {
		starts = nil
		for _, filter := range e.filters(down) {
			starts = append(starts, location{to, filter})
		}
		readers = g.readers(starts)
	}
	logic := g.logic(mover)
	if words := g.flow(edge); !slices.Contains(logic, words) {
		logic = slices.Insert(logic, 0, words)
	}
	return &Detail{
		Node: g.liveNode(mover, live), Edge: new(g.liveEdge(edge, live)), Logic: logic, Spec: g.nodes[mover].Spec,
		Use: g.use(readers, live, now), Affected: g.impact(starts, true),
	}, nil
}

func (g *Graph) flow(edge int) string {
	e, from, to := g.edges[edge], g.nodes[g.ends[edge][up]], g.nodes[g.ends[edge][down]]
	source, target, subjects := from.Type+" "+Title(from.Cluster, from.Name), to.Type+" "+Title(to.Cluster, to.Name), ""
	if len(e.Subjects) > 0 {
		subjects = " (" + strings.Join(e.Subjects, ", ") + ")"
	}
	return map[string]string{
		Reads:   "Reads " + source + subjects + ".",
		Writes:  "Writes to " + target + subjects + ".",
		Feeds:   "Reads the results and the watermark of " + source + ".",
		Runs:    "Computes with " + source + ".",
		Mirrors: "Mirrors " + source + subjects + ".",
		Sources: "Takes a copy of " + source + subjects + ".",
	}[e.Type]
}

// logic tells what a node takes in, what it does with that, and where it goes.
func (g *Graph) logic(node int) []string {
	n, logic := g.nodes[node], []string{}
	flows := func(d direction) {
		movedByOtherEnd := func(edge int) bool { return (g.edges[edge].Type == Writes) != (d == down) }
		own := slices.DeleteFunc(slices.Clone(g.edgesOf[node][d]), movedByOtherEnd)
		for _, edge := range own[:min(len(own), shownNeighbours)] {
			logic = append(logic, g.flow(edge))
		}
		if len(own) > shownNeighbours {
			logic = append(logic, fmt.Sprintf("And %d more.", len(own)-shownNeighbours))
		}
	}
	flows(up)
	if n.Type == Stream && len(n.Subjects) > 0 {
		logic = append(logic, "Stores the messages on "+strings.Join(n.Subjects, ", ")+".")
	}
	if n.Logic != "" {
		logic = append(logic, strings.TrimSpace(n.Logic))
	}
	if n.pipeline != nil && n.pipeline.Window.Type != "" {
		logic = append(logic, windowWords(n.pipeline)...)
	}
	flows(down)
	return logic
}

func windowWords(p *spec.Pipeline) []string {
	w, span := p.Window, humanize.Duration
	shape := map[spec.WindowType]string{
		spec.Tumbling:   "windows of " + span(w.Size),
		spec.Sliding:    "windows of " + span(w.Size) + " that start every " + span(w.Slide),
		spec.Cumulative: "windows that start every " + span(w.Size) + " and grow in steps of " + span(w.Step),
		spec.Session:    "sessions that end after a gap of " + span(w.Gap),
		spec.Calendar:   "a window for each " + string(w.Unit) + " in " + w.TimeZone,
	}[w.Type]
	words := []string{"Groups events by their own time into " + shape + "."}
	switch {
	case p.Watermark.Strategy == spec.Adaptive:
		words = append(words, "Waits up to "+span(p.Watermark.MaxLag)+" for events that are out of order.")
	case p.Watermark.Lag > 0:
		words = append(words, "Waits "+span(p.Watermark.Lag)+" for events that are out of order.")
	}
	if p.Watermark.PerKey {
		words = append(words, "Keeps a watermark for each key, and waits up to "+span(p.Watermark.MaxWait)+" for a key that is silent.")
	}
	if p.Dedupe != nil {
		words = append(words, "Drops an event that has the key and the id of an earlier one, within "+span(p.Dedupe.Within)+".")
	}
	if p.Emit.Empty > 0 {
		words = append(words, "Sends empty windows for "+span(p.Emit.Empty)+" after a key's last event.")
	}
	if p.Emit.Final || p.Late.Allowed == 0 && p.Emit.Early == 0 {
		return append(words, "Sends one result for each key and window, and never changes it.")
	}
	if p.Emit.Early > 0 {
		words = append(words, "Sends an early result every "+span(p.Emit.Early)+", which later ones replace.")
	}
	if p.Late.Allowed > 0 {
		words = append(words, "Corrects a result for events up to "+span(p.Late.Allowed)+" late.")
	}
	return words
}
