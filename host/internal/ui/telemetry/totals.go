package telemetry

import (
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// totals accumulates each pipeline's counters on this host. Every pause, apply and reset starts a new run, which counts from 0,
// but an exported counter must never decrease.
type totals struct {
	// keepFor is how long the counters of a pipeline that has left this host are
	// still reported, so that every reader gets their last values.
	keepFor time.Duration

	mu    sync.Mutex
	held  func() []runner.Metrics // nil until the host has started
	byKey map[pipelineKey]*pipelineTotals
}

type pipelineKey struct {
	name  string
	shard int // -1 without shards
}

// pipelineTotals are the counters of a pipeline or a shard. Each list has a value for each entry of counterSeries.
type pipelineTotals struct {
	start  time.Time
	labels []attribute.Set

	run      uint64
	earlier  []float64 // the sum over all earlier runs
	highest  []float64 // the highest values of the current run, whose counts go back during a recovery
	lastSeen time.Time
}

// counterValues are a pipeline's counters at one moment.
type counterValues struct {
	of     *pipelineTotals // only its start and labels may be read
	values []float64
}

// runEnded takes a run's last figures.
func (t *totals) runEnded(m runner.Metrics) {
	if m.Plugin.Count+m.Commit.Count+m.Checkpoint.Count == 0 && m.Counts == (engine.Counts{}) {
		return // it did nothing, perhaps because another host got the pipeline
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(&m, time.Now())
}

func (t *totals) add(m *runner.Metrics, now time.Time) {
	key := pipelineKey{m.Name, -1}
	if m.Shard != nil {
		key.shard = *m.Shard
	}
	p := t.byKey[key]
	if p == nil {
		p = &pipelineTotals{start: now, earlier: make([]float64, len(counterSeries)), highest: make([]float64, len(counterSeries))}
		for _, series := range counterSeries {
			p.labels = append(p.labels, labelsOf(m, series.label...))
		}
		t.byKey[key] = p
	}
	for i, series := range counterSeries {
		if m.Run != p.run {
			p.earlier[i] += p.highest[i]
			p.highest[i] = 0
		}
		p.highest[i] = max(p.highest[i], series.read(m))
	}
	p.run, p.lastSeen = m.Run, now
}

// collect returns the metrics of the pipelines that run on this host, and the counters of those and of the pipelines that left it
// recently.
func (t *totals) collect() (held []runner.Metrics, counters []counterValues) {
	// Read the host's figures under the lock. Otherwise one run's figures could be added after the next run's, and be counted twice.
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil {
		held = t.held()
	}
	now := time.Now()
	for i := range held {
		t.add(&held[i], now)
	}
	maps.DeleteFunc(t.byKey, func(_ pipelineKey, p *pipelineTotals) bool { return now.Sub(p.lastSeen) > t.keepFor })
	for _, p := range t.byKey {
		values := make([]float64, len(counterSeries))
		for i := range values {
			values[i] = p.earlier[i] + p.highest[i]
		}
		counters = append(counters, counterValues{p, values})
	}
	return held, counters
}
