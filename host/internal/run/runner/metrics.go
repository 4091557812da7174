package runner

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// Metrics is what a run has done, and where it stands. Its counts start at 0
// when the run goes live, so that no recovery counts a record twice. They go
// back for a while if the run has to start again from a checkpoint.
type Metrics struct {
	Name      string
	Shard     *int
	Run       uint64 // differs between any two runs of this process
	Phase     Phase
	Freshness time.Duration

	Counts      engine.Counts
	Watermark   int64
	OpenWindows int
	StateBytes  int64
	// Positions has the sequence reached in each source stream. It is empty
	// while the run waits for input, when all beyond it is on other subjects.
	Positions map[string]uint64

	Plugin, Commit, Checkpoint Effort
	Traps                      uint64
}

// Effort is how often something was done, and how long that took in all.
type Effort struct {
	Count uint64
	Time  time.Duration
}

type effort struct {
	count atomic.Uint64
	time  atomic.Int64
}

func (e *effort) load() Effort { return Effort{e.count.Load(), time.Duration(e.time.Load())} }

// figures is the part of Metrics that a Status lacks.
type figures struct {
	plugin, commit, checkpoint effort
	traps                      atomic.Uint64

	// Guarded by the Runner's lock.
	run       uint64
	base      *engine.Counts // when the run went live
	watermark int64
	freshness time.Duration
	streams   []string
	readAt    time.Time
}

// restingAfter is how long a running pipeline goes without a record before it counts as caught up.
const restingAfter = time.Second

var runsNumbered atomic.Uint64

// Metrics returns the run's figures.
func (r *Runner) Metrics() Metrics {
	r.mu.Lock()
	defer r.mu.Unlock()
	w, status, phase := &r.work, &r.status, r.status.Phase
	if r.waitReason(phase) != "" {
		phase = Waiting
	}
	if w.run == 0 {
		w.run = runsNumbered.Add(1)
	}
	m := Metrics{
		Name: status.Name, Shard: status.Shard, Run: w.run, Phase: phase, Freshness: w.freshness,
		Watermark: w.watermark, OpenWindows: status.OpenWindows, StateBytes: status.StateBytes,
		Plugin: w.plugin.load(), Commit: w.commit.load(), Checkpoint: w.checkpoint.load(), Traps: w.traps.Load(),
	}
	if w.base != nil {
		m.Counts = status.Counts.Since(*w.base)
	}
	if resting := phase == Running && time.Since(w.readAt) > restingAfter; !resting && phase != Complete {
		m.Positions = map[string]uint64{}
		for i, position := range status.Positions[:min(len(status.Positions), len(w.streams))] {
			m.Positions[w.streams[i]] = position
		}
	}
	return m
}

func (r *Runner) timed(e *effort, histogram metric.Float64Histogram, began time.Time) {
	took := time.Since(began)
	e.count.Add(1)
	e.time.Add(int64(took))
	if histogram != nil {
		histogram.Record(context.Background(), took.Seconds())
	}
}

// watchedPlugin times a execution's calls, and traces them under the span in *ctx.
type watchedPlugin struct {
	s   *execution
	ctx *context.Context
}

func (p watchedPlugin) Call(op abi.Op, request, reply []byte) (_ []byte, err error) {
	_, span := p.s.childSpan(*p.ctx, strings.Replace(string(op), "wasmark_", "plugin ", 1))
	defer func() { endSpan(span, err) }()
	defer p.s.timed(&p.s.work.plugin, nil, time.Now())
	defer func() { p.s.work.traps.Add(p.s.plugin.NewTraps()) }()
	return p.s.plugin.Call(op, request, reply)
}
