// Package engine turns records and clock ticks into windowed results. It does no I/O, starts no goroutine and
// reads no clock. Its outputs are a function of its input, and do not depend on batch boundaries, extra ticks or
// snapshots.
//
// A [Batch] calls the plugin to extract events from records. The [Engine] takes those in order: package watermark
// says how far event time has come, and package window says which windows fire. The evaluator batches the calls
// to the plugin that this needs, and the outbox emits the outputs in order.
//
// The state has two parts. Time is the counts, the watermarks and the horizon. It is small, and a snapshot holds it whole.
// Keyed state is the open windows. It is divided into key groups, is saved as it changes, and may spill to a disk.
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// Rules is a version of the rules that decide an engine's outputs. A recovery
// has to give the outputs that the run before it gave, so a change to any
// output makes a new version, and the engine keeps the old ones.
type Rules int

// The versions of the rules.
const (
	FirstRules Rules = 1
	// NewestRules mark every result that may lack records as partial, thin
	// out watermark messages in silence, and split a large merge.
	NewestRules Rules = 2
)

// Options are the facts about a run that its pipeline file does not hold.
type Options struct {
	Rules          Rules // 0 means NewestRules
	Generation     uint64
	FirstRevision  uint64 // of each window
	Arrival        bool   // records carry arrival times; false turns the options of the arrival clock off
	SendWatermarks bool   // emit outputs of kind WatermarkOutput

	// The engine is one of a number of Shards, and handles only the key groups of that one. With 0 it handles all.
	Shard, Shards int

	// StartBy is an arrival time from which max_wait moves the watermark even if nothing has arrived, or 0.
	StartBy int64

	// From and Until bound the input. Events before From may be missing, and reading stops at Until even if the stream goes on.
	// A result is marked partial if its window may lack records for either reason.
	From, Until       int64
	HasFrom, HasUntil bool

	// LoadZone returns the rules of a time zone, and is needed for calendar windows.
	// Hosts pass time.LoadLocation, which reads files. Results depend on these
	// rules, so all hosts of a cluster should have the same zone data.
	LoadZone func(name string) (*time.Location, error)

	// Emit gets every output in order. It may block, and an error ends the
	// engine. It must not call the engine.
	Emit func(*Output) error

	// Begin, if set, runs parts of a large add, merge or finish request in parallel, while the engine prepares the
	// next part. No call is in flight when a method of the engine returns.
	Begin Begin

	// Disk, if set, takes the keyed state that would use more than StateMemory bytes of memory. With 0 there is no limit.
	// Neither changes an output.
	Disk        window.Disk
	StateMemory int64
}

// Engine runs one pipeline, on one goroutine at a time. Once the plugin
// or Emit has failed, every method that can fail gives that error.
type Engine struct {
	rules
	plugin   Plugin
	loadZone func(name string) (*time.Location, error)
	disk     window.Disk

	tracker *watermark.Tracker
	store   window.Store
	byKey   *window.ByKey[accumulator] // the part of store that has the windows, if storesByKey
	ids     *window.WithIDs            // store, with dedupe
	eval    evaluator
	out     outbox
	counts  Counts

	coverage coverage
	groups   keyGroups

	memoryLimit int64
	described   *keyedSummary // stands in for the keyed state in an engine that comes from Describe

	applied   int64          // the watermark from which horizon was computed
	horizon   window.Horizon // Expired is also the output watermark
	boundary  int64          // the output watermark at which the next watermark message is due
	silent    bool           // boundary is after every window that holds an event, and may have been postponed
	needsStep bool           // a restore with changed settings has made a step due

	least, greatest int64 // the event times that windows can hold
	newest          int64 // the greatest time that a record has given so far, or watermark.None
	warned          map[string]bool

	event      window.Event // scratch
	partitions []*watermark.Partition
}

