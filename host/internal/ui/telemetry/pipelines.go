package telemetry

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// The pipelines' figures are read when metrics are collected, so that they cost a running pipeline nothing.

type instrument struct{ name, unit, description string }

func (in instrument) with(data metricdata.Aggregation) metricdata.Metrics {
	return metricdata.Metrics{Name: in.name, Unit: in.unit, Description: in.description, Data: data}
}

var records = instrument{"wasmark.records", "{record}", "Records read, by what became of them."}

func outcome(name string) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("outcome", name)}
}

// counterSeries lists the counters that each pipeline has.
var counterSeries = []struct {
	instrument
	label []attribute.KeyValue
	read  func(*runner.Metrics) float64
}{
	{records, outcome("aggregated"), func(m *runner.Metrics) float64 { return float64(m.Counts.Aggregated) }},
	{records, outcome("skipped"), func(m *runner.Metrics) float64 { return float64(m.Counts.Skipped) }},
	{records, outcome("late"), func(m *runner.Metrics) float64 { return float64(m.Counts.Late) }},
	{records, outcome("rejected"), func(m *runner.Metrics) float64 { return float64(m.Counts.Rejected) }},
	{instrument{"wasmark.events", "{event}", "Events that records gave."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Counts.Events) }},
	{instrument{"wasmark.duplicates", "{event}", "Events that dedupe has dropped."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Counts.Duplicates) }},
	{instrument{"wasmark.results", "{result}", "Results stored in the sink."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Counts.Results) }},
	{instrument{"wasmark.rejected_windows", "{window}",
		"Windows that gave no result because the plugin failed or the result was too big."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Counts.RejectedWindows) }},
	{instrument{"wasmark.stragglers", "{record}", "Records that arrived behind the arrival clock."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Counts.Stragglers) }},
	{instrument{"wasmark.plugin.time", "s", "Time spent in the plugin."}, nil,
		func(m *runner.Metrics) float64 { return m.Plugin.Time.Seconds() }},
	{instrument{"wasmark.plugin.traps", "{trap}", "Calls that cost the plugin an instance."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Traps) }},
	{instrument{"wasmark.commits", "{commit}", "Commits made."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Commit.Count) }},
	{instrument{"wasmark.commit.time", "s", "Time spent on commits."}, nil,
		func(m *runner.Metrics) float64 { return m.Commit.Time.Seconds() }},
	{instrument{"wasmark.checkpoints", "{checkpoint}", "Checkpoints stored."}, nil,
		func(m *runner.Metrics) float64 { return float64(m.Checkpoint.Count) }},
	{instrument{"wasmark.checkpoint.time", "s", "Time spent on storing checkpoints."}, nil,
		func(m *runner.Metrics) float64 { return m.Checkpoint.Time.Seconds() }},
}

// reading is one pipeline at one collection.
type reading struct {
	*runner.Metrics
	last func(stream string) (uint64, bool)
}

var pipelineState = instrument{"wasmark.pipeline.state", "{pipeline}", "1 for the state that the pipeline is in."}

// gauges lists the gauges that have no label of their own. One that has no value now is left out.
var gauges = []struct {
	instrument
	read func(reading) (value float64, known bool)
}{
	{instrument{"wasmark.open_windows", "{window}", "Windows that hold state."},
		func(r reading) (float64, bool) { return float64(r.OpenWindows), true }},
	{instrument{"wasmark.watermark.keys", "{key}", "Keys that have a watermark of their own, if there are any."},
		func(r reading) (float64, bool) { return float64(r.Keys), r.Keys > 0 }},
	{instrument{"wasmark.state.size", "By", "The size of the state."},
		func(r reading) (float64, bool) { return float64(r.StateBytes), true }},
	{instrument{"wasmark.accumulator.largest", "By", "The size of the largest accumulator, or 0 while all are under 1 KiB."},
		func(r reading) (float64, bool) {
			return float64(cmp.Or(r.Largest, &engine.LargestAccumulator{}).Bytes), true
		}},
	{instrument{"wasmark.state.memory", "By", "The part of the state that is in memory."},
		func(r reading) (float64, bool) { return float64(r.StateInMemory), true }},
	{instrument{"wasmark.state.disk", "By", "The part of the state that is on disk, counted as it would be in memory."},
		func(r reading) (float64, bool) { return float64(r.StateOnDisk), true }},
	{instrument{"wasmark.watermark.delay", "s", "How far the watermark trails the clock."},
		func(r reading) (float64, bool) {
			return time.Since(time.Unix(0, r.Watermark)).Seconds(), r.Watermark != math.MinInt64 && r.Watermark != math.MaxInt64
		}},
	{instrument{"wasmark.sla.freshness", "s", "How far the watermark may trail the clock."},
		func(r reading) (float64, bool) { return r.Freshness.Seconds(), r.Freshness > 0 }},
	{instrument{"wasmark.backlog", "{message}", "Messages in the source streams beyond what has been read, on any subject."}, backlog},
}

var (
	tableRows = instrument{"wasmark.table.rows", "{row}", "Rows of a table."}
	tableSize = instrument{"wasmark.table.size", "By", "The memory that a table takes, with the old rows that are still needed."}
)

var accumulatorNearLimit = instrument{
	"wasmark.accumulator.near_limit", "{accumulator}", "1 while the plugin may soon need more than limits.memory for an accumulator.",
}

// keyLabelBytes is the most that a label shows of a key.
const keyLabelBytes = 120

