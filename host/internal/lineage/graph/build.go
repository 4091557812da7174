package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Facts are all that a graph is built from. Each list has a fixed order.
type Facts struct {
	Pipelines []Deployed
	Streams   []StreamFact
	Systems   []*spec.System
	Imports   []*Import
	Notes     []string
}

// Deployed is a pipeline as it is applied.
type Deployed struct {
	*spec.Pipeline
	Digest, Summary      string
	Revision, Generation uint64
}

// StreamFact is a stream as JetStream describes it.
type StreamFact struct {
	Name, Description string
	Subjects          []string
	Metadata          map[string]string
	Renames           bool // it transforms the subjects of what it stores
	Copies            []Copy
	Consumers         []ConsumerFact
}

// Copy is a stream's mirror, or one of its sources.
type Copy struct {
	Type            string // Mirrors or Sources
	Stream, Cluster string
	Subjects        []string
	Renames         bool
}

// EdgeID identifies the edge by which c comes into a stream.
func (c *Copy) EdgeID(into string) string {
	return EdgeID(c.Type, ID(Stream, c.Cluster, c.Stream), ID(Stream, "", into))
}

// ConsumerFact is another program's consumer.
type ConsumerFact struct {
	Name, Description string
	Subjects          []string
	Metadata          map[string]string
}

// ConsumerID identifies a consumer's node.
func ConsumerID(stream, name string) string { return ID(Consumer, "", stream+"/"+name) }

// Import is a piece of the graph that came from dbt or OpenLineage.
type Import struct {
	Origin string
	Name   string // a later import of that origin and name replaces it
	Nodes  []Imported
}

// Imported is a node of an Import, with the edges that it makes.
type Imported struct {
	Node
	Key    string // what others refer to it by
	Code   string
	Reads  []string // keys
	Writes []string // keys
	FedBy  []string // IDs

	DBT *Selectable
}

type builder struct {
	nodes    map[string]*Node
	edges    map[string]*Edge
	notes    []string
	declared map[string]*Node   // by title
	named    map[string][]*Node // declared and imported, by name
}

// Build makes the graph.
func Build(f *Facts) *Graph {
	b := &builder{
		nodes: map[string]*Node{}, edges: map[string]*Edge{}, notes: slices.Clone(f.Notes),
		declared: map[string]*Node{}, named: map[string][]*Node{},
	}
	// Declared systems come first, so that their fields take precedence over discovered ones.
	same := map[string]*Node{}
	for _, s := range f.Systems {
		if n := b.system(s); s.DBT != "" {
			same[s.DBT] = n
		}
	}
	for _, p := range f.Pipelines {
		b.pipeline(p)
	}
	for i := range f.Streams {
		b.stream(&f.Streams[i])
	}
	keys := b.imports(f.Imports, same)
	for _, s := range f.Systems {
		b.links(s)
		if s.DBT != "" && keys[s.DBT] == nil {
			b.notes = append(b.notes, fmt.Sprintf("%s is declared to be dbt's %s, which no imported manifest has", s.Title(), s.DBT))
		}
	}
	for _, s := range f.Streams {
		if s.Renames {
			b.renameInto(ID(Stream, "", s.Name))
		}
	}
	const shownNotes = 20
	if more := len(b.notes) - shownNotes; more > 0 {
		b.notes = append(b.notes[:shownNotes], fmt.Sprintf("and %d more", more))
	}
	return newGraph(b.nodes, b.edges, b.notes)
}

func (b *builder) renameInto(id string) {
	for _, e := range b.edges {
		e.Renames = e.Renames || e.To == id
	}
}

func (b *builder) node(kind, cluster, name string) *Node {
	id := ID(kind, cluster, name)
	if b.nodes[id] == nil {
		b.nodes[id] = &Node{ID: id, Type: kind, Cluster: cluster, Name: name}
	}
	return b.nodes[id]
}

