package service

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// Declared is what declaring a system did, or would do.
type Declared struct {
	System  string
	Outcome definitions.Outcome
	Before  string // in a dry run: the YAML that is stored
}

// Declare stores systems.
func (c *Catalog) Declare(ctx context.Context, systems []*spec.System) error {
	for _, s := range systems {
		if _, err := c.DeclareOne(ctx, s, false); err != nil {
			return s.Fault(err)
		}
	}
	return nil
}

// DeclareOne stores a system, or in a dry run only says what that would do.
func (c *Catalog) DeclareOne(ctx context.Context, s *spec.System, dryRun bool) (d Declared, err error) {
	caller := access.Of(ctx)
	if !caller.Sees(s.Labels) {
		return d, caller.Deny("a system without the labels %s", caller.Scope.Selector)
	}
	err = c.store.update(ctx, keyOf(systemKind, s.Title()), func(r *record) (bool, error) {
		if r.System != nil && !caller.Sees(r.System.Labels) {
			return false, caller.Deny("the name %s", s.Title())
		}
		d = Declared{System: s.Title(), Outcome: definitions.Created}
		if r.System != nil {
			d.Outcome = definitions.Configured
			if r.System.YAML == s.YAML {
				d.Outcome = definitions.Unchanged
			} else if dryRun {
				d.Before = r.System.YAML
			}
		}
		r.System = s
		return !dryRun && d.Outcome != definitions.Unchanged, nil
	})
	return d, err
}

// Receive adds an OpenLineage event to the graph. It ignores the events that these hosts have sent themselves.
func (c *Catalog) Receive(ctx context.Context, e *graph.Event) error {
	if e.Producer == graph.Producer && e.Job != nil && e.Job.Namespace == c.namespace {
		return nil
	}
	return c.store.update(ctx, keyOf(graph.FromOpenLineage, e.Subject()), func(r *record) (bool, error) {
		if r.Run == nil {
			r.Run = &graph.RunState{}
		}
		r.Import, *r.Run = e.Merge(r.Import, *r.Run, c.namespace)
		return true, nil
	})
}

// Import replaces a dbt project.
func (c *Catalog) Import(ctx context.Context, project *graph.Import) error {
	data := store.Encode(importToStored(project))
	if len(data) > limit.LineageImportBytes {
		return refusal.Errorf("the project's nodes take %d bytes, and the limit is %s", len(data), humanize.Bytes(limit.LineageImportBytes))
	}
	return c.store.replaceLarge(ctx, keyOf(graph.FromDBT, project.Name), data)
}

func outside(n *graph.Node) bool {
	return n.Origin != graph.FromWasmark && n.Origin != graph.FromJetStream
}

// Forget removes a declared system, an OpenLineage job or dataset, or with dbt:PROJECT a dbt project.
func (c *Catalog) Forget(ctx context.Context, name string) error {
	if project, ok := strings.CutPrefix(name, graph.FromDBT+":"); ok {
		if caller := access.Of(ctx); caller.Scope != nil {
			return caller.Deny("a dbt project")
		}
		if err := c.store.replaceLarge(ctx, keyOf(graph.FromDBT, project), nil); err != nil {
			return fmt.Errorf("forget the dbt project %q: %w", project, err)
		}
		return nil
	}
	n, err := c.Graph(ctx).One(name, outside)
	if err != nil {
		return err
	}
	if caller := access.Of(ctx); caller.Scope != nil && n.Origin != graph.FromDeclaration {
		return caller.Deny("%s", n.ID)
	}
	own := keyOf(graph.FromOpenLineage, n.ID)
	if n.Origin == graph.FromDeclaration {
		own = keyOf(systemKind, graph.Title(n.Cluster, n.Name))
	}
	for _, key := range []string{own, keyOf(figuresKind, n.ID)} {
		c.store.mu.RLock()
		absent := c.store.get(key).empty()
		c.store.mu.RUnlock()
		if absent && key == own {
			return refusal.Errorf("%s is there only because something else names it: forget that job or system, or dbt:PROJECT", n.ID)
		}
		if !absent {
			if err := c.store.update(ctx, key, func(r *record) (bool, error) { *r = record{}; return true, nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

// Measurement is figures for an outside system, or for its edge from or to a neighbour.
type Measurement struct {
	System, From, To string
	Throughput       *float64
	Latency          *time.Duration
	Backlog          *uint64
}

// Measure stores a measurement, which replaces the previous one.
func (c *Catalog) Measure(ctx context.Context, m Measurement) error {
	g := c.Graph(ctx)
	n, err := g.One(m.System, outside)
	if err != nil {
		return err
	}
	if caller := access.Of(ctx); caller.Scope != nil && n.Origin != graph.FromDeclaration {
		return caller.Deny("%s", n.ID)
	}
	id := n.ID
	if m.From != "" {
		id, err = g.Between(m.From, n.ID)
	} else if m.To != "" {
		id, err = g.Between(n.ID, m.To)
	}
	if err != nil {
		return err
	}
	return c.store.update(ctx, keyOf(figuresKind, id), func(r *record) (bool, error) {
		r.Figures = &graph.Figures{Throughput: m.Throughput, Latency: m.Latency, Backlog: m.Backlog, LastActive: time.Now().UTC()}
		return true, nil
	})
}
