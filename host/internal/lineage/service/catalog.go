// Package service keeps a host's lineage graph: it gathers the facts from the
// fleet and the broker, and stores in JetStream what only people and other tools know.
package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
)

// Catalog does no work until someone asks for the graph, and builds that again only when a fact has changed.
type Catalog struct {
	host      *cluster.Host
	collector *status.Collector
	broker    TopologyReader
	namespace string // in OpenLineage

	ctx     context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	store     recordStore
	topology  poller[topology]
	pipelines poller[pipelineFigures]

	mu            sync.Mutex
	graph         *graph.Graph
	inputVersions inputVersions
}

// inputVersions tells whether a graph is still up to date.
type inputVersions struct {
	pipelines, stored, streams uint64
	storeFault                 string
}

// New returns the catalog of a host.
func New(host *cluster.Host, collector *status.Collector, broker TopologyReader, namespace string) *Catalog {
	c := &Catalog{host: host, collector: collector, broker: broker, namespace: namespace}
	c.ctx, c.end = context.WithCancel(context.Background())
	c.store.open(c.ctx, host.Definitions.Table, host.Plugins.Objects)
	c.topology = poller[topology]{poll: c.readTopology, ctx: c.ctx, log: host.Log}
	c.pipelines = poller[pipelineFigures]{poll: c.readPipelines, ctx: c.ctx, log: host.Log}
	return c
}

// Close ends the catalog's work.
func (c *Catalog) Close() {
	c.end()
	c.workers.Wait()
}

// storeTimeout bounds the wait for a broker that is away. The graph as it was will do.
const storeTimeout = 5 * time.Second

// Graph returns the graph with every change that has been stored, through whichever host.
func (c *Catalog) Graph(ctx context.Context) *graph.Graph {
	s := c.topology.get(ctx)
	now := inputVersions{pipelines: c.collector.Edition(ctx), streams: s.edition}
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var err error
	now.stored, err = c.store.catchUp(limited)
	if err != nil {
		now.storeFault = "outside systems may be missing or out of date: " + err.Error()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.graph != nil && now == c.inputVersions {
		return c.graph
	}
	facts := c.store.facts()
	facts.Streams, facts.Notes = s.streams, slices.Concat(s.notes, facts.Notes)
	if now.storeFault != "" {
		facts.Notes = slices.Insert(facts.Notes, 0, now.storeFault)
	}
	for _, p := range c.host.Pipelines() {
		facts.Pipelines = append(facts.Pipelines, graph.Deployed{
			Pipeline: p.PipelineOrStub(), Digest: p.Plugin, Summary: p.Summary, Revision: p.Revision, Generation: p.Generation,
		})
	}
	c.graph, c.inputVersions = graph.Build(facts), now
	return c.graph
}

// Vet refuses a pipeline that would feed itself. It looks past a stream only if it may read that stream's info.
func (c *Catalog) Vet(ctx context.Context, f *spec.File) error {
	var others []*spec.Pipeline
	for _, p := range c.host.PipelinesUnsorted() {
		others = append(others, p.PipelineOrStub())
	}
	known := map[string][]graph.Copy{}
	source, way := graph.Loop(&f.Pipeline, others, func(stream string) []graph.Copy {
		if _, ok := known[stream]; !ok {
			origins, _ := c.broker.Origins(ctx, stream) // a stream that does not exist yet copies nothing
			known[stream] = copiesOf(origins)
		}
		return known[stream]
	})
	if way == nil {
		return nil
	}
	return f.Errorf(fmt.Sprint("/sources/", source), "this pipeline would feed itself: %s; narrow this source's subjects, "+
		"or write to others", strings.Join(way, " → "))
}
