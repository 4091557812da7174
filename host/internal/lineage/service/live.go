package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// pipelineFigures is the latest status of all pipelines.
type pipelineFigures struct {
	at     time.Time
	byName map[string]measured
}

type measured struct {
	graph.Condition
	records, results counterHistory
	sources          int
}

func (c *Catalog) readPipelines(ctx context.Context, before *pipelineFigures) *pipelineFigures {
	f := &pipelineFigures{at: time.Now(), byName: map[string]measured{}}
	for _, r := range c.collector.All(ctx) {
		s := &r.Status
		m := measured{Condition: condition(r), sources: len(r.Pipeline.Sources)}
		if s.Phase != runner.Starting && s.Phase != runner.Recovering && s.Phase != status.Unknown {
			old := before.byName[r.Definition.Name]
			m.records, m.results = old.records.with(f.at, s.Counts.Records), old.results.with(f.at, s.Counts.Results)
			m.Throughput = m.records.rate()
		}
		f.byName[r.Definition.Name] = m
	}
	return f
}

func condition(r *status.Report) graph.Condition {
	s := &r.Status
	c := graph.Condition{Health: graph.Warning, Reason: cmp.Or(s.Cause, s.SwapError, "it is "+string(s.Phase))}
	switch {
	case s.Phase == runner.Stopped || s.Phase == status.Unknown:
		c.Health = graph.Failing
	case s.Phase == runner.Paused:
		c.Health = graph.Paused
	case (s.Phase == runner.Running || s.Phase == runner.Complete) && s.SwapError == "":
		c = graph.Condition{Health: graph.Healthy}
	}
	if s.Time != nil && s.Time.FailedCount > 0 && c.Health == graph.Healthy {
		c.Health, c.Reason = graph.Warning, "its plugin has failed on an open window"
	}
	if stall := r.Stall(); stall != "" && c.Health == graph.Healthy {
		c.Health, c.Reason = graph.Warning, stall
	}
	if watermark := r.Watermark(); !watermark.IsZero() && s.Phase != runner.Complete {
		c.Latency = new(max(r.Now.Sub(watermark), 0))
	}
	if known, missed := r.Freshness(); known {
		applySLA(&c, missed, r.Pipeline.Freshness)
	}
	return c
}

func applySLA(c *graph.Condition, missed bool, freshness time.Duration) {
	c.SLA = graph.Met
	if missed {
		c.SLA = graph.Missed
		if c.Health == graph.Healthy {
			c.Health, c.Reason = graph.Warning, "its data trails the clock by more than its SLA of "+humanize.Duration(freshness)
		}
	}
}

const (
	// statusTimeout limits the wait for the status of thousands of pipelines. After it, the graph is shown without their
	// status.
	statusTimeout = 500 * time.Millisecond
	// A consumer with a backlog that takes nothing for this long has stalled, and a throughput this old is not shown.
	quietAfter = 5 * time.Minute
)

// Live returns the graph, and how its nodes and edges are doing.
func (c *Catalog) Live(ctx context.Context) (*graph.Graph, graph.Live) {
	g := c.Graph(ctx)
	limited, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	l := &live{store: &c.store, topology: c.topology.get(ctx), now: time.Now()}
	if f := c.pipelines.get(limited); time.Since(f.at) < expiresAfter {
		l.pipelines = f.byName
	}
	if caller := access.Of(ctx); caller.Scope != nil {
		return g, scopedLive{l, caller}
	}
	return g, l
}

type live struct {
	store     *recordStore
	topology  *topology
	pipelines map[string]measured
	now       time.Time
}

func (l *live) Node(n *graph.Node) graph.Condition {
	gauge, gauged := l.topology.gauges[n.ID]
	switch {
	case n.Type == graph.Pipeline && n.Origin == "":
		return graph.Condition{Health: graph.Warning, Reason: "no pipeline has this name"}
	case n.Type == graph.Pipeline:
		return l.pipelines[n.Name].Condition
	case gauged:
		return l.gauged(n, gauge)
	case n.Type == graph.Stream && n.Cluster == "" && l.topology.listed:
		return graph.Condition{Health: graph.Warning, Reason: "the stream does not exist"}
	}
	return l.outside(n)
}

