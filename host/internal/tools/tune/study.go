package tune

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Options say what to study.
type Options struct {
	Pipeline *spec.File
	Fields   []abi.Field // that its plugin lists
	// Open returns the plugin of the pipeline, or of a variant of it.
	Open func(*spec.File) (engine.Plugin, error)

	Completeness  float64         // the share of events to keep
	Lags          []time.Duration // default: chosen from the disorder
	Partitionings []Partitioning  // to compare with the pipeline's own; default: the likely ones
	Records       int             // how many to read; 0 for all
}

// Report is what a study found. Its JSON is that of tune --json.
type Report struct {
	Pipeline string `json:"pipeline"`
	Input    string `json:"input"`
	Records  uint64 `json:"records"`
	Rejected uint64 `json:"rejected"`
	Events   uint64 `json:"events"`

	OutOfOrder   uint64        `json:"out_of_order_events"`
	LongestDelay time.Duration `json:"longest_delay_ns"` // behind the greatest event time before it
	WaitClock    string        `json:"wait_clock"`       // arrival or event_time

	Completeness float64  `json:"completeness"`
	Lags         []*Trial `json:"lags"`
	Current      *Trial   `json:"current"`     // the pipeline as it is
	Recommended  *Trial   `json:"recommended"` // nil if no lag keeps enough

	Adaptive      *Adaptive     `json:"adaptive,omitempty"`
	Partitionings []Alternative `json:"partitionings"`
	Notes         []string      `json:"notes"`

	pipeline *spec.File
}

// Adaptive is the trial of an adaptive lag that aims for the report's completeness.
type Adaptive struct {
	*Trial
	MaxLag time.Duration `json:"max_lag_ns"`
	// Fixed is the smallest fixed lag that also leaves few enough events behind the watermark.
	Fixed *Trial `json:"fixed"`
}

// Alternative is what another partitioning would do.
type Alternative struct {
	PartitionBy string `json:"partition_by"`
	Partitions  int    `json:"partitions"`
	Recommended *Trial `json:"recommended"`

	partitioning Partitioning
}

type study struct {
	Options
	in     *Input
	report *Report

	live       bool // waits are measured on the arrival clock, and not in event time
	candidates []time.Duration
}

func (s *study) note(format string, args ...any) {
	s.report.Notes = append(s.report.Notes, fmt.Sprintf(format, args...))
}

// Study reads the input and tries the settings on it.
func Study(ctx context.Context, in *Input, o Options) (*Report, error) {
	s := &study{Options: o, in: in, report: &Report{
		Pipeline: o.Pipeline.Name, Input: in.Name, Completeness: o.Completeness,
		Partitionings: []Alternative{}, Notes: []string{}, pipeline: o.Pipeline,
	}}
	own, others, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	typical, err := s.measureDisorder(ctx, own)
	if err != nil {
		return nil, err
	}
	r := s.report
	lags := o.Lags
	if len(lags) == 0 {
		lags = append(tableLags(typical, s.candidates[len(s.candidates)-1]), own.pipeline.Watermark.Lag)
	}
	lags = slices.Compact(slices.Sorted(slices.Values(lags)))
	r.Lags = make([]*Trial, len(lags))

	tasks := []func() error{
		func() (err error) { r.Recommended, err = own.leastLag(ctx, setup.missed); return err },
		func() (err error) { r.Current, err = own.try(ctx); return err },
		func() error { return s.tryAdaptive(ctx, own) },
	}
	for i := range others {
		other := &others[i]
		tasks = append(tasks, func() (err error) { other.best, err = other.leastLag(ctx, setup.missed); return err })
	}
	for i, lag := range lags {
		tasks = append(tasks, func() (err error) { r.Lags[i], err = own.withLag(lag).try(ctx); return err })
	}
	if err := runInParallel(ctx, tasks); err != nil {
		return nil, err
	}
	if r.Recommended != nil && len(o.Lags) == 0 {
		if i, listed := slices.BinarySearch(lags, r.Recommended.Lag); !listed {
			r.Lags = slices.Insert(r.Lags, i, r.Recommended)
		}
	}
	s.compare(others)
	s.warn()
	return r, nil
}