// rules is a pipeline as the engine needs it. Durations are nanoseconds.
type rules struct {
	version     Rules
	sources     []spec.Source // at least one
	shape       spec.Window
	partitionBy spec.PartitionBy
	watermark   watermark.Config

	arrival, sendWatermarks, final bool
	hasUntil, sharded              bool
	perKey, coalesces              bool
	// storesByKey stays set when the settings that needed it are changed, because no other store can load its entries.
	storesByKey        bool
	dedupe             *spec.Dedupe
	coalesce, empty    int64 // coalesce is 0 without an arrival clock
	maxFuture, early   int64
	spacing, freshness int64 // how far apart windows end, and sla.freshness
	// These say how far the watermark must be past a window's end for the window to fire, and to expire.
	fireDelay, expireDelay int64
}

func rulesOf(p *spec.Pipeline, o Options) rules {
	w := &p.Watermark
	r := rules{sources: p.Sources, shape: p.Window, partitionBy: w.PartitionBy, arrival: o.Arrival, sendWatermarks: o.SendWatermarks}
	r.version, r.hasUntil, r.sharded = cmp.Or(o.Rules, NewestRules), o.HasUntil, p.Shards > 1
	r.spacing, r.freshness = int64(p.Window.Spacing()), int64(p.Freshness)
	r.perKey, r.coalesces, r.empty, r.dedupe = w.PerKey, p.Late.Coalesce > 0, int64(p.Emit.Empty), p.Dedupe
	r.storesByKey = r.perKey || r.coalesces || r.empty > 0
	if len(r.sources) == 0 {
		r.sources = []spec.Source{{}}
	}
	if r.partitionBy.Kind == "" {
		r.partitionBy.Kind = spec.ByNone
	}
	r.watermark = watermark.Config{
		Partitioned: r.partitionBy.Kind != spec.ByNone, Listed: w.Partitions,
		Lag: int64(w.Lag), Punctuated: w.Strategy == spec.Punctuated,
		Adaptive: w.Strategy == spec.Adaptive, Completeness: w.Completeness, MaxLag: int64(w.MaxLag),
	}
	for _, s := range r.sources {
		r.watermark.Upstream = append(r.watermark.Upstream, s.Pipeline != "")
	}
	if o.Arrival {
		r.watermark.IdleTimeout, r.watermark.Silence = int64(w.IdleTimeout), int64(w.AdvanceOnSilence)
		r.watermark.MaxWait, r.watermark.Interval = int64(w.MaxWait), int64(w.Interval)
		r.watermark.StartBy = o.StartBy
		r.maxFuture, r.early, r.coalesce = int64(w.MaxFuture), int64(p.Emit.Early), int64(p.Late.Coalesce)
	}
	if p.Window.Type == spec.Session {
		r.fireDelay = 1 // an event exactly at the watermark could still join a session that ends there
	}
	r.expireDelay = watermark.Later(r.fireDelay, int64(p.Late.Allowed))
	if p.Emit.Final {
		r.final, r.fireDelay, r.early = true, r.expireDelay, 0
	}
	return r
}

// New returns an engine that has read nothing. A pipeline without sources has one input.
func New(p *spec.Pipeline, plugin Plugin, o Options) (*Engine, error) {
	e := assemble(p, plugin, o)
	if err := e.open(watermark.New(e.watermark), noHorizon); err != nil {
		return nil, fmt.Errorf("start engine: %w", err)
	}
	e.store.SaveAllAgain()
	return e, nil
}

func assemble(p *spec.Pipeline, plugin Plugin, o Options) *Engine {
	e := &Engine{rules: rulesOf(p, o), plugin: plugin, loadZone: o.LoadZone, newest: watermark.None}
	e.disk, e.memoryLimit = o.Disk, o.StateMemory
	e.coverage, e.groups = newCoverage(&e.rules, o), newKeyGroups(p, o)
	e.out = outbox{emit: o.Emit, counts: &e.counts, coverage: &e.coverage, format: newFormatter(p.Name, o), firstRevision: o.FirstRevision}
	e.eval = evaluator{plugin: plugin, begin: o.Begin, out: &e.out, splitsMerges: e.version > FirstRules}
	e.eval.setLimits(p)
	return e
}

