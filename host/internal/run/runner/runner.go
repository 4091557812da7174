// Package runner runs one pipeline, or one shard of it, against a broker.
//
// A [Runner] performs one run. It acquires the pipeline's stored state and then
// follows the table in lifecycle.go, which decides whether to start afresh, make
// a change, stay stopped or process input. Input is processed by an execution,
// which starts at a checkpoint and has three helpers: the committer sends
// outputs to the sink, the checkpointer stores the state, and the observer
// keeps the status and the metrics.
package runner

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/hostmemory"
	"github.com/wasmark/wasmark/host/internal/run/pluginlog"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/run/tables"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// Plugin is an open plugin.
type Plugin interface {
	engine.Plugin
	// Fingerprint identifies the format of the plugin's accumulators.
	Fingerprint() string
	// NewTraps returns how often the plugin has crashed since NewTraps was last called.
	NewTraps() uint64
	// Close frees the plugin and ends any call that is running.
	Close()
}

// Instruments receive the traces and metrics of runs. Each may be nil.
type Instruments struct {
	Tracer                     trace.Tracer
	CommitTime, CheckpointTime metric.Float64Histogram
	// RunEnded receives the final metrics of each run, which a periodic collection could miss.
	RunEnded func(Metrics)
	// NoPropagation keeps trace context from being read from records and written to results.
	NoPropagation bool
}

// Host is what the pipelines of one host share.
type Host struct {
	Instruments
	ID            string
	Broker        jetstream.Broker
	States        checkpoint.Store
	Sinks         *sinkwriter.Sinks
	SharedStreams sourcereader.SharedStreams
	Tables        *tables.Store
	// Parse reads a stored spec.
	Parse func(name, text string) (*spec.Pipeline, error)
	// Open opens the stored plugin that has a digest, for use by p. The plugin
	// lives until it is closed. Open is retried unless its error is a [fatal.Error].
	Open               func(ctx context.Context, digest string, p *spec.Pipeline) (Plugin, error)
	CheckpointInterval time.Duration
	Log                *slog.Logger

	// NewDisk, unless it is nil, lets state spill. Memory then divides the memory for state among the runs.
	NewDisk NewDisk
	Memory  *hostmemory.Budget

	KeyQueries *semaphore.Weighted // bounds the keys that are evaluated at once
	PluginLogs *pluginlog.Logs     // may be nil

	starts startLimiter
}

// program is a spec together with the plugin that runs it.
//
// A run deals with two programs. The desired one is named by the definition.
// The active one is named by the checkpoint, and is the one that the engine
// runs. They differ from when a change is applied until it has been made.
type program struct {
	spec   *spec.Pipeline
	plugin Plugin
}

// Runner is one run of a pipeline, or of one of its shards, under one definition.
type Runner struct {
	host     *Host
	def      *stored.Definition
	log      *slog.Logger
	retrier  retry.Retrier
	observer *observer
	epoch    atomic.Uint64

	stopping      context.Context // ends when Stop is called
	stop          context.CancelFunc
	checkpointNow chan struct{}

	// The rest belongs to the goroutine that calls Run.
	desired        program // each part is nil until it is first needed
	handle         *checkpoint.StateHandle
	releaseStart   func()               // gives back this run's slot in the host's startLimiter
	loaded         *stored.Checkpoint   // the newest checkpoint, until an execution takes it
	reached        stored.InputPosition // how far the last failed execution, or an earlier run, had read
	swapFailed     bool                 // the desired program cannot take over the state, so the old one stays active
	skippedLost    bool                 // the input position has just been moved past lost records
	aligned        bool                 // the shard has come to where all shards make the change, or need not
	forced         bool                 // the user has resumed the pipeline with --force
	sinkWentBack   bool                 // the sink has lost results, so a recovery is needed even after a clean stop
	lostDisk       lostDisk
	startAllowance time.Duration // see runLive
}

// New returns a Runner that has not started.
func New(host *Host, def *stored.Definition) *Runner {
	r := &Runner{host: host, def: def, log: host.Log.With("pipeline", def.Name), checkpointNow: make(chan struct{}, 1)}
	if def.Shard != nil {
		r.log = r.log.With("shard", *def.Shard)
	}
	r.stopping, r.stop = context.WithCancel(context.Background())
	r.observer = newObserver(host, def, r.log, &r.retrier)
	r.retrier.OnChange = r.observer.logWait
	return r
}

