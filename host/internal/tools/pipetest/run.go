package pipetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/bits"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// Runner runs the tests of a suite.
type Runner struct {
	Warnings []*spec.Error // the plugin's, about its config
	Tables   table.Set     // for the caller to set

	suite   *Suite
	runtime *sandbox.Runtime
	fetch   loader.Fetcher
	log     *slog.Logger
}

// ListedFields returns the function that [Load] needs. It gives no fields for a plugin that cannot be opened, which
// [NewRunner] then reports.
func ListedFields(ctx context.Context, rt *sandbox.Runtime, fetch loader.Fetcher) func(*spec.File) []abi.Field {
	return func(f *spec.File) []abi.Field {
		plugin, err := loader.Open(ctx, rt, f, loader.Options{Arrival: true, Fetch: fetch})
		if err != nil {
			return nil
		}
		defer plugin.Close()
		return plugin.Fields()
	}
}

// NewRunner loads the suite's plugin and checks its config. log takes what the guest prints.
func NewRunner(ctx context.Context, rt *sandbox.Runtime, s *Suite, fetch loader.Fetcher, log *slog.Logger) (*Runner, error) {
	plugin, err := loader.Open(ctx, rt, s.Pipeline, loader.Options{Arrival: true, Fetch: fetch})
	if err != nil {
		return nil, err
	}
	plugin.Close()
	return &Runner{Warnings: loader.Warnings(s.Pipeline, plugin), suite: s, runtime: rt, fetch: fetch, log: log}, nil
}

// mode is a way to run a script. A pure plugin gives the same outputs in every mode.
type mode struct {
	name  string
	batch int // the most records in a batch; 0 for the driver's limit
	// restartOften replaces the plugin's instance between calls, and restores the engine from a snapshot between
	// batches. That also spreads a window's events over several calls of add.
	restartOften bool
}

// The outputs of the first mode are compared with the test's expectations, and those of the others with the first's.
var modes = []mode{
	{name: "in whole batches"},
	{name: "one record at a time", batch: 1},
	{name: "in batches of 2, with new instances and restarts in between", batch: 2, restartOften: true},
}

// Run returns why a test fails, or nothing if it passes.
func (r *Runner) Run(ctx context.Context, t *Test) []Failure {
	s := r.suite.compile(t)
	if err := t.steps[0].Err(); err != nil {
		return []Failure{{Line: t.Line, Summary: err.Error()}} // a file has changed since Load
	}
	var first *run
	for _, m := range modes {
		this := &run{Runner: r, ctx: ctx, mode: m, script: s, isFirst: first == nil}
		failures := this.play()
		if first == nil {
			first = this
		} else if len(failures) == 0 {
			failures = first.compareWith(this)
		}
		if len(failures) > 0 {
			return failures
		}
	}
	return nil
}

// run is one execution of a script in one mode. It stands between the engine and the real plugin, so that it can
// replace the plugin's instance.
type run struct {
	*Runner
	ctx     context.Context
	mode    mode
	script  *script
	isFirst bool

	plugin          *sandbox.Plugin
	calls, batches  int
	engine          *engine.Engine
	next            int // the index of the first action that has not been read
	verifiedOutputs int // how many outputs the expect steps have covered
	failures        []Failure

	text     strings.Builder
	lines    *replay.Lines
	outputs  []output
	bytes    int
	checks   []expectPoint
	warnings []string
}

// expectPoint holds a run's number of outputs and its watermark at an expect step.
type expectPoint struct {
	line, outputs int
	watermark     int64
}

// shouldRestart reports whether to restart at the nth call or batch. It does so for the first eight and then at
// powers of two, because each restart costs milliseconds.
func (r *run) shouldRestart(n int) bool {
	return r.mode.restartOften && (n <= 8 || bits.OnesCount(uint(n)) == 1)
}

func (r *run) Call(op abi.Op, request, reply []byte) (_ []byte, err error) {
	r.calls++
	if r.plugin == nil || r.shouldRestart(r.calls) {
		r.closePlugin()
		o := loader.Options{Arrival: true, Fetch: r.fetch}
		if r.isFirst {
			o.Log = r.log
		}
		r.plugin, err = loader.Open(r.ctx, r.runtime, r.suite.Pipeline, o)
		if err != nil {
			return nil, err
		}
	}
	return r.plugin.Call(op, request, reply)
}

func (r *run) closePlugin() {
	if r.plugin != nil {
		r.plugin.Close()
	}
}

func (r *run) options() engine.Options {
	return engine.Options{Generation: 1, Arrival: true, LoadZone: time.LoadLocation, Emit: r.emit}
}

func (r *run) emit(o *engine.Output) error {
	c := rejected
	switch o.Kind {
	case engine.Result:
		c = results
	case engine.LateRecord:
		c = late
	case engine.Warning:
		r.warnings = append(r.warnings, o.Reason)
		return nil
	}
	r.text.Reset()
	if err := r.lines.Write(o); err != nil {
		return err
	}
	if err := r.lines.Flush(); err != nil {
		return err
	}
	r.bytes += recordOverhead + r.text.Len()
	if r.bytes > limit.TestBytes {
		return fmt.Errorf("the test's outputs take more than %s, the limit; send fewer records, or use wasmark replay",
			humanize.Bytes(limit.TestBytes))
	}
	r.outputs = append(r.outputs, output{c, strings.TrimSpace(r.text.String())})
	return nil
}

// errFailed stops a run at an expect step that has failed.
var errFailed = errors.New("the test has failed")

// job is a batch, with the last action that was read for it.
type job = driver.Job[*action]