func (l *live) gauged(n *graph.Node, gauge gauge) graph.Condition {
	c := graph.Condition{
		Health:  graph.Healthy,
		Figures: graph.Figures{Throughput: l.topology.counts[n.ID].rate(), Backlog: gauge.backlog, LastActive: gauge.lastActive},
	}
	switch {
	case gauge.fault != "":
		c.Health, c.Reason = graph.Failing, gauge.fault
	case gauge.paused:
		c.Health, c.Reason = graph.Paused, "it is paused"
	case gauge.backlog != nil && *gauge.backlog > 0 && l.now.Sub(gauge.lastActive) > quietAfter:
		c.Health, c.Reason = graph.Warning, fmt.Sprintf("it has a backlog of %d, and has not read in the last %s",
			*gauge.backlog, humanize.Duration(quietAfter))
	}
	return l.withSLA(n, c)
}

// withSLA compares the age of a node's data with its SLA. The age is at least the time since the node was last active.
func (l *live) withSLA(n *graph.Node, c graph.Condition) graph.Condition {
	if n.Freshness > 0 && !c.LastActive.IsZero() {
		applySLA(&c, l.now.Sub(c.LastActive) > n.Freshness || c.Latency != nil && *c.Latency > n.Freshness, n.Freshness)
	}
	return c
}

func (l *live) sent(id string) (f graph.Figures) {
	l.store.mu.RLock()
	defer l.store.mu.RUnlock()
	if stored := l.store.get(keyOf(figuresKind, id)).Figures; stored != nil {
		f = *stored
		if l.now.Sub(f.LastActive) > quietAfter {
			f.Throughput = nil
		}
	}
	return f
}

func (l *live) outside(n *graph.Node) graph.Condition {
	c := graph.Condition{Figures: l.sent(n.ID)}
	l.store.mu.RLock()
	run := l.store.get(keyOf(graph.FromOpenLineage, graph.ID(graph.Job, n.Cluster, n.Name))).Run
	produced := l.store.lastProduced(graph.Title(n.Cluster, n.Name))
	l.store.mu.RUnlock()
	if run != nil {
		produced = run.Time
	}
	if produced.After(c.LastActive) {
		c.LastActive = produced
	}
	if run != nil && run.Failure != "" {
		c.Health, c.Reason = graph.Failing, run.Failure
	} else if !c.LastActive.IsZero() {
		c.Health = graph.Healthy
	}
	return l.withSLA(n, c)
}

func (l *live) Edge(e *graph.Edge, from, to *graph.Node) graph.Figures {
	if sent := l.sent(e.ID); !sent.LastActive.IsZero() {
		return sent
	}
	gauge, copied := l.topology.gauges[e.ID]
	switch {
	case e.Type == graph.Runs:
		return graph.Figures{}
	case copied && e.Type == graph.Mirrors:
		return graph.Figures{Throughput: l.topology.counts[to.ID].rate(), Backlog: gauge.backlog, LastActive: gauge.lastActive}
	case copied:
		return graph.Figures{Backlog: gauge.backlog, LastActive: gauge.lastActive}
	case from.Type == graph.Pipeline:
		return graph.Figures{Throughput: l.pipelines[from.Name].results.rate(), Latency: l.pipelines[from.Name].Latency}
	case to.Type == graph.Pipeline && l.pipelines[to.Name].sources > 1:
		return graph.Figures{Latency: l.pipelines[to.Name].Latency} // records are not counted by source
	case e.Type == graph.Writes || from.Type == graph.Consumer:
		return l.Node(from).Figures
	}
	return l.Node(to).Figures
}