// Log returns a logger that names the pipeline and the shard.
func (r *Runner) Log() *slog.Logger { return r.log }

// Status returns what is known without asking the engine.
func (r *Runner) Status() Status { return r.observer.currentStatus() }

// Explain returns the Status with a fresh explanation of event time.
func (r *Runner) Explain(ctx context.Context) Status {
	r.observer.refreshExplanation(ctx)
	return r.observer.currentStatus()
}

// Metrics returns the run's metrics.
func (r *Runner) Metrics() Metrics { return r.observer.metrics() }

// Epoch returns this run's number, or 0 until it has acquired the pipeline.
func (r *Runner) Epoch() uint64 { return r.epoch.Load() }

// Stop makes Run finish what it has read, take a checkpoint and return.
func (r *Runner) Stop() { r.stop() }

// CheckpointNow makes a running pipeline take a checkpoint even if nothing has
// changed. Call it when the broker may have lost the last one.
func (r *Runner) CheckpointNow() { wakeup.Send(r.checkpointNow) }

// Run acquires the pipeline, taking it over from the host named by from if that
// host still holds it, and runs it. It returns nil after Stop or at the end of
// the input, [fatal.ErrFenced] when another run has taken over, and a
// [fatal.Error] when the pipeline cannot go on. When ctx ends, it returns
// without saving anything, as if the host had crashed.
func (r *Runner) Run(ctx context.Context, from string) error {
	if r.host.RunEnded != nil {
		defer func() { r.host.RunEnded(r.Metrics()) }()
	}
	defer r.Discard()
	err := fatal.Guard(func() error { return r.run(ctx, from) })
	switch {
	case err == nil, errors.Is(err, errStopped):
		return nil
	case errors.Is(err, sinkwriter.ErrSinkWentBack):
		r.log.Warn("the sink has lost results that it had acknowledged; recovering")
		return err
	case ctx.Err() != nil, errors.Is(err, fatal.ErrFenced):
		return err
	}
	return r.fail(ctx, err)
}

// Release lets another host acquire the pipeline. Call it after Run has returned.
func (r *Runner) Release(ctx context.Context) error {
	if r.handle == nil {
		return nil
	}
	return r.handle.Release(ctx)
}

var errStopped = errors.New("the pipeline was asked to stop")

func (r *Runner) run(ctx context.Context, from string) (err error) {
	r.releaseStart, err = r.host.starts.acquire(ctx, r.stopping)
	if err != nil {
		return err
	}
	defer r.releaseStart()
	handle, err := r.host.States.Acquire(ctx, r.def.Key(), r.host.ID, from, &r.retrier)
	if err != nil {
		return err
	}
	r.handle = handle
	r.epoch.Store(handle.State().Epoch)

	// Outside an execution there is no work to finish, so Stop may interrupt any wait.
	stoppable, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.stopping, func() { cancel(errStopped) })()

	for {
		done, err := r.act(ctx, stoppable, nextAction(r.situation()))
		if r.lostDisk.cause != nil {
			done, err = false, r.pauseAfterLostDisk(stoppable)
		}
		if done || err != nil {
			return err
		}
	}
}

// fail reports that the pipeline has stopped because of err. If going on would
// risk losing or repeating data, it also stores the error, so that later runs
// stay stopped until the user resumes the pipeline.
func (r *Runner) fail(ctx context.Context, err error) error {
	failure := fatal.As(err)
	if failure == nil {
		failure = &fatal.Error{
			Cause:  err.Error(),
			Remedy: "mend the cause and apply the pipeline again, which keeps the open windows, or run `wasmark resume NAME`",
		}
	}
	if failure.Risk != "" && r.handle.State().Stop == nil {
		stop := &stored.Stop{
			Epoch: r.Epoch(), Revision: r.def.Revision, Reached: r.reached,
			Cause: failure.Cause, Remedy: failure.Remedy, Risk: failure.Risk,
		}
		if err := r.handle.SetStop(ctx, stop); err != nil {
			return err
		}
	}
	r.observer.stopped(failure)
	return failure
}