// play stops at the first step that fails, since the later ones would fail for the same reason.
func (r *run) play() []Failure {
	defer r.closePlugin()
	r.lines = replay.NewLines(&r.text)
	var err error
	r.engine, err = engine.New(&r.suite.Pipeline.Pipeline, r, r.options())
	if err != nil {
		return []Failure{{Line: r.script.actions[0].line, Summary: err.Error()}}
	}
	// With one worker the plugin's calls come in a fixed order, so an impure plugin fails in the same way each time.
	withTables := table.Attach(r, r.Tables, nil)
	loop := driver.New(driver.Config[*action]{
		Read: r.read, Extract: func(j *job) error { return j.Batch().Extract(withTables) }, Process: r.process, Workers: 1,
	})
	defer loop.Wait()
	if err := loop.Run(r.ctx); err != nil && !errors.Is(err, errFailed) {
		return []Failure{{Line: r.script.actions[max(r.next-1, 0)].line, Summary: fmt.Sprintf("run %s: %v", r.mode.name, err)}}
	}
	return r.failures
}

// read takes actions until the batch is full, or until one of them does not send anything.
func (r *run) read(j *job) error {
	if r.next == len(r.script.actions) {
		return io.EOF
	}
	for batch := j.Batch(); r.next < len(r.script.actions); {
		a := &r.script.actions[r.next]
		r.next++
		j.Data = a
		switch a.kind {
		case sendRecord:
			replay.AddTo(batch, &a.record)
		case sendWatermark:
			batch.AddWatermark(engine.WatermarkMessage{Input: a.record.Input, Arrival: a.record.Arrival, Watermark: a.time})
		default:
			return nil
		}
		if driver.Full(batch) || batch.Len() == r.mode.batch {
			break
		}
	}
	return nil
}

func (r *run) process(j *job) error {
	if err := r.processBatch(j.Batch()); err != nil {
		return err
	}
	switch a := j.Data; a.kind {
	case tick:
		return r.engine.Tick(a.time)
	case endSource:
		return r.engine.EndInput(a.record.Input)
	case endAll:
		return r.engine.Finish()
	case check:
		return r.check(a)
	default:
		return nil
	}
}

// check records the run's progress at an expect step. In the first mode it also verifies the step.
func (r *run) check(a *action) error {
	r.checks = append(r.checks, expectPoint{a.line, len(r.outputs), r.engine.Watermark()})
	if !r.isFirst {
		return nil
	}
	r.failures = a.want.verify(a.line, r.outputs[r.verifiedOutputs:], r.engine.Watermark())
	r.verifiedOutputs = len(r.outputs)
	if len(r.failures) == 0 {
		return nil
	}
	last := &r.failures[len(r.failures)-1]
	last.Details = append(last.Details, r.hints()...)
	return errFailed
}

func (r *run) processBatch(batch *engine.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	if err := r.engine.Process(batch); err != nil {
		return err
	}
	r.batches++
	if !r.shouldRestart(r.batches) {
		return nil
	}
	snapshot, err := r.engine.Snapshot(nil)
	if err == nil {
		r.engine, err = engine.Restore(&r.suite.Pipeline.Pipeline, r, r.options(), snapshot)
	}
	return err
}

// hints describe the watermark and the clock, which explain most failed tests.
func (r *run) hints() []string {
	x := r.engine.Explain(0)
	where := "the watermark is " + watermarkText(r.engine.Watermark())
	if p := x.HeldBy; p != nil && x.PartitionCount > 1 {
		where += ", held by " + strings.TrimSpace(fmt.Sprintf("%s %s", p.Source, p.Name))
	}
	if len(x.Keys) > 0 {
		where = fmt.Sprintf("each key has its own watermark, and %q is furthest behind, at %s", x.Keys[0].Key, humanize.Time(x.Keys[0].Watermark))
	}
	if x.Next != nil {
		where += "; the next window fires at " + humanize.UnixNano(x.Next.Needs.UnixNano())
	}
	hints := []string{where}
	p := r.suite.Pipeline
	w := &p.Watermark
	if r.engine.Clock() == watermark.None && w.IdleTimeout|w.AdvanceOnSilence|w.MaxWait|w.Interval|p.Emit.Early|p.Late.Coalesce != 0 {
		hints = append(hints, "no step has set the clock, so the pipeline's timers rest; give the first record an arrival")
	}
	for _, warning := range append(r.warnings, r.script.notes...) {
		hints = append(hints, "warning: "+warning)
	}
	return hints
}

// compareWith returns a failure for the first place at which another run of the script gave something else.
func (r *run) compareWith(other *run) []Failure {
	from := 0
	for i, mine := range r.checks {
		theirs := other.checks[i]
		one, two := "watermark "+watermarkText(mine.watermark), "watermark "+watermarkText(theirs.watermark)
		for at := from; at < max(mine.outputs, theirs.outputs); at++ {
			if a, b := r.outputAt(at, mine), other.outputAt(at, theirs); a != b {
				one, two = a.String(), b.String()
				if one == two {
					two += " (they differ further on)"
				}
				break
			}
		}
		from = mine.outputs
		if one != two {
			return []Failure{{mine.line, "the plugin is not pure: the same records gave different outputs", []string{
				r.mode.name + ":", "- " + one, other.mode.name + ":", "+ " + two,
				"each answer must follow from the call's arguments alone: keep nothing in globals, and rely on no clock, " +
					"random number or order of a map",
			}}}
		}
	}
	return nil
}

func (r *run) outputAt(i int, until expectPoint) output {
	if i >= until.outputs {
		return output{line: "nothing more"}
	}
	return r.outputs[i]
}