// fill copies into n the fields that n does not have yet.
func (n *Node) fill(from *Node) *Node {
	n.Origin, n.Description = cmp.Or(n.Origin, from.Origin), cmp.Or(n.Description, from.Description)
	n.Owner, n.Contact = cmp.Or(n.Owner, from.Owner), cmp.Or(n.Contact, from.Contact)
	n.Cadence, n.WriteMode = cmp.Or(n.Cadence, from.Cadence), cmp.Or(n.WriteMode, from.WriteMode)
	n.Freshness = cmp.Or(n.Freshness, from.Freshness)
	n.Logic, n.Spec = cmp.Or(n.Logic, from.Logic), cmp.Or(n.Spec, from.Spec)
	n.Labels, n.Properties = overlay(from.Labels, n.Labels), overlay(from.Properties, n.Properties)
	if len(n.Subjects) == 0 {
		n.Subjects = from.Subjects
	}
	return n
}

// overlay merges two maps, and the values of over win. It changes neither map, because they belong to the facts.
func overlay(under, over map[string]string) map[string]string {
	if len(over) == 0 {
		return under
	}
	both := maps.Clone(over)
	for key, value := range under {
		both[key] = cmp.Or(both[key], value)
	}
	return both
}

// properties makes a map of pairs of key and value, without the empty ones.
func properties(pairs ...string) map[string]string {
	m := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			m[pair[0]] = pair[1]
		}
	}
	return m
}

// edge adds an edge, or adds subjects to the one that is there.
func (b *builder) edge(kind string, from, to *Node, subjects []string) *Edge {
	id := EdgeID(kind, from.ID, to.ID)
	e := b.edges[id]
	switch {
	case e == nil:
		name := from.Name + " → " + to.Name
		e = &Edge{ID: id, Type: kind, Cluster: to.Cluster, Name: name, From: from.ID, To: to.ID, Subjects: subjects}
		b.edges[id] = e
		if kind == Writes {
			e.Cluster = from.Cluster
		}
	case len(e.Subjects) == 0 || len(subjects) == 0:
		e.Subjects = nil
	default:
		e.Subjects = slices.Concat(e.Subjects, subjects)
	}
	return e
}

// outputs returns the filters for all that a pipeline publishes, with its results first.
func outputs(p *spec.Pipeline) []string {
	all := []string{strings.ReplaceAll(p.Sink.Subject, "{key}", "*"), p.Late.Subject, p.Rejected.Subject}
	return slices.DeleteFunc(all, func(subject string) bool { return subject == "" })
}

