package cluster

import (
	"slices"
	"sync"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Pipelines returns the definition of every pipeline, by name.
func (h *Host) Pipelines() []*stored.Definition { return h.shared.sortedDefinitions() }

// PipelinesUnsorted is like Pipelines but does not sort, which saves time when thousands of pipelines are applied.
func (h *Host) PipelinesUnsorted() []*stored.Definition { return h.shared.definitions() }

// Readers names the pipelines that have a pipeline as their source.
func (h *Host) Readers(name string) []string {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	if !h.shared.view.pipelines[name].exists() {
		return nil
	}
	var readers []string
	for reader, p := range h.shared.view.pipelines {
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
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	if s := h.shared.slots[key]; s != nil {
		return s.runner
	}
	return nil
}

// Metrics returns the figures of the pipelines that this host holds.
func (h *Host) Metrics() []runner.Metrics {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	all := make([]runner.Metrics, 0, len(h.shared.slots))
	for key, s := range h.shared.slots {
		if !s.deleted && s.runner.Epoch() > 0 && !h.shared.view.runs[key].handedOver() {
			all = append(all, s.runner.Metrics())
		}
	}
	return all
}

// Edition returns a number that grows whenever the view takes in a change of a definition.
func (h *Host) Edition() uint64 {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	return h.shared.view.edition
}

// LocalRun is a pipeline or a shard that this host holds.
type LocalRun struct {
	Runner       *runner.Runner
	DefinitionAt jetstream.StreamPosition // where the control stream has the definition that it runs under
}

// LocalRuns returns this host's runs of a pipeline, by key. If name is empty, it returns those of all pipelines.
func (h *Host) LocalRuns(name string) map[string]LocalRun {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	runs := map[string]LocalRun{}
	for key, s := range h.shared.slots {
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

	Stage   stored.ReshardingStage // of the pipeline
	Awaited bool                   // a resharding waits for it to hand over, or to take over
}

// Placements returns one list for each named pipeline that exists. The list has an element for each shard, or a single one
// if the pipeline has no shards. During a resharding, those of the former shards come first.
func (h *Host) Placements(names []string) (all [][]Placement) {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	placementBlockers := sync.OnceValue(func() func(*placementUnit) (string, string) {
		return h.shared.view.placementBlockers(h.shared.candidates(), h.shared.storageFull)
	})
	for _, name := range names {
		p := h.shared.view.pipelines[name]
		if !p.exists() {
			continue
		}
		var runs []Placement
		keys := p.def.Keys()
		if p.stage != stored.NotResharding {
			keys = append(p.def.FormerKeys(), keys...)
		}
		for _, key := range keys {
			u := h.shared.view.runs[key]
			run := Placement{Definition: u.def, DefinitionAt: p.position, Host: h.shared.view.holder(u), Stage: p.stage}
			run.Awaited = u.handover.Generation != p.def.Generation
			if u.def.Successors != nil {
				run.Awaited = u.handover.HandedOver != p.def.Generation
			}
			if run.Host == "" {
				run.Cause, run.Remedy = placementBlockers()(u)
			}
			runs = append(runs, run)
		}
		all = append(all, runs)
	}
	return all
}

// Definition returns a pipeline's definition as the view has it, or nil. It must not be changed.
func (h *Host) Definition(name string) *stored.Definition {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	if p := h.shared.view.pipelines[name]; p.exists() {
		return p.def
	}
	return nil
}

// Hosts returns the IDs of the hosts that are alive, and of those among them that are of an older release.
func (h *Host) Hosts() (alive, older []string) {
	h.shared.mu.Lock()
	defer h.shared.mu.Unlock()
	for id, p := range h.shared.view.peers {
		if !h.shared.view.alive(id) {
			continue
		}
		alive = append(alive, id)
		if p.States < stored.StateVersion {
			older = append(older, id)
		}
	}
	return alive, older
}
