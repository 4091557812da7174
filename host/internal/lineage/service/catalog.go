// Package service maintains a host's lineage graph. It gathers facts from the cluster and the broker, and stores in
// JetStream the facts that people and other tools supply.
package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/access"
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
	graphs        map[*access.Scope]*graph.Graph // that of the whole host is under nil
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

// Graph returns the part of the graph that is within the caller's scope, with every change that any host has stored.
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
	if c.graphs == nil || now != c.inputVersions {
		c.graphs, c.inputVersions = map[*access.Scope]*graph.Graph{}, now
	}
	caller := access.Of(ctx)
	if g := c.graphs[caller.Scope]; g != nil {
		return g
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
	c.graphs[caller.Scope] = graph.Build(withinScope(facts, caller))
	return c.graphs[caller.Scope]
}
