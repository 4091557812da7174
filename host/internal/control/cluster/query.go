package cluster

import (
	"cmp"
	"slices"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Pipelines returns the definition of every pipeline, by name.
func (h *Host) Pipelines() []*stored.Definition {
	all := h.PipelinesUnsorted()
	slices.SortFunc(all, func(a, b *stored.Definition) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// PipelinesUnsorted is like Pipelines but does not sort, which saves time when thousands of pipelines are applied.
func (h *Host) PipelinesUnsorted() []*stored.Definition {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]*stored.Definition, 0, len(h.view.pipelines))
	for _, p := range h.view.pipelines {
		if p.exists() {
			all = append(all, p.def)
		}
	}
	return all
}

// parse parses a spec. If that is the pipeline's current spec, it returns the view's parsed copy, to save memory.
func (h *Host) parse(name, text string) (*spec.Pipeline, error) {
	d := &stored.Definition{Name: name, Spec: text}
	h.mu.Lock()
	if p := h.view.pipelines[name]; p.exists() && p.def.Spec == text {
		d = p.def
	}
	h.mu.Unlock()
	return d.Pipeline()
}

// Readers names the pipelines that have a pipeline as their source.
func (h *Host) Readers(name string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var readers []string
	for reader, p := range h.view.pipelines {
		if !p.exists() {
			continue
		}
		if _, reads := p.def.Upstreams[name]; reads {
			readers = append(readers, reader)
		}
	}
	slices.Sort(readers)
	return readers
}

// Runner returns this host's run of a pipeline or a shard, or nil.
func (h *Host) Runner(key string) *runner.Runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.slots[key]; s != nil {
		return s.runner
	}
	return nil
}

// Metrics returns the figures of the pipelines that this host holds.
func (h *Host) Metrics() []runner.Metrics {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]runner.Metrics, 0, len(h.slots))
	for _, s := range h.slots {
		if !s.deleted && s.runner.Epoch() > 0 {
			all = append(all, s.runner.Metrics())
		}
	}
	return all
}

// Edition returns a number that grows whenever the view takes in a change of a definition.
func (h *Host) Edition() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.view.edition
}

// LocalRun is a pipeline or a shard that this host holds.
type LocalRun struct {
	Runner       *runner.Runner
	DefinitionAt jetstream.StreamPosition // where the control stream has the definition that it runs under
}

// LocalRuns returns this host's runs of a pipeline, by key. If name is empty, it returns those of all pipelines.
func (h *Host) LocalRuns(name string) map[string]LocalRun {
	h.mu.Lock()
	defer h.mu.Unlock()
	runs := map[string]LocalRun{}
	for key, s := range h.slots {
		if pipeline, _ := stored.SplitKey(key); name == "" || name == pipeline {
			runs[key] = LocalRun{Runner: s.runner, DefinitionAt: s.definitionAt}
		}
	}
	return runs
}

// Placement says which host holds a pipeline or a shard.
type Placement struct {
	Definition    *stored.Definition
	DefinitionAt  jetstream.StreamPosition // where the control stream has the definition
	Host          string                   // empty while no host holds it
	Cause, Remedy string                   // why no host can take it, and what to do about that
}

// Placements returns one list for each named pipeline that exists. The list has an element for each shard, or a single one
// if the pipeline has no shards.
func (h *Host) Placements(names []string) (all [][]Placement) {
	h.mu.Lock()
	defer h.mu.Unlock()
	placementBlockers := sync.OnceValue(h.placementBlockers)
	for _, name := range names {
		p := h.view.pipelines[name]
		if !p.exists() {
			continue
		}
		var runs []Placement
		for _, key := range p.def.Keys() {
			u := h.view.runs[key]
			run := Placement{Definition: u.def, DefinitionAt: p.position, Host: h.holder(u)}
			if run.Host == "" {
				run.Cause, run.Remedy = placementBlockers()(u)
			}
			runs = append(runs, run)
		}
		all = append(all, runs)
	}
	return all
}