// nearLimit has the key as a label only while the accumulator is near the limit. Few keys ever get there, whereas the largest
// key may be another one at each collection, and each would start a series.
func nearLimit(m *runner.Metrics, labels attribute.Set, now time.Time) point {
	if m.Largest == nil || !m.Largest.NearLimit {
		return point{Attributes: labels, Time: now}
	}
	return point{Attributes: labelsOf(m, attribute.String("key", humanize.Fit(m.Largest.Key, keyLabelBytes))), Time: now, Value: 1}
}

func backlog(r reading) (float64, bool) {
	var unread uint64
	for stream, position := range r.Positions {
		last, known := r.last(stream)
		if !known {
			return 0, false
		}
		unread += max(last, position) - position
	}
	return float64(unread), true
}

func labelsOf(m *runner.Metrics, more ...attribute.KeyValue) attribute.Set {
	labels := append([]attribute.KeyValue{attribute.String("pipeline", m.Name)}, more...)
	if m.Shard != nil {
		labels = append(labels, attribute.Int("shard", *m.Shard))
	}
	return attribute.NewSet(labels...)
}

// Observe sets the functions from which the pipelines' metrics are read. The function last returns a stream's newest sequence.
func (t *Telemetry) Observe(pipelines func() []runner.Metrics, last func(ctx context.Context, stream string) (uint64, error)) {
	t.totals.mu.Lock()
	defer t.totals.mu.Unlock()
	t.lastSequence, t.totals.held = last, pipelines
}

// producer supplies the pipelines' metrics to one reader. We cannot use the SDK's observable counters, because all their series
// share one start time: a pipeline that returned to this host and counted from 0 would look like a counter that has decreased.
type producer struct {
	*Telemetry
	temporality metricdata.Temporality

	// For delta temporality: what the last collection saw.
	mu         sync.Mutex
	reported   map[*pipelineTotals][]float64
	reportedAt time.Time
}

type point = metricdata.DataPoint[float64]

// brokerTimeout keeps a collection quick while the broker is unavailable. The backlog gauge is then left out.
const brokerTimeout = 2 * time.Second

// Produce recovers from panics, because it runs on a goroutine of the SDK, where a panic would end the process.
func (p *producer) Produce(ctx context.Context) (scopes []metricdata.ScopeMetrics, err error) {
	err = fatal.Guard(func() error {
		scopes = p.produce(ctx)
		return nil
	})
	return scopes, err
}

func (p *producer) produce(ctx context.Context) []metricdata.ScopeMetrics {
	held, metrics, now := p.collect()
	if len(metrics) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	last := memoize(func(stream string) (uint64, error) { return p.lastSequence(ctx, stream) })
	return []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: scope}, Metrics: append(metrics, gaugesOf(held, last, now)...)}}
}

// collect holds the lock throughout, so that each delta is taken from the collection before it.
func (p *producer) collect() (held []runner.Metrics, sums []metricdata.Metrics, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held, counters := p.totals.collect()
	now = time.Now()
	return held, p.sums(counters, now), now
}

func (p *producer) sums(counters []counterValues, now time.Time) (metrics []metricdata.Metrics) {
	if len(counters) == 0 {
		return nil
	}
	var points []point
	for i, series := range counterSeries {
		for _, c := range counters {
			next := point{Attributes: c.of.labels[i], StartTime: c.of.start, Time: now, Value: c.values[i]}
			if before := p.reported[c.of]; before != nil {
				next.StartTime, next.Value = p.reportedAt, next.Value-before[i]
			}
			points = append(points, next)
		}
		// The series of one instrument are adjacent in counterSeries.
		if i+1 == len(counterSeries) || counterSeries[i+1].instrument != series.instrument {
			sum := metricdata.Sum[float64]{DataPoints: points, Temporality: p.temporality, IsMonotonic: true}
			metrics = append(metrics, series.with(sum))
			points = nil
		}
	}
	if p.temporality == metricdata.DeltaTemporality {
		p.reported, p.reportedAt = make(map[*pipelineTotals][]float64, len(counters)), now
		for _, c := range counters {
			p.reported[c.of] = c.values
		}
	}
	return metrics
}

func gaugesOf(held []runner.Metrics, last func(stream string) (uint64, bool), now time.Time) (metrics []metricdata.Metrics) {
	points := map[instrument][]point{}
	for i := range held {
		m := &held[i]
		state := point{Attributes: labelsOf(m, attribute.String("state", string(m.Phase))), Time: now, Value: 1}
		points[pipelineState] = append(points[pipelineState], state)
		labels := labelsOf(m)
		points[accumulatorNearLimit] = append(points[accumulatorNearLimit], nearLimit(m, labels, now))
		for _, t := range m.Tables {
			named := labelsOf(m, attribute.String("table", t.Name))
			points[tableRows] = append(points[tableRows], point{Attributes: named, Time: now, Value: float64(t.Rows)})
			points[tableSize] = append(points[tableSize], point{Attributes: named, Time: now, Value: float64(t.Bytes)})
		}
		for _, gauge := range gauges {
			if value, known := gauge.read(reading{m, last}); known {
				points[gauge.instrument] = append(points[gauge.instrument], point{Attributes: labels, Time: now, Value: value})
			}
		}
	}
	for gauge, all := range points {
		metrics = append(metrics, gauge.with(metricdata.Gauge[float64]{DataPoints: all}))
	}
	return metrics
}

func memoize(ask func(string) (uint64, error)) func(string) (uint64, bool) {
	type answer struct {
		seq   uint64
		known bool
	}
	answers := map[string]answer{}
	return func(stream string) (uint64, bool) {
		a, asked := answers[stream]
		if !asked {
			seq, err := ask(stream)
			a = answer{seq, err == nil}
			answers[stream] = a
		}
		return a.seq, a.known
	}
}
