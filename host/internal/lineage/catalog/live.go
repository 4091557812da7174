package catalog

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/fleet"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/lineage"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// pipelineFigures is the fleet's last answer.
type pipelineFigures struct {
	at     time.Time
	byName map[string]measured
}

type measured struct {
	lineage.Condition
	records, results trail
	sources          int
}

func (c *Catalog) takePipelines(ctx context.Context, before *pipelineFigures) *pipelineFigures {
	f := &pipelineFigures{at: time.Now(), byName: map[string]measured{}}
	for _, r := range c.census.All(ctx) {
		s := &r.Status
		m := measured{Condition: condition(r), sources: len(r.Pipeline.Sources)}
		if s.Phase != runner.Starting && s.Phase != runner.Recovering && s.Phase != fleet.Unknown {
			old := before.byName[r.Definition.Name]
			m.records, m.results = old.records.with(f.at, s.Counts.Records), old.results.with(f.at, s.Counts.Results)
			m.Throughput = m.records.rate()
		}
		f.byName[r.Definition.Name] = m
	}
	return f
}

func condition(r *fleet.Report) lineage.Condition {
	s := &r.Status
	c := lineage.Condition{Health: lineage.Warning, Reason: cmp.Or(s.Cause, s.SwapError, "it is "+string(s.Phase))}
	switch {
	case s.Phase == runner.Stopped || s.Phase == fleet.Unknown:
		c.Health = lineage.Failing
	case s.Phase == runner.Paused:
		c.Health = lineage.Paused
	case (s.Phase == runner.Running || s.Phase == runner.Complete) && s.SwapError == "":
		c = lineage.Condition{Health: lineage.Healthy}
	}
	if s.Time != nil && s.Time.FailedCount > 0 && c.Health == lineage.Healthy {
		c.Health, c.Reason = lineage.Warning, "its plugin has failed on an open window"
	}
	if stall := r.Stall(); stall != "" && c.Health == lineage.Healthy {
		c.Health, c.Reason = lineage.Warning, stall
	}
	if watermark := r.Watermark(); !watermark.IsZero() && s.Phase != runner.Complete {
		c.Latency = new(max(r.Now.Sub(watermark), 0))
	}
	if judged, missed := r.Freshness(); judged {
		judge(&c, missed, r.Pipeline.Freshness)
	}
	return c
}

func judge(c *lineage.Condition, missed bool, freshness time.Duration) {
	if c.SLA = lineage.Met; missed {
		if c.SLA = lineage.Missed; c.Health == lineage.Healthy {
			c.Health, c.Reason = lineage.Warning, "its data trails the clock by more than its SLA of "+spec.FormatDuration(freshness)
		}
	}
}

const (
	// fleetPatience bounds the wait for the first word from thousands of pipelines. The graph is drawn without it.
	fleetPatience = 500 * time.Millisecond
	// A consumer with a backlog that takes nothing for this long has stalled, and a throughput this old is not shown.
	quietAfter = 5 * time.Minute
)

// Look returns the graph, and how its nodes and edges are doing.
func (c *Catalog) Look(ctx context.Context) (*lineage.Graph, lineage.Live) {
	g := c.Graph(ctx)
	patient, cancel := context.WithTimeout(ctx, fleetPatience)
	defer cancel()
	l := &live{store: &c.store, survey: c.survey.get(ctx), now: time.Now()}
	if f := c.pipelines.get(patient); time.Since(f.at) < uselessAfter {
		l.pipelines = f.byName
	}
	return g, l
}

type live struct {
	store     *store
	survey    *survey
	pipelines map[string]measured
	now       time.Time
}

func (l *live) Node(n *lineage.Node) lineage.Condition {
	gauge, gauged := l.survey.Gauges[n.ID]
	switch {
	case n.Type == lineage.Pipeline && n.Origin == "":
		return lineage.Condition{Health: lineage.Warning, Reason: "no pipeline has this name"}
	case n.Type == lineage.Pipeline:
		return l.pipelines[n.Name].Condition
	case gauged:
		return l.gauged(n, gauge)
	case n.Type == lineage.Stream && n.Cluster == "" && l.survey.whole:
		return lineage.Condition{Health: lineage.Warning, Reason: "the stream does not exist"}
	}
	return l.outside(n)
}

