// Package reread runs a pipeline over its stored input once more, beside its live run, and gives each window's last result. It
// serves for recomputing old windows, and for comparing two versions of a pipeline.
package reread

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Program is a version of a pipeline.
type Program struct {
	Definition *stored.Definition
	Plugin     runner.Plugin
	Files      table.Set // the tables whose rows are not stored
}

// pass is one reading of the input of a pipeline, or of one of its shards.
type pass struct {
	Program
	host     *runner.Host
	spec     *spec.Pipeline
	retrier  *retry.Retrier
	from     time.Time // the arrival time to read from; zero for the oldest record
	through  int64     // and up to which to read
	until    int64     // it ends as soon as the windows that end by this time have expired
	revision uint64    // of the results
	emit     func(*engine.Output) error
	progress func(engine.Counts)

	// bind sets these.
	sources []sourcereader.Source
	start   stored.Checkpoint
	removed int64 // records that arrived before this time may be gone; math.MinInt64 if none are
}

// passes returns a copy of p for each shard of a program. Shards that a source splits have watermarks of their own.
func (p pass) passes(program Program) (all []*pass, err error) {
	whole, err := program.Definition.Pipeline()
	if err != nil {
		return nil, err
	}
	final := *whole
	final.Emit.Final, final.Emit.Early, final.Late.Coalesce = true, 0, 0
	for _, key := range program.Definition.Keys() {
		shard := p
		shard.Program, shard.spec = program, &final
		shard.Definition = program.Definition.For(key)
		all = append(all, &shard)
	}
	return all, nil
}

// bind finds where to start in each source.
func (p *pass) bind(ctx context.Context) error {
	p.sources, p.removed = runner.Sources(p.Definition, p.spec, nil), math.MinInt64
	p.start = stored.Checkpoint{Rules: engine.NewestRules, Position: stored.InputPosition{Clock: math.MinInt64}}
	partialBefore, _ := p.Definition.Bounds(p.spec)
	for i := range p.sources {
		wanted := later(p.from, cmp.Or(p.Definition.From, p.spec.Sources[i].Start))
		start := sourcereader.Start{Time: wanted}
		cursor, err := p.sources[i].Bind(ctx, p.host.Broker, &start)
		if err != nil {
			return fmt.Errorf("read stream %s: %w", p.sources[i].Stream, err)
		}
		if start.Time.After(wanted) {
			p.removed = max(p.removed, start.Time.UnixNano())
		}
		p.start.Position.Cursors, partialBefore = append(p.start.Position.Cursors, cursor), later(partialBefore, start.Time)
	}
	if !partialBefore.IsZero() {
		p.start.From = new(partialBefore.UnixNano())
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// openTables returns the tables as they were at the end of the input. The history of a bucket does not reach back to its start.
func (p *pass) openTables(ctx context.Context) (set table.Set, release func(), err error) {
	rest := *p.spec
	rest.Tables = slices.DeleteFunc(slices.Clone(rest.Tables), func(t spec.Table) bool { return p.Files[t.Name] != nil })
	open, err := p.host.Tables.Open(ctx, p.retrier, p.Definition, &rest)
	if err != nil {
		return nil, nil, err
	}
	views, err := open.CatchUp(ctx)
	if err != nil {
		open.Close()
		return nil, nil, err
	}
	set = table.Set{}
	maps.Copy(set, open.Tables(views, p.through))
	maps.Copy(set, p.Files)
	return set, open.Close, nil
}

var errFarEnough = errors.New("the windows that are wanted have expired")

type job = driver.Job[stored.InputPosition]

// run reads the input, and returns the engine's counts.
func (p *pass) run(ctx context.Context) (engine.Counts, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tables, release, err := p.openTables(ctx)
	if err != nil {
		return engine.Counts{}, err
	}
	defer release()
	extracting := table.Attach(p.Plugin, tables, table.UsesOf(p.Plugin))
	var recomputed recomputedInput
	err = p.retrier.Do(ctx, "read recomputed input", func() (err error) {
		recomputed, err = p.takeRecomputedInput(ctx)
		return err
	})
	if err != nil {
		return engine.Counts{}, err
	}
	memory := p.host.OpenStateMemory(ctx, p.spec.Limits.StateMemory, func(cause error) error { return cause })
	defer memory.Close()

	var e *engine.Engine
	records, position := runner.NewRecords(p.spec), p.start.Position
	merge := p.openSources(ctx)
	defer merge.Close()
	ended := false
	d := driver.New(driver.Config[stored.InputPosition]{
		ReadBlocks: true,
		Read: func(j *job) error {
			if ended {
				return io.EOF
			}
			step, err := merge.Next(ctx, func(input int, m *jetstream.Message) bool {
				records.Add(j.Batch(), input, m, false)
				return !driver.Full(j.Batch())
			})
			j.Data, ended = step.Position, step.Position.Ended()
			return err
		},
		Extract: func(j *job) error { return j.Batch().Extract(extracting) },
		Process: func(j *job) error {
			err := runner.Advance(e, j.Batch(), position, j.Data)
			position = j.Data
			return cmp.Or(err, memory.Keep(e), p.afterStep(e))
		},
	})
	defer d.Wait()
	defer cancel()

	options := runner.EngineOptions(p.Definition, &p.start, p.spec)
	options.Emit, options.Begin, options.FirstRevision, options.SendWatermarks = p.emit, d.Begin(p.Plugin), p.revision, false
	memory.Configure(&options)
	e, err = engine.New(p.spec, p.Plugin, options)
	if err != nil {
		return engine.Counts{}, err
	}
	err = recomputed.process(e, records, extracting)
	if err == nil {
		err = d.Run(ctx)
	}
	if err == nil && !position.Ended() {
		err = cmp.Or(e.Tick(p.through), e.Finish())
	}
	if errors.Is(err, errFarEnough) {
		err = nil
	}
	return e.Counts(), err
}

func (p *pass) openSources(ctx context.Context) *sourcereader.Merge {
	options := sourcereader.Options{
		Broker: p.host.Broker, SharedStreams: &sourcereader.SharedStreams{}, Retrier: p.retrier, Log: slog.New(slog.DiscardHandler),
		PartialBefore: math.MinInt64, ProbeInterval: p.host.CheckpointInterval / 2, Through: &p.through,
	}
	if p.start.From != nil {
		options.PartialBefore = *p.start.From
	}
	return sourcereader.Open(ctx, p.sources, p.start.Position, nil, options)
}

func (p *pass) afterStep(e *engine.Engine) error {
	p.progress(e.Counts())
	if e.Expired() >= p.until {
		return errFarEnough
	}
	if err := driver.CheckState(e, p.spec, 0); err != nil {
		return fmt.Errorf("the state has grown past limits.state: %w", err)
	}
	return nil
}
