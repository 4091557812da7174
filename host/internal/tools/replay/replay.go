// Package replay runs a pipeline over a file of records, as the replay command does. It writes the results as lines
// of JSON, or publishes them to the pipeline's sink as a backfill.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/run/statedisk"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// Replay is one run of a pipeline over a file. Its functions are all called on
// the goroutine that calls Run.
type Replay struct {
	Pipeline *spec.File
	// Open returns the pipeline's plugin, once it is known whether records have an arrival time.
	Open func(arrival bool) (engine.Plugin, error)

	File
	// Sources, if set, has a file for each source by its index, in place of the one file.
	Sources    map[int]File
	Tables     table.Set
	TableBytes int64

	Results        Destination
	Late, Rejected Destination // if nil, these are only counted
	Warn           func(message string)
	Progress       func(engine.Counts) // after each batch; may be nil

	// StateFolders are where the state past limits.state_memory may go. Without any, all state stays in memory.
	StateFolders []string

	// Workers is the number of cores to use, and BatchRecords makes batches smaller than the driver's limit. Neither
	// changes a result, and zero means the default.
	Workers, BatchRecords int
}

// Run replays the input to its end, where it fires every open window. After an
// error, or if ctx ends, open windows give nothing, and the summary covers
// what was done.
func (r *Replay) Run(ctx context.Context) (*Summary, error) {
	out := &outputs{Replay: r}
	run := r.run
	if r.Sources != nil {
		run = r.runMerged
	}
	err := run(ctx, out)
	if ctx.Err() != nil {
		err = ctx.Err() // report the interrupt, and not the closed plugin that it caused
	}
	if flushed := out.flush(); err == nil {
		err = flushed
	}
	if err == nil {
		err = out.summary.checkRead(r.Name)
	}
	return &out.summary, err
}

func (r *Replay) run(ctx context.Context, out *outputs) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, err := r.openInput(ctx, 0, r.File)
	if err != nil {
		return err
	}
	defer in.stop()
	plugin, err := r.open(in.reader)
	if err != nil {
		return err
	}

	var eng *engine.Engine
	loop := in.newDriver(plugin, r.Workers, func(j *job) error { return r.process(eng, j, out) })
	defer func() {
		cancel()
		loop.Wait()
	}()

	// A file is one source. Any other would never get a record, and so would hold the watermark back.
	pipeline := r.Pipeline.Pipeline
	pipeline.Sources = pipeline.Sources[:min(len(pipeline.Sources), 1)]
	options := engine.Options{Arrival: in.reader.HasArrival(), Begin: loop.Begin(plugin)}
	eng, closeEngine, err := r.newEngine(ctx, &pipeline, plugin, options, out)
	if err != nil {
		return err
	}
	defer closeEngine()

	if err := cmp.Or(loop.Run(ctx), ctx.Err()); err != nil {
		return nameReadError(r.Name, err)
	}
	return eng.Finish()
}

// open returns the plugin for the records of a reader, with its tables.
func (r *Replay) open(reader *Reader) (engine.Plugin, error) {
	plugin, err := r.Open(reader.HasArrival())
	if err != nil {
		return nil, err
	}
	r.warnOfUnusedOptions(reader.HasArrival(), reader.records.Format())
	return table.Attach(plugin, r.Tables, table.UsesOf(plugin)), nil
}

// newEngine fills in the options that do not depend on the input. done puts the engine's counts into the summary, and frees its disk.
func (r *Replay) newEngine(
	ctx context.Context, p *spec.Pipeline, plugin engine.Plugin, o engine.Options, out *outputs,
) (eng *engine.Engine, done func(), err error) {
	o.Generation, o.LoadZone, o.Emit = 1, time.LoadLocation, out.emit
	if _, ok := r.Results.(*Backfill); ok {
		o.Generation = BackfillGeneration
	}
	disks := statedisk.NewStore(r.StateFolders, slog.New(slog.DiscardHandler))
	if len(r.StateFolders) > 0 {
		o.Disk, o.StateMemory = disks.NewDisk(ctx, giveUp), p.Limits.StateMemory
	}
	eng, err = engine.New(p, plugin, o)
	if err != nil {
		disks.Close()
		return nil, nil, fmt.Errorf("start pipeline: %w", err)
	}
	return eng, func() {
		out.summary.Counts = eng.Counts()
		disks.Close()
	}, nil
}

// giveUp ends a replay whose disk is full or failing. Unlike a host, it may have nobody who would see it wait.
func giveUp(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("write state to disk: %w; make room there, name another folder with --state-dir, or raise limits.state_memory", cause)
}

func (r *Replay) process(eng *engine.Engine, j *job, out *outputs) error {
	for _, warning := range j.Data {
		r.Warn(warning)
	}
	if err := eng.Process(j.Batch()); err != nil {
		return err
	}
	return r.afterBatch(eng, out)
}

func (r *Replay) afterBatch(eng *engine.Engine, out *outputs) error {
	if r.Progress != nil {
		r.Progress(eng.Counts())
	}
	if err := driver.CheckState(eng, &r.Pipeline.Pipeline, r.TableBytes); err != nil {
		return r.Pipeline.Errorf("/limits/state",
			"limits.state: after %d records, %w; raise it, or shorten the window, the lag or late.allowed", eng.Counts().Records, err)
	}
	return out.flush()
}

func (r *Replay) warnOfUnusedOptions(arrival bool, format records.Format) {
	w := &r.Pipeline.Watermark
	if by := w.PartitionBy.Kind; by != spec.ByNone && by != spec.ByPlugin && format != records.Capture {
		r.Warn("watermark.partition_by reads a subject or a header, which only the records of a capture have; " +
			"to partition by a field, use partition_by: plugin")
	}
	if arrival {
		return
	}
	var set []string
	for _, option := range []struct {
		name string
		on   bool
	}{
		{"idle_timeout", w.IdleTimeout > 0},
		{"advance_on_silence", w.AdvanceOnSilence > 0},
		{"max_wait", w.MaxWait > 0},
		{"interval", w.Interval > 0},
		{"max_future", w.MaxFuture > 0 && r.Pipeline.Has("/watermark/max_future")},
		{"the timer of late.coalesce", r.Pipeline.Late.Coalesce > 0},
		{"emit.early", r.Pipeline.Emit.Early > 0},
	} {
		if option.on {
			set = append(set, option.name)
		}
	}
	if len(set) > 0 {
		r.Warn("these records have no arrival time, which turns off " + strings.Join(set, ", ") +
			"; name a field that holds it with --arrival")
	}
}

func (s *Summary) checkRead(name string) error {
	switch {
	case s.Records == 0:
		return fmt.Errorf("%s has no records: it is empty, or holds only a header or blank lines", name)
	case s.Rejected == s.Records:
		return fmt.Errorf("nothing could be read from %s: every record was rejected, the first for this: %s", name, s.Rejections[0].Reason)
	}
	return nil
}