// runInParallel runs one task on each core at a time, and starts no more after the first error.
func runInParallel(ctx context.Context, tasks []func() error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, task := range tasks {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return task()
		})
	}
	return group.Wait()
}

// variant is the pipeline with another partitioning.
type variant struct {
	setup
	Partitioning
	best *Trial
}

// prepare reads and extracts the sample. The variants share it, except those in which the plugin names the partition:
// each of these extracts a sample of its own.
func (s *study) prepare(ctx context.Context) (own setup, others []variant, err error) {
	own = setup{s, *s.Pipeline, &sample{}}
	own.pipeline.Sources, own.pipeline.Emit.Early = s.in.Sources, 0
	own.pipeline.Emit.Empty = 0 // an empty window waits for nothing that a lag decides
	own.sample.plugin, err = s.Open(s.Pipeline)
	if err != nil {
		return own, nil, err
	}
	samples := []*sample{own.sample}
	partitionings := s.Partitionings
	if s.Pipeline.Watermark.PerKey && len(partitionings) > 0 {
		return own, nil, errors.New(`--partition-by does not go with "scope: key", because each key has a watermark of its own already`)
	} else if len(partitionings) == 0 && !s.Pipeline.Watermark.PerKey {
		partitionings = likelyPartitionings(s.Pipeline, s.Fields)
	}
	for _, partitioning := range partitionings {
		v := variant{setup: own, Partitioning: partitioning}
		v.pipeline, err = partitioning.apply(own.pipeline)
		if err == nil && partitioning.by.Kind == spec.ByPlugin {
			configured := v.pipeline
			configured.Sources, v.sample = s.Pipeline.Sources, &sample{}
			v.sample.plugin, err = s.Open(&configured)
			samples = append(samples, v.sample)
		}
		if err != nil {
			return own, nil, fmt.Errorf("partition by %s: %w", partitioning, err)
		}
		others = append(others, v)
	}
	manySubjects, err := s.fill(ctx, samples)
	if !manySubjects && len(s.Partitionings) == 0 {
		others = slices.DeleteFunc(others, func(v variant) bool { return v.by.Kind == spec.BySubject })
	}
	return own, others, err
}

// measureDisorder measures the disorder, and returns the median delay of the events that are out of order.
func (s *study) measureDisorder(ctx context.Context, own setup) (typical time.Duration, err error) {
	var (
		delays, transits []time.Duration
		times, arrivals  extent
		rejection        string
	)
	w := trialRun{setup: own.withLag(0)}
	w.onEvent = func(t, latest, arrival int64) {
		if t < latest {
			delays = append(delays, since(t, latest))
		}
		times.add(max(t, latest))
		arrivals.add(arrival)
		transits = append(transits, max(since(t, arrival), since(arrival, t)))
	}
	w.onNote = func(o *engine.Output) {
		if o.Kind == engine.Warning {
			s.note("the plugin warns: %s", o.Reason)
		} else if o.Kind == engine.RejectedRecord && rejection == "" {
			rejection = fmt.Sprintf("record %d: %s", o.Record.Position, o.Reason)
		}
	}
	t, err := w.try(ctx)
	if err != nil {
		return 0, err
	}
	r := s.report
	r.Records, r.Rejected, r.Events, r.OutOfOrder = t.counts.Records, t.counts.Rejected, t.counts.Events, uint64(len(delays))
	switch {
	case r.Records == 0:
		return 0, fmt.Errorf("%s has no records", s.in.Name)
	case r.Events == 0 && r.Rejected > 0:
		return 0, fmt.Errorf("no record of %s gave an event, and %d were rejected, such as %s", s.in.Name, r.Rejected, rejection)
	case r.Events == 0:
		return 0, fmt.Errorf("no record of %s gave an event: the plugin skipped all %d", s.in.Name, r.Records)
	case r.Rejected > 0:
		s.note("%s rejected and left out, such as %s", humanize.CountWith(r.Rejected, "record was", "records were"), rejection)
	}
	slices.Sort(delays)
	if len(delays) > 0 {
		typical, r.LongestDelay = delays[len(delays)/2], delays[len(delays)-1]
	}
	s.candidates = candidateLags(r.LongestDelay)

	// Records that were loaded in bulk arrive long after their windows end, whatever the lag, so their arrival times
	// say nothing about waits.
	slices.Sort(transits)
	s.live = s.in.Arrival && arrivals.length() >= times.length()/2 && transits[len(transits)/2] <= max(times.length(), time.Minute)
	r.WaitClock = "event_time"
	if s.live {
		r.WaitClock = "arrival"
	} else if s.in.Arrival {
		s.note("these records were not stored as their events happened, so waits are in event time")
	}
	return typical, nil
}

