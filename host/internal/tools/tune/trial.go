package tune

import (
	"context"
	"math"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/run/driver"
)

// Trial is what one watermark setting does with the sample.
type Trial struct {
	Lag time.Duration `json:"lag_ns"` // the least lag, if it is adaptive

	LateRecords uint64 `json:"late_records"`
	LateEvents  uint64 `json:"late_events"`
	PartlyLate  uint64 `json:"partly_late_events"` // missed some of their sliding windows
	Behind      uint64 `json:"behind_events"`      // were behind the watermark, whether or not a window took them
	Corrections uint64 `json:"corrections"`        // results with timing late

	// MeanLag is how far the watermark trailed the greatest event time, over all records.
	MeanLag time.Duration `json:"mean_lag_ns"`
	// A wait runs from a window's end to its on-time result.
	MeanWait    time.Duration `json:"mean_wait_ns"`
	LongestWait time.Duration `json:"longest_wait_ns"`
	MostOpen    int           `json:"most_open_windows"`

	counts    engine.Counts
	beforeEnd engine.Explanation // before the end of the input
	fired     bool               // some window fired before the end of the input
}

// Missed returns the events that some window of theirs did not take.
func (t *Trial) Missed() uint64 { return t.LateEvents + t.PartlyLate }

// nopPlugin replaces the plugin once the records are extracted. No time rule depends on what an accumulator holds, so
// it gives the same reply to everything.
type nopPlugin struct{}

var nopReply = (&abi.Reply{Status: abi.StatusOK, Body: []byte("0")}).Append(nil)

func (nopPlugin) Call(_ abi.Op, request, reply []byte) ([]byte, error) {
	for _, rest, ok := abi.Next(request); ok; _, rest, ok = abi.Next(rest) {
		reply = append(reply, nopReply...)
	}
	return reply, nil
}

// setup is a pipeline with the sample that its plugin extracted.
type setup struct {
	*study
	pipeline spec.File
	sample   *sample
}

func (s setup) withLag(lag time.Duration) setup {
	w := &s.pipeline.Watermark
	w.Lag = lag
	if w.Strategy == spec.Adaptive {
		w.Strategy = spec.Bounded
	}
	return s
}

func (s setup) start(emit func(*engine.Output) error) (*engine.Engine, error) {
	options := engine.Options{Arrival: s.in.Arrival, LoadZone: time.LoadLocation, Emit: emit}
	return engine.New(&s.pipeline.Pipeline, nopPlugin{}, options)
}

// run hands the batches to process, until the state outgrows the pipeline's limit.
func (s setup) run(ctx context.Context, e *engine.Engine, process func(*engine.Batch) error) error {
	for _, b := range s.sample.batches {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := process(b); err != nil {
			return err
		}
		if err := driver.CheckState(e, &s.pipeline.Pipeline, 0); err != nil {
			return s.pipeline.Errorf("/limits/state", "limits.state: with a lag of %s, %w; raise it, or take a smaller --sample",
				humanize.Duration(s.pipeline.Watermark.Lag), err)
		}
	}
	return nil
}

// trialRun measures a trial by giving the engine one record at a time.
type trialRun struct {
	Trial
	setup
	engine *engine.Engine
	// onEvent, if set, gets each event's time, the greatest event time before it, and its arrival time.
	onEvent func(t, latest, arrival int64)
	onNote  func(*engine.Output)

	latest      int64   // the greatest event time
	ends        []int64 // of the windows that fired in this step
	lags, waits mean
}

type mean struct{ sum, n float64 }

func (m *mean) add(d time.Duration) { m.sum, m.n = m.sum+float64(d), m.n+1 }

func (m *mean) value() time.Duration {
	return time.Duration(min(math.Round(m.sum/max(m.n, 1)), float64(math.MaxInt64-1024)))
}

// since returns how far now is past then, which is never negative and does not overflow.
func since(then, now int64) time.Duration {
	return time.Duration(min(uint64(max(now, then)-then), math.MaxInt64))
}

func (s setup) try(ctx context.Context) (*Trial, error) { return (&trialRun{setup: s}).try(ctx) }

func (w *trialRun) try(ctx context.Context) (_ *Trial, err error) {
	w.latest, w.Lag = watermark.None, w.pipeline.Watermark.Lag
	w.engine, err = w.start(w.emit)
	if err != nil {
		return nil, err
	}
	err = w.run(ctx, w.engine, func(b *engine.Batch) error {
		for p := range b.Parts() {
			if err := w.record(p); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	w.beforeEnd, w.fired = w.engine.Explain(0), w.waits.n > 0
	if err := w.engine.Finish(); err != nil {
		return nil, err
	}
	// The sample does not show when the windows that were still open would have fired. Count those that have already
	// waited longer than the mean, or a stuck watermark would seem to give short waits.
	w.recordWaits(w.waits.value() + 1)

	t := w.Trial
	t.counts = w.engine.Counts()
	t.LateRecords, t.LateEvents, t.PartlyLate = t.counts.Late, t.counts.LateEvents, t.counts.PartlyLateEvents
	t.MeanLag, t.MeanWait = w.lags.value(), w.waits.value()
	return &t, nil
}

func (w *trialRun) emit(o *engine.Output) error {
	switch {
	case o.Kind == engine.Result && o.Timing == abi.OnTime:
		w.ends = append(w.ends, o.Window.End)
	case o.Kind == engine.Result:
		w.Corrections++
	case w.onNote != nil:
		w.onNote(o)
	}
	return nil
}

func (w *trialRun) record(p *engine.Part) error {
	e := w.engine
	arrival, timed := p.Arrival()
	if timed && w.in.Arrival {
		// Tick at each timer that is due before this record, so that the wait of its results ends at the timer and
		// not at the record.
		for due, ok := e.NextDue(); ok && due < arrival; due, ok = e.NextDue() {
			if err := w.tick(due); err != nil {
				return err
			}
		}
		if err := w.tick(arrival); err != nil {
			return err
		}
	}
	before, rejected := e.Watermark(), e.Counts().Rejected
	if err := e.Process(&p.Batch); err != nil {
		return err
	}
	if e.Counts().Rejected == rejected {
		for t, isEvent := range p.Times() {
			if isEvent && t < before {
				w.Behind++
			}
			if isEvent && w.onEvent != nil {
				w.onEvent(t, w.latest, arrival)
			}
			w.latest = max(w.latest, t)
		}
	}
	if e.Watermark() != watermark.None {
		w.lags.add(since(e.Watermark(), w.latest))
	}
	w.MostOpen = max(w.MostOpen, e.OpenWindows())
	w.recordWaits(0)
	return nil
}

func (w *trialRun) tick(at int64) error {
	err := w.engine.Tick(at)
	w.recordWaits(0)
	return err
}

// recordWaits records the waits of the windows that have just fired, except those shorter than least.
func (w *trialRun) recordWaits(least time.Duration) {
	now := w.latest
	if w.live {
		now = w.engine.Clock()
	}
	for _, end := range w.ends {
		if wait := since(end, now); wait >= least {
			w.waits.add(wait)
			w.LongestWait = max(w.LongestWait, wait)
		}
	}
	w.ends = w.ends[:0]
}
