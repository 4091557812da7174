package runner

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// execution is the part of a run that processes input. It starts at one
// checkpoint and uses the program that made that checkpoint.
//
//	source reader → driver: read, extract, process → committer → sink
//	                                          └→ checkpointer
//
// Every queue is bounded, so reading stops while the sink takes no writes.
//
// An execution begins by recovering: it follows the replay path that the last
// run left in the marker, and drops the outputs that the sink already has. Then
// it processes new input or, if a change is waiting, ends with a rebase.
type execution struct {
	def       *stored.Definition
	pluginLog *slog.Logger
	observer  *observer

	active    program
	desired   *spec.Pipeline // only its settings that cannot affect results are used
	records   *Records       // Add is for whichever goroutine reads
	tableUses []abi.Lookup
	ending    *ending // set if the execution is only to recover

	merge     *sourcereader.Merge
	reader    readerState
	buckets   bucketReader
	driver    *driver.Driver[step]
	committer *committer

	// The rest belongs to the goroutine that runs drive.
	running      context.Context // ends when the execution is aborted
	state        *workingState
	checkpointer *checkpointer
	steps        *stepTracer
	encoder      *output.Encoder
	sent         stored.CommitProgress // what earlier runs have sent
	recovering   bool
	recovered    []sinkwriter.Entry // results that earlier runs have sent, and that the sink's bucket may lack
	replayPath   *stored.ReplayPath // leads to the end of the current step, and goes into the marker with its outputs
	pack         openPack
	// enqueue hands an output to the committer, and waits while the committer's queue is full.
	enqueue func(sinkwriter.Entry, trace.SpanContext) error
}

// ending says how an execution ends that is only to recover.
type ending struct {
	readThrough *int64 // if set, it first reads the records that arrived up to this time
	// rebase receives the recovered state.
	rebase func(context.Context, *stored.Checkpoint, checkpoint.Base) error
}

// execute runs an execution from the loaded checkpoint, and reports whether it
// reached the end of the input. With an ending, it ends with a rebase as soon
// as it has recovered.
func (r *Runner) execute(ctx, stoppable context.Context, end *ending) (ended bool, err error) {
	from := r.loaded
	r.loaded = nil
	active, release, err := r.openProgram(stoppable, from)
	if err != nil {
		return false, err
	}
	defer release()
	memory, free := r.openStateMemory(ctx)
	defer free()
	e, err := r.newExecution(stoppable, from, active, memory)
	if errors.Is(err, stored.ErrDamaged) {
		return false, nil // the next action loads the fallback
	}
	if err != nil {
		return false, err
	}
	defer r.observer.publishFinal(e.state)
	e.ending = end
	if err := r.openTables(stoppable, e); err != nil {
		return false, err
	}
	defer e.state.tables.Close()

	claimed, err := r.claimSink(stoppable, active.spec)
	if err != nil {
		return false, err
	}
	switch digest, sent := e.state.digest, claimed.sent; {
	case digest.Outputs > sent.Outputs:
		return false, r.stepBack(stoppable, active.spec.Sink.Stream, sent)
	case digest.Outputs == sent.Outputs && digest.Hash != sent.Hash:
		return false, fatal.LostOutput("the checkpoint and the marker in stream %s count different outputs: "+
			"one of them was restored from a backup", active.spec.Sink.Stream)
	}
	r.attachSink(e, claimed)

	if err := r.runExecution(ctx, e); err != nil {
		r.reached = e.furthestPosition()
		crashed := ctx.Err() != nil && r.stopping.Err() == nil
		if !crashed {
			e.committer.markClean(ctx, err)
		}
		return false, err
	}
	return end == nil, nil
}

// newExecution restores the engine from a checkpoint.
func (r *Runner) newExecution(ctx context.Context, from *stored.Checkpoint, active program, memory *StateMemory) (*execution, error) {
	e := &execution{
		def: r.def, pluginLog: r.host.PluginLogs.Tee(r.def.Name, r.log), observer: r.observer,
		records: NewRecords(active.spec), active: active, desired: r.desired.spec, steps: newStepTracer(r.observer.tracer, active.spec),
	}
	e.driver = e.newDriver()
	plugin := r.observer.observePlugin(active.plugin, &e.steps.ctx)
	begin := e.driver.Begin(plugin)
	if _, ok := active.plugin.(*standbyPlugin); ok {
		begin = callsInOrder(plugin)
	}
	var err error
	e.state, err = r.restore(ctx, from, active.spec, plugin, begin, e.emit, memory)
	return e, err
}

// attachSink gives e the parts that depend on the sink and on what the sink already holds.
func (r *Runner) attachSink(e *execution, claimed claimedSink) {
	e.sent = claimed.sent
	e.replayPath = &e.sent.ReplayPath
	e.recovering = e.state.position.Before(e.sent.Position)
	e.encoder = NewEncoder(r.def, e.active.spec, claimed.info.MaxSize)
	e.committer = &committer{
		writer: claimed.writer, bucket: claimed.bucket, outbox: newOutbox(e.sent), handle: r.handle, observer: r.observer, log: r.log,
		linger: e.desired.Linger, verifyInterval: r.host.CheckpointInterval, stopping: r.stopping.Done(),
	}
	e.checkpointer = &checkpointer{
		state: e.state, outbox: e.committer.outbox, handle: r.handle, observer: r.observer, log: r.log,
		interval: r.host.CheckpointInterval, sinkMaxAge: claimed.info.MaxAge, requests: r.checkpointNow,
		journal: slices.Clip(e.sent.Journal), journalLimit: journalLimit(claimed.info.MaxSize, len(e.active.spec.Sources), len(e.active.spec.Buckets())),
		lastStarted: time.Now(),
	}
	if r.host.starts.hasWaiters() {
		e.checkpointer.stagger()
	}
}