func (l *live) gauged(n *lineage.Node, gauge lineage.Gauge) lineage.Condition {
	c := lineage.Condition{Health: lineage.Healthy, Figures: lineage.Figures{Throughput: l.survey.trails[n.ID].rate(), Backlog: gauge.Backlog, LastActive: gauge.LastActive}}
	switch {
	case gauge.Fault != "":
		c.Health, c.Reason = lineage.Failing, gauge.Fault
	case gauge.Paused:
		c.Health, c.Reason = lineage.Paused, "it is paused"
	case gauge.Backlog != nil && *gauge.Backlog > 0 && l.now.Sub(gauge.LastActive) > quietAfter:
		c.Health, c.Reason = lineage.Warning, fmt.Sprintf("it has a backlog of %d, and has not read in the last %s", *gauge.Backlog, spec.FormatDuration(quietAfter))
	}
	return l.judged(n, c)
}

// judged holds the data's age, which is at least the time since the last sign of life, against the SLA.
func (l *live) judged(n *lineage.Node, c lineage.Condition) lineage.Condition {
	if n.Freshness > 0 && !c.LastActive.IsZero() {
		judge(&c, l.now.Sub(c.LastActive) > n.Freshness || c.Latency != nil && *c.Latency > n.Freshness, n.Freshness)
	}
	return c
}

func (l *live) sent(id string) (f lineage.Figures) {
	l.store.mu.RLock()
	defer l.store.mu.RUnlock()
	if stored := l.store.get(keyOf(figuresKind, id)).Figures; stored != nil {
		if f = *stored; l.now.Sub(f.LastActive) > quietAfter {
			f.Throughput = nil
		}
	}
	return f
}

func (l *live) outside(n *lineage.Node) lineage.Condition {
	c := lineage.Condition{Figures: l.sent(n.ID)}
	l.store.mu.RLock()
	run := l.store.get(keyOf(lineage.FromOpenLineage, lineage.ID(lineage.Job, n.Cluster, n.Name))).Run
	produced := l.store.lastProduced(lineage.Title(n.Cluster, n.Name))
	l.store.mu.RUnlock()
	if run != nil {
		produced = run.Time
	}
	if produced.After(c.LastActive) {
		c.LastActive = produced
	}
	if run != nil && run.Failure != "" {
		c.Health, c.Reason = lineage.Failing, run.Failure
	} else if !c.LastActive.IsZero() {
		c.Health = lineage.Healthy
	}
	return l.judged(n, c)
}

func (l *live) Edge(e *lineage.Edge, from, to *lineage.Node) lineage.Figures {
	if sent := l.sent(e.ID); !sent.LastActive.IsZero() {
		return sent
	}
	gauge, copied := l.survey.Gauges[e.ID]
	switch {
	case e.Type == lineage.Runs:
		return lineage.Figures{}
	case copied && e.Type == lineage.Mirrors:
		return lineage.Figures{Throughput: l.survey.trails[to.ID].rate(), Backlog: gauge.Backlog, LastActive: gauge.LastActive}
	case copied:
		return lineage.Figures{Backlog: gauge.Backlog, LastActive: gauge.LastActive}
	case from.Type == lineage.Pipeline:
		return lineage.Figures{Throughput: l.pipelines[from.Name].results.rate(), Latency: l.pipelines[from.Name].Latency}
	case to.Type == lineage.Pipeline && l.pipelines[to.Name].sources > 1:
		return lineage.Figures{Latency: l.pipelines[to.Name].Latency} // records are not counted by source
	case e.Type == lineage.Writes || from.Type == lineage.Consumer:
		return l.Node(from).Figures
	}
	return l.Node(to).Figures
}