func (b *builder) pipeline(p Deployed) {
	n := b.node(Pipeline, "", p.Name).fill(&Node{
		Origin: FromWasmark, Description: p.Description, Owner: p.Owner, Contact: p.Labels["contact"], Labels: p.Labels,
		Cadence: "real_time", WriteMode: "append", Freshness: p.Freshness, Subjects: outputs(p.Pipeline), Logic: p.Summary,
		Properties: properties("plugin", p.Plugin.Ref, "digest", p.Digest, "guarantee", string(p.Sink.Guarantee),
			"revision", strconv.FormatUint(p.Revision, 10), "generation", strconv.FormatUint(p.Generation, 10)),
	})
	n.pipeline = p.Pipeline
	if p.Shards > 0 {
		n.Properties["shards"] = strconv.Itoa(p.Shards)
	}
	if !p.Emit.Final && (p.Late.Allowed > 0 || p.Emit.Early > 0) {
		n.WriteMode = "upsert"
	}
	if p.Sink.Stream == "" {
		return // this release cannot read its spec
	}
	// A path does not identify a module, so add the start of the digest.
	plugin := p.Plugin.Ref
	if strings.HasSuffix(plugin, ".wasm") || strings.ContainsAny(plugin, `/\`) {
		plugin = fmt.Sprintf("%s (%.19s)", plugin[strings.LastIndexAny(plugin, `/\`)+1:], p.Digest)
	}
	module := b.node(Plugin, "", plugin)
	module.Origin = FromWasmark
	b.edge(Runs, module, n, nil).Properties = properties("digest", p.Digest)
	b.edge(Writes, n, b.node(Stream, "", p.Sink.Stream), n.Subjects)
	if p.Sink.Bucket != "" {
		b.edge(Writes, n, b.node(Stream, "", spec.BucketStream(p.Sink.Bucket)), nil).Properties = properties("bucket", p.Sink.Bucket)
	}
	for _, source := range p.Sources {
		if source.Pipeline != "" {
			b.edge(Feeds, b.node(Pipeline, "", source.Pipeline), n, nil)
		} else {
			b.edge(Reads, b.node(Stream, "", source.Stream), n, source.Subjects)
			n.Subjects = slices.Concat(n.Subjects, source.Subjects)
		}
	}
	for _, t := range p.Tables {
		b.edge(Reads, b.table(p.Name, &t), n, nil).Properties = properties("table", t.Name)
	}
}

// table returns the node of a pipeline's table. A bucket has one for all pipelines, which its stream feeds.
func (b *builder) table(pipeline string, t *spec.Table) *Node {
	if t.Bucket == "" {
		return b.node(Table, "", pipeline+"/"+t.Name).fill(&Node{
			Origin: FromWasmark, Logic: "Holds the rows of " + t.File + ", as they were when the pipeline was applied.",
			Properties: properties("file", t.File, "key", t.Key, "digest", t.Digest),
		})
	}
	n := b.node(Table, "", t.Bucket).fill(&Node{
		Origin: FromWasmark, Cadence: "real_time", WriteMode: "upsert", Properties: properties("bucket", t.Bucket),
		Logic: "A record sees this key-value bucket as it stood when the record arrived.",
	})
	b.edge(Reads, b.node(Stream, "", spec.BucketStream(t.Bucket)), n, nil)
	return n
}

// found describes a stream or a consumer, whose metadata may say who owns it.
func found(description string, subjects []string, metadata map[string]string) *Node {
	n := &Node{
		Origin: FromJetStream, Description: description, Subjects: subjects, Owner: metadata["owner"],
		Contact: metadata["contact"], Labels: maps.Clone(metadata),
	}
	maps.DeleteFunc(n.Labels, func(key, _ string) bool {
		return key == "owner" || key == "contact" || strings.HasPrefix(key, "_nats.") || strings.HasPrefix(key, "wasmark.")
	})
	return n
}

func (b *builder) stream(s *StreamFact) {
	n := b.node(Stream, "", s.Name).fill(found(s.Description, s.Subjects, s.Metadata))
	for _, c := range s.Copies {
		e := b.edge(c.Type, b.node(Stream, c.Cluster, c.Stream), n, c.Subjects)
		e.Renames = e.Renames || c.Renames
	}
	for _, c := range s.Consumers {
		b.edge(Reads, n, b.node(Consumer, "", s.Name+"/"+c.Name).fill(found(c.Description, c.Subjects, c.Metadata)), c.Subjects)
	}
}

func (b *builder) system(s *spec.System) *Node {
	n := b.node(s.Type, s.Cluster, s.Name).fill(&Node{
		Origin: FromDeclaration, Description: s.Description, Owner: s.Owner, Contact: s.Contact, Labels: s.Labels, Properties: s.Properties,
		Cadence: s.Cadence, WriteMode: s.WriteMode, Freshness: s.Freshness, Logic: s.Logic, Spec: s.YAML,
	})
	for _, l := range slices.Concat(s.Writes, s.Reads) {
		n.Subjects = append(n.Subjects, l.Subjects...)
	}
	b.declared[s.Title()], b.named[s.Name] = n, append(b.named[s.Name], n)
	return n
}

func (b *builder) links(s *spec.System) {
	n := b.declared[s.Title()]
	for _, l := range s.Reads {
		from, subjects := b.resolve(s, &l), l.Subjects
		if l.Consumer != "" {
			consumer := b.node(Consumer, "", l.Stream+"/"+l.Consumer).fill(&Node{Owner: s.Owner, Contact: s.Contact})
			if b.edges[EdgeID(Reads, from.ID, consumer.ID)] == nil {
				b.edge(Reads, from, consumer, subjects)
			}
			from, subjects = consumer, nil
		}
		b.edge(Reads, from, n, subjects).Properties = l.Properties
	}
	for _, l := range s.Mirrors {
		b.edge(Mirrors, b.resolve(s, &l), n, l.Subjects).Properties = l.Properties
	}
	for _, l := range s.Writes {
		b.edge(Writes, n, b.resolve(s, &l), l.Subjects).Properties = l.Properties
	}
}

// resolve returns the node that a link names. A system without a cluster is looked for in s's own cluster first. Otherwise
// it is the only other system of that name.
func (b *builder) resolve(s *spec.System, l *spec.Link) *Node {
	switch {
	case l.Stream != "":
		return b.node(Stream, l.Cluster, l.Stream)
	case l.Pipeline != "":
		return b.node(Pipeline, "", l.Pipeline)
	}
	var others []*Node
	for _, n := range b.named[l.System] {
		switch {
		case n == b.declared[s.Title()]:
		case n.Cluster == cmp.Or(l.Cluster, s.Cluster):
			return n
		case l.Cluster == "":
			others = append(others, n)
		}
	}
	if len(others) == 1 {
		return others[0]
	}
	why := "which is not declared"
	if len(others) > 1 {
		why = "which several clusters have; add its cluster"
	}
	b.notes = append(b.notes, fmt.Sprintf("%s refers to %s, %s", s.Title(), Title(l.Cluster, l.System), why))
	return b.node(Unknown, l.Cluster, l.System)
}

// imports returns the imported nodes by key. same holds the declared systems that stand for some of them.
func (b *builder) imports(imports []*Import, same map[string]*Node) map[string]*Node {
	keys := map[string]*Node{}
	each := func(do func(*Import, *Imported)) {
		for _, from := range imports {
			for i := range from.Nodes {
				do(from, &from.Nodes[i])
			}
		}
	}
	each(func(from *Import, m *Imported) {
		n := same[m.Key]
		if n == nil && from.Origin == FromOpenLineage && m.Type != Stream {
			n = b.declared[Title(m.Cluster, m.Name)]
		}
		if n == nil {
			n = b.node(m.Type, m.Cluster, m.Name)
			if n.Origin == "" {
				b.named[n.Name] = append(b.named[n.Name], n)
			}
		}
		if from.Origin == FromDBT {
			n.dbt = append(n.dbt, newDBTResource(from.Name, m))
		}
		keys[m.Key] = n
		if m.Type != Stream {
			n.fill(&m.Node).fill(&Node{Origin: from.Origin, Spec: m.Code})
		}
	})
	subjects := map[string][]string{}
	each(func(_ *Import, m *Imported) { subjects[m.Key] = m.Subjects })
	byKey := func(key string) *Node {
		if keys[key] == nil {
			return b.node(Unknown, "", key)
		}
		return keys[key]
	}
	each(func(_ *Import, m *Imported) {
		n := keys[m.Key]
		for _, key := range m.Reads {
			b.edge(Reads, byKey(key), n, subjects[key])
		}
		for _, key := range m.Writes {
			b.edge(Writes, n, byKey(key), subjects[key])
		}
		for _, id := range m.FedBy {
			from := b.nodes[id]
			if from == nil {
				from = b.node(Unknown, "", id)
				b.notes = append(b.notes, fmt.Sprintf("meta.wasmark of %s names %s, which is no node's ID, such as pipeline:orders",
					m.Key, id))
			}
			b.edge(Reads, from, n, nil)
		}
	})
	return keys
}