// NewEncoder returns the encoder for the outputs of a pipeline or a shard under the spec p.
func NewEncoder(d *stored.Definition, p *spec.Pipeline, maxSize int) *output.Encoder {
	encoder := output.NewEncoder(p, d.Generation, maxSize)
	if d.Shard != nil {
		encoder.AsShard(*d.Shard, d.Shards)
	}
	if d.Reshardings > 0 {
		encoder.AfterResharding(d.Reshardings)
	}
	return encoder
}

// runExecution starts the goroutines of e and drives its engine until the input
// stops. It then commits and stores what is left.
func (r *Runner) runExecution(ctx context.Context, e *execution) error {
	defer context.AfterFunc(ctx, e.active.plugin.Close)() // closing the plugin ends a call that is running
	ctx, abort := context.WithCancelCause(ctx)
	reading, stopReading := context.WithCancelCause(ctx)
	defer context.AfterFunc(r.stopping, func() { stopReading(errStopped) })()
	e.merge = r.openSources(reading, e)

	var tasks sync.WaitGroup
	defer func() {
		abort(nil)
		stopReading(nil)
		tasks.Wait()
		e.state.chain.Release()
		e.driver.Wait()
		e.merge.Close()
		r.observer.queueDropped()
	}()
	startTask := func(task func() error) {
		tasks.Go(func() {
			if err := fatal.Guard(task); err != nil {
				abort(err)
			}
		})
	}
	e.checkpointer.startTask = startTask
	e.enqueue = func(entry sinkwriter.Entry, span trace.SpanContext) error {
		return e.committer.outbox.push(ctx, entry, span)
	}
	startTask(func() error { return e.committer.run(ctx) })

	r.observer.started(e.state, e.sent.Position)
	r.releaseStart()
	err := e.drive(ctx, reading)
	if stopped, ok := errors.AsType[*driver.ReadError](err); ok {
		err = stopped.Err
	} else if err != nil && !errors.Is(err, errStateLimit) {
		return firstCause(ctx, err)
	}
	stopReading(nil)
	if e.recovering {
		return firstCause(ctx, err)
	}
	return firstCause(ctx, e.finish(ctx, err))
}

// openSources starts to read e's sources from its checkpoint, along the replay path if it has to recover.
func (r *Runner) openSources(ctx context.Context, e *execution) *sourcereader.Merge {
	from := e.state.base
	var path []stored.InputPosition
	if e.recovering {
		path = append(slices.Clone(stored.JournalSince(e.sent.Journal, from.Position)), e.sent.Position)
	}
	options := sourcereader.Options{
		Broker: r.host.Broker, SharedStreams: &r.host.SharedStreams, Retrier: &r.retrier, Log: r.log,
		SkippedLost: r.skippedLost, PartialBefore: math.MinInt64, ProbeInterval: r.host.CheckpointInterval / 2,
	}
	if from.From != nil {
		options.PartialBefore = *from.From
	}
	if e.recoversOnly() {
		options.Through = e.ending.readThrough
	}
	r.skippedLost = false
	return sourcereader.Open(ctx, Sources(r.def, e.active.spec, from.Bindings), from.Position, path, options)
}

// firstCause returns the failure that ended ctx in place of err, which may only be a consequence of it.
func firstCause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// recoversOnly reports whether the execution ends once it has recovered.
func (e *execution) recoversOnly() bool { return e.ending != nil }

// furthestPosition returns how far this execution or any earlier run has read.
func (e *execution) furthestPosition() stored.InputPosition {
	if e.state.position.Before(e.sent.Position) {
		return e.sent.Position
	}
	return e.state.position
}

// finish stores the state after the input has stopped. The reason is nil if the input came to its end.
func (e *execution) finish(ctx context.Context, reason error) error {
	e.checkpointer.ending = true
	if err := e.checkpointer.await(ctx); err != nil {
		return err
	}
	if reason == nil && e.recoversOnly() {
		c, err := e.checkpointer.snapshot(ctx)
		if err != nil {
			return err
		}
		sink, err := e.committer.outbox.await(ctx, c.Outputs)
		if err != nil {
			return err
		}
		return e.ending.rebase(ctx, c, checkpoint.Base{Sink: sink})
	}
	if err := e.checkpointer.saveAndWait(ctx); err != nil {
		return err
	}
	if errors.Is(reason, errStopped) {
		return reason
	}
	// The pipeline may not run again for a long time. Bring the fallback
	// checkpoint up to date too, so that it needs no input that is lost or will expire.
	if err := e.checkpointer.saveAndWait(ctx); err != nil {
		return err
	}
	if reason == nil {
		e.observer.completed(e.state)
	}
	return reason
}
