package telemetry

import (
	"context"
	"errors"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/wasmark/wasmark/host/internal/runner"
)

// point reports one value of an instrument, with at most one label besides the pipeline and its shard.
type point func(value float64, label ...string)

// reading is one pipeline at one collection.
type reading struct {
	runner.Metrics
	last func(stream string) (uint64, bool)
}

type instrument struct {
	name, unit, description string
	counter                 bool
	read                    func(*reading, point)
}

func counter(name, unit, description string, read func(*reading) float64) instrument {
	return instrument{name, unit, description, true, func(r *reading, p point) { p(read(r)) }}
}

// instruments are read when metrics are collected, so that they cost a running pipeline nothing.
var instruments = []instrument{
	{"wasmark.records", "{record}", "Records read, by what became of them.", true, func(r *reading, p point) {
		p(float64(r.Counts.Aggregated), "outcome", "aggregated")
		p(float64(r.Counts.Skipped), "outcome", "skipped")
		p(float64(r.Counts.Late), "outcome", "late")
		p(float64(r.Counts.Rejected), "outcome", "rejected")
	}},
	counter("wasmark.events", "{event}", "Events that records gave.", func(r *reading) float64 { return float64(r.Counts.Events) }),
	counter("wasmark.results", "{result}", "Results given.", func(r *reading) float64 { return float64(r.Counts.Results) }),
	counter("wasmark.rejected_windows", "{window}", "Windows that gave no result because the plugin failed or the result was too big.",
		func(r *reading) float64 { return float64(r.Counts.RejectedWindows) }),
	counter("wasmark.stragglers", "{record}", "Records that arrived behind the arrival clock.", func(r *reading) float64 { return float64(r.Counts.Stragglers) }),
	counter("wasmark.plugin.time", "s", "Time spent in the plugin.", func(r *reading) float64 { return r.Plugin.Time.Seconds() }),
	counter("wasmark.plugin.traps", "{trap}", "Calls that cost the plugin an instance.", func(r *reading) float64 { return float64(r.Traps) }),
	counter("wasmark.commits", "{commit}", "Commits made.", func(r *reading) float64 { return float64(r.Commit.Count) }),
	counter("wasmark.commit.time", "s", "Time spent on commits.", func(r *reading) float64 { return r.Commit.Time.Seconds() }),
	counter("wasmark.checkpoints", "{checkpoint}", "Checkpoints stored.", func(r *reading) float64 { return float64(r.Checkpoint.Count) }),
	counter("wasmark.checkpoint.time", "s", "Time spent on storing checkpoints.", func(r *reading) float64 { return r.Checkpoint.Time.Seconds() }),

	{"wasmark.pipeline.state", "{pipeline}", "1 for the state that the pipeline is in.", false, func(r *reading, p point) { p(1, "state", string(r.Phase)) }},
	{"wasmark.open_windows", "{window}", "Windows that hold state.", false, func(r *reading, p point) { p(float64(r.OpenWindows)) }},
	{"wasmark.state.size", "By", "The size of the state.", false, func(r *reading, p point) { p(float64(r.StateBytes)) }},
	{"wasmark.watermark.delay", "s", "How far the watermark trails the clock.", false, func(r *reading, p point) {
		if r.Watermark != math.MinInt64 && r.Watermark != math.MaxInt64 {
			p(time.Since(time.Unix(0, r.Watermark)).Seconds())
		}
	}},
	{"wasmark.sla.freshness", "s", "How far the watermark may trail the clock.", false, func(r *reading, p point) {
		if r.Freshness > 0 {
			p(r.Freshness.Seconds())
		}
	}},
	{"wasmark.backlog", "{message}", "Messages in the source streams beyond what has been read, on any subject.", false, func(r *reading, p point) {
		var unread uint64
		for stream, position := range r.Positions {
			last, known := r.last(stream)
			if !known {
				return
			}
			unread += max(last, position) - position
		}
		p(float64(unread))
	}},
}

// brokerPatience keeps a collection quick while the broker is away. The backlog is then left out.
const brokerPatience = 2 * time.Second

// Observe reports the figures of pipelines. last returns a stream's newest sequence.
func (t *Telemetry) Observe(pipelines func() []runner.Metrics, last func(ctx context.Context, stream string) (uint64, error)) error {
	if t.meter == nil {
		return nil
	}
	made := make([]metric.Float64Observable, len(instruments))
	all := make([]metric.Observable, len(instruments))
	var failures error
	for i, in := range instruments {
		var err error
		if in.counter {
			made[i], err = t.meter.Float64ObservableCounter(in.name, metric.WithUnit(in.unit), metric.WithDescription(in.description))
		} else {
			made[i], err = t.meter.Float64ObservableGauge(in.name, metric.WithUnit(in.unit), metric.WithDescription(in.description))
		}
		all[i], failures = made[i], errors.Join(failures, err)
	}
	_, err := t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, brokerPatience)
		defer cancel()
		r := reading{last: onceEach(func(stream string) (uint64, error) { return last(ctx, stream) })}
		for _, r.Metrics = range pipelines() {
			run := []attribute.KeyValue{attribute.String("pipeline", r.Name)}
			if r.Shard != nil {
				run = append(run, attribute.Int("shard", *r.Shard))
			}
			named := metric.WithAttributeSet(attribute.NewSet(run...))
			for i, in := range instruments {
				in.read(&r, func(value float64, label ...string) {
					if len(label) == 0 {
						o.ObserveFloat64(made[i], value, named)
					} else {
						o.ObserveFloat64(made[i], value, metric.WithAttributes(append(run, attribute.String(label[0], label[1]))...))
					}
				})
			}
		}
		return nil
	}, all...)
	return errors.Join(failures, err)
}

func onceEach(ask func(string) (uint64, error)) func(string) (uint64, bool) {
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
