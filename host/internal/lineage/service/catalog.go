// Package service maintains a host's lineage graph. It gathers facts from the cluster and the broker, and stores in
// JetStream the facts that people and other tools supply.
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

// Catalog serves the lineage graph. It does no work until the graph is requested, and rebuilds it only when a fact has
// changed.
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

// inputVersions identifies the facts from which a graph was built. The graph is rebuilt when they differ.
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

// storeTimeout limits the wait for the stored records. After it, the graph is built from those already read.
const storeTimeout = 5 * time.Second

// Graph returns the graph, with every change that any host has stored.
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

// Check refuses a pipeline that would read its own output. It follows a stream's mirror and sources only if the host may read
// that stream's info.
func (c *Catalog) Check(ctx context.Context, f *spec.File) error {
	var others []*spec.Pipeline
	for _, p := range c.host.PipelinesUnsorted() {
		others = append(others, p.PipelineOrStub())
	}
	known := map[string][]graph.Copy{}
	source, path := graph.Loop(&f.Pipeline, others, func(stream string) []graph.Copy {
		if _, ok := known[stream]; !ok {
			origins, _ := c.broker.Origins(ctx, stream) // a stream that does not exist yet copies nothing
			known[stream] = copiesOf(origins)
		}
		return known[stream]
	})
	if path == nil {
		return nil
	}
	return f.Errorf(fmt.Sprint("/sources/", source), "this pipeline would feed itself: %s; narrow this source's subjects, "+
		"or write to others", strings.Join(path, " → "))
}