type extent struct {
	least, greatest int64
	set             bool
}

func (e *extent) add(t int64) {
	if !e.set {
		*e = extent{t, t, true}
	}
	e.least, e.greatest = min(e.least, t), max(e.greatest, t)
}

func (e *extent) length() time.Duration { return since(e.least, e.greatest) }

func (s *study) tryAdaptive(ctx context.Context, own setup) error {
	w := &own.pipeline.Watermark
	if w.Strategy == spec.Punctuated || w.PerKey || s.Completeness == 1 || s.report.OutOfOrder == 0 {
		return nil
	}
	if w.Strategy != spec.Adaptive {
		w.Strategy, w.Lag, w.MaxLag = spec.Adaptive, 0, s.candidates[len(s.candidates)-1]
	}
	w.Completeness = s.Completeness
	t, err := own.try(ctx)
	if err != nil {
		return err
	}
	fixed, err := own.leastLag(ctx, setup.behind)
	s.report.Adaptive = &Adaptive{t, w.MaxLag, fixed}
	return err
}

func (s *study) compare(others []variant) {
	r := s.report
	for _, v := range others {
		a := Alternative{PartitionBy: v.String(), Recommended: v.best, partitioning: v.Partitioning}
		if v.best != nil {
			if v.best.counts.Rejected > r.Rejected {
				s.note("partitioning by %s is left out: %s then be rejected; check that every record has it",
					v.String(), humanize.CountWith(v.best.counts.Rejected-r.Rejected, "more record would", "more records would"))
				continue
			}
			a.Partitions = v.best.beforeEnd.PartitionCount
		}
		r.Partitionings = append(r.Partitionings, a)
	}
}

// warn adds a note for each reason why the report's figures may mislead.
func (s *study) warn() {
	r, w := s.report, &s.Pipeline.Watermark
	if held := r.Current.beforeEnd.HeldBy; held != nil && r.Current.beforeEnd.Watermark.IsZero() {
		s.note("the watermark never moved, so nothing was late: it waits for %s; check watermark.partitions and partition_by",
			strings.TrimSpace(held.Source+" "+held.Name))
	} else if !slices.ContainsFunc(r.Lags, func(t *Trial) bool { return t.fired }) {
		s.note("no window fired before the sample ended, so nothing could be late; take a longer one")
	}
	// With fewer events beyond the quantile than this, chance decides the lag.
	const tail = 10
	if need := tail / (1 - s.Completeness); s.Completeness < 1 && float64(r.Events) < need-1 {
		s.note("%s few for a completeness of %s; take %.0f or more", humanize.CountWith(r.Events, "event is too", "events are too"),
			percentText(s.Completeness), need)
	}
	if !s.in.Arrival && w.IdleTimeout|w.AdvanceOnSilence|w.MaxWait|w.Interval != 0 {
		s.note("these records have no arrival time, which turns off the watermark's timers; name a field that holds it with --arrival")
	}
	if len(s.in.Sources) < len(s.Pipeline.Sources) {
		s.note("this covers %d of the pipeline's %d sources; the others can only make windows wait longer", len(s.in.Sources),
			len(s.Pipeline.Sources))
	}
}
