package runner

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/tables"
)

// Metrics is what a run has done and where it stands. Its counts start at 0 when
// the run has recovered, so that a recovery does not count records twice. They
// fall back for a while if the run has to start again from a checkpoint.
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
	Largest     *engine.LargestAccumulator // nil while all are small

	Keys   int // that have a watermark of their own
	Tables []tables.Size

	StateInMemory, StateOnDisk int64
	// Positions has the sequence reached in each source stream. It is empty while
	// the run is idle, because any later messages are then on subjects that it does not read.
	Positions map[string]uint64

	Plugin, Commit, Checkpoint Effort
	Traps                      uint64
}

// Effort is how often something was done, and how long that took in all.
type Effort struct {
	Count uint64
	Time  time.Duration
}

// effortCounter is an Effort that several goroutines can add to.
type effortCounter struct {
	count atomic.Uint64
	time  atomic.Int64
}

func (c *effortCounter) load() Effort { return Effort{c.count.Load(), time.Duration(c.time.Load())} }

// add counts an operation that has just ended, and records its duration in histogram unless that is nil.
func (c *effortCounter) add(began time.Time, histogram metric.Float64Histogram) {
	took := time.Since(began)
	c.count.Add(1)
	c.time.Add(int64(took))
	if histogram != nil {
		histogram.Record(context.Background(), took.Seconds())
	}
}

// idleAfter is how long a running pipeline must go without a record before it counts as caught up.
const idleAfter = time.Second

var lastRunID atomic.Uint64

func (o *observer) metrics() Metrics {
	o.mu.Lock()
	defer o.mu.Unlock()
	status, phase := &o.status, o.status.Phase
	if o.waitReason(phase) != "" {
		phase = Waiting
	}
	if o.runID == 0 {
		o.runID = lastRunID.Add(1)
	}
	m := Metrics{
		Name: status.Name, Shard: status.Shard, Run: o.runID, Phase: phase, Freshness: o.freshness,
		Watermark: o.watermark, OpenWindows: status.OpenWindows, StateBytes: status.StateBytes,
		StateInMemory: status.StateInMemory, StateOnDisk: status.StateOnDisk,
		Plugin: o.pluginCalls.load(), Commit: o.commits.load(), Checkpoint: o.checkpoints.load(), Traps: o.traps.Load(),
	}
	m.Largest, m.Keys, m.Tables = o.largest, o.keys, status.Tables
	if o.countsAtLive != nil {
		m.Counts = status.Counts.Since(*o.countsAtLive)
	}
	if idle := phase == Running && time.Since(o.lastRecordAt) > idleAfter; !idle && phase != Complete {
		m.Positions = map[string]uint64{}
		for i, position := range status.Positions[:min(len(status.Positions), len(o.streams))] {
			m.Positions[o.streams[i]] = position
		}
	}
	return m
}

// startCommit starts to time and trace a commit. The caller passes the outcome to done.
func (o *observer) startCommit(ctx context.Context, sink string, entries int, links []trace.Link) (_ context.Context, done func(error)) {
	ctx, span := o.tracer.startCommit(ctx, sink, entries, links)
	began := time.Now()
	return ctx, func(err error) {
		o.commits.add(began, o.instruments.CommitTime)
		endSpan(span, err)
	}
}

// startCheckpoint starts to time and trace the storing of a snapshot. The caller passes the outcome to done.
func (o *observer) startCheckpoint(ctx context.Context) (_ context.Context, done func(size int64, err error)) {
	ctx, span := o.tracer.start(ctx, "checkpoint")
	began := time.Now()
	return ctx, func(size int64, err error) {
		span.SetAttributes(attribute.Int64("wasmark.checkpoint.size", size))
		o.checkpoints.add(began, o.instruments.CheckpointTime)
		endSpan(span, err)
	}
}

// observePlugin wraps a plugin so that its calls are timed, and traced under the span that *parent holds at the time of the call.
func (o *observer) observePlugin(plugin Plugin, parent *context.Context) engine.Plugin {
	return observedPlugin{o, plugin, parent}
}

type observedPlugin struct {
	observer *observer
	plugin   Plugin
	parent   *context.Context
}

func (p observedPlugin) Call(op abi.Op, request, reply []byte) (_ []byte, err error) {
	span := p.observer.tracer.startChild(*p.parent, strings.Replace(string(op), "wasmark_", "plugin ", 1))
	began := time.Now()
	defer func() {
		p.observer.traps.Add(p.plugin.NewTraps())
		p.observer.pluginCalls.add(began, nil)
		endSpan(span, err)
	}()
	return p.plugin.Call(op, request, reply)
}
