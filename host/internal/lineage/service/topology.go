package service

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// TopologyReader describes the broker's streams and consumers.
type TopologyReader interface {
	Topology(ctx context.Context, skip func(stream string) bool) (*natsclient.Topology, error)
	Origins(ctx context.Context, stream string) ([]natsclient.Origin, error)
}

// topology is the broker's latest answer, in the graph's terms.
type topology struct {
	streams []graph.StreamFact // sorted by name
	notes   []string
	edition uint64 // grows when the streams or the notes change
	listed  bool   // the streams could be listed

	gauges map[string]gauge          // by the ID of a node or an edge
	counts map[string]counterHistory // the recent counts of each gauge
}

// gauge is the figures of a stream, a consumer, a mirror or a source.
type gauge struct {
	count      uint64 // messages so far
	backlog    *uint64
	lastActive time.Time
	paused     bool
	fault      string
}

const noAnswer = "it does not answer: its server is down, or it has no leader"

func (c *Catalog) readTopology(ctx context.Context, before *topology) *topology {
	answer, err := c.broker.Topology(ctx, c.host.Owns)
	t := &topology{edition: before.edition, listed: err == nil, gauges: map[string]gauge{}, counts: map[string]counterHistory{}}
	if err == nil {
		t.add(answer, before.streams)
	} else {
		t.streams = before.streams
		t.notes = []string{"mirrors, sources and other programs' consumers may be missing, since the streams cannot be listed: " +
			err.Error()}
	}
	now := time.Now()
	for id, g := range t.gauges {
		t.counts[id] = before.counts[id].with(now, g.count)
	}
	if !reflect.DeepEqual(t.streams, before.streams) || !slices.Equal(t.notes, before.notes) {
		t.edition++
	}
	return t
}

// add converts an answer. A stream or a consumer that did not answer keeps its earlier description.
func (t *topology) add(answer *natsclient.Topology, earlier []graph.StreamFact) {
	earlierStream := func(name string) graph.StreamFact {
		if i, found := findStream(earlier, name); found {
			return earlier[i]
		}
		return graph.StreamFact{Name: name}
	}
	for i := range answer.Streams {
		s := &answer.Streams[i]
		fact := t.convertStream(s)
		fact.Consumers = t.convertConsumers(s, earlierStream(s.Name).Consumers)
		t.streams = append(t.streams, fact)
	}
	for _, name := range answer.Unanswered {
		t.gauges[graph.ID(graph.Stream, "", name)] = gauge{fault: noAnswer}
		t.notes = append(t.notes,
			fmt.Sprintf("the stream %s does not answer, so its mirror, sources and consumers may be missing or out of date", name))
		if i, found := findStream(t.streams, name); !found {
			t.streams = slices.Insert(t.streams, i, earlierStream(name))
		}
	}
}

// convertStream also records the gauges of the stream and of its mirror or sources.
func (t *topology) convertStream(s *natsclient.TopologyStream) graph.StreamFact {
	own := gauge{count: s.LastSeq, lastActive: s.LastTime}
	for _, origin := range s.Copying {
		if origin.Error != "" {
			own.fault = fmt.Sprintf("it cannot copy from %s: %s", origin.Stream, origin.Error)
		}
		edge := copyOf(origin.Origin)
		t.gauges[edge.EdgeID(s.Name)] = gauge{backlog: new(origin.Lag), lastActive: origin.LastActive}
	}
	t.gauges[graph.ID(graph.Stream, "", s.Name)] = own
	return graph.StreamFact{
		Name: s.Name, Description: s.Description, Subjects: s.Subjects, Metadata: s.Metadata,
		Renames: s.Transforms, Copies: copiesOf(s.Origins),
	}
}

// convertConsumers also records the consumers' gauges, and notes on those that are missing.
func (t *topology) convertConsumers(s *natsclient.TopologyStream, earlier []graph.ConsumerFact) (facts []graph.ConsumerFact) {
	for _, c := range s.Consumers {
		facts = append(facts, graph.ConsumerFact{Name: c.Name, Description: c.Description, Subjects: c.Subjects, Metadata: c.Metadata})
		id := graph.ConsumerID(s.Name, c.Name)
		t.gauges[id] = gauge{count: c.Delivered, backlog: new(c.Backlog), lastActive: c.LastActive, paused: c.Paused}
	}
	if s.ConsumersErr != nil {
		t.notes = append(t.notes, fmt.Sprintf("the consumers of %s are left out: %v", s.Name, s.ConsumersErr))
	}
	for _, name := range s.UnansweredConsumers {
		t.gauges[graph.ConsumerID(s.Name, name)] = gauge{fault: noAnswer}
		t.notes = append(t.notes, fmt.Sprintf("the consumer %s/%s does not answer, so it may be missing or out of date", s.Name, name))
		at, listed := findConsumer(facts, name)
		if i, known := findConsumer(earlier, name); known && !listed {
			facts = slices.Insert(facts, at, earlier[i])
		}
	}
	return facts
}

func copiesOf(origins []natsclient.Origin) (copies []graph.Copy) {
	for _, origin := range origins {
		copies = append(copies, copyOf(origin))
	}
	return copies
}

func copyOf(o natsclient.Origin) graph.Copy {
	c := graph.Copy{Type: graph.Sources, Stream: o.Stream, Cluster: o.Domain, Subjects: o.Subjects, Renames: o.Transforms}
	if o.Mirror {
		c.Type = graph.Mirrors
	}
	return c
}

func findStream(sorted []graph.StreamFact, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(s graph.StreamFact, name string) int { return strings.Compare(s.Name, name) })
}

func findConsumer(sorted []graph.ConsumerFact, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(c graph.ConsumerFact, name string) int { return strings.Compare(c.Name, name) })
}