// open gives the engine its tracker and an empty store.
func (e *Engine) open(t *watermark.Tracker, h window.Horizon) error {
	if e.plugin == nil || e.out.emit == nil {
		return errors.New("it needs a plugin and an Emit function")
	}
	if e.version < FirstRules || e.version > NewestRules {
		return fmt.Errorf("this host does not know version %d of the rules for outputs, so upgrade it", e.version)
	}
	if err := e.openStore(h); err != nil {
		return err
	}
	e.tracker, e.applied, e.horizon = t, t.W, h
	e.least, e.greatest = e.store.Range()
	e.boundary = window.Never
	if e.sendWatermarks {
		e.planMessage()
	}
	return nil
}

// So few events add little to the state that the batch does not hold already.
const eventsPerMemoryCheck = 16

// Process handles a batch. When it returns, all that the batch gave has been emitted.
func (e *Engine) Process(b *Batch) error { return e.ProcessPart(b, 0, b.Len()) }

// ProcessPart is Process for the records of a batch from one index up to another.
func (e *Engine) ProcessPart(b *Batch, from, to int) error {
	if e.eval.err == nil && !b.ready {
		e.eval.err = b.Extract(e.plugin)
	}
	e.stepAfterRestore()
	for i, unchecked := from, 0; i < to && e.eval.err == nil; i++ {
		en := &b.entries[i]
		if i%window.PrefetchEvents == 0 && en.n > 0 {
			e.store.Prefetch(b.hashes[en.first:])
		}
		switch {
		case en.input < 0 || int(en.input) >= len(e.sources):
			e.eval.err = e.noSuchInput(int(en.input))
		case en.kind != upstreamWatermark:
			e.record(b, en)
		case e.watermark.Upstream[en.input]:
			e.inheritWatermark(b, en)
		default:
			e.eval.err = fmt.Errorf("input %d got a watermark message, but is not a pipeline", en.input)
		}
		unchecked += int(en.n)
		if unchecked >= eventsPerMemoryCheck || i == to-1 {
			e.store.Spill()
			unchecked = 0
		}
	}
	return e.eval.flush()
}

// Tick moves the arrival clock while no records arrive. The caller must have handed over every record stored up
// to now. A time that is behind the clock is ignored.
func (e *Engine) Tick(now int64) error {
	e.stepAfterRestore()
	if e.arrival {
		e.advanceClock(now)
	}
	return e.eval.flush()
}

// EndInput says that a source has reached its end, and holds nothing back any
// more. Ending the last source is the same as Finish.
func (e *Engine) EndInput(i int) error {
	if i < 0 || i >= len(e.sources) {
		return e.noSuchInput(i)
	}
	e.stepAfterRestore()
	e.markEndedByUntil()
	e.tracker.EndSource(i)
	e.step()
	return e.eval.flush()
}

// Finish ends the input: every open window fires and expires in one step.
func (e *Engine) Finish() error {
	e.stepAfterRestore()
	e.markEndedByUntil()
	e.tracker.EndAll()
	e.step()
	return e.eval.flush()
}

func (e *Engine) noSuchInput(i int) error {
	return fmt.Errorf("there is no input %d: the pipeline has %d", i, len(e.sources))
}

// Clock returns the arrival clock, which is math.MinInt64 before the first record or tick.
func (e *Engine) Clock() int64 { return e.tracker.Clock }

// Watermark returns the pipeline's watermark. It is math.MinInt64 while there is none, and math.MaxInt64 after
// the end.
func (e *Engine) Watermark() int64 { return e.tracker.W }

// GreatestTime returns the greatest event time that the engine has read, if it has
// read any. A snapshot taken under FirstRules keeps only a close lower bound.
func (e *Engine) GreatestTime() (int64, bool) { return e.newest, e.newest != watermark.None }

// Counts returns what the pipeline has done so far.
func (e *Engine) Counts() Counts { return e.counts }
