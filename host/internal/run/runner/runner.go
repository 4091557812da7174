// Package runner runs one pipeline against a broker: it recovers, reads,
// commits and checkpoints, until it is stopped, replaced or halted.
package runner

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// Plugin is an open plugin.
type Plugin interface {
	engine.Plugin
	Fingerprint() string
	NewTraps() uint64
	Close()
}

// Instruments are where runs report to. Each may be nil.
type Instruments struct {
	Tracer                     trace.Tracer
	CommitTime, CheckpointTime metric.Float64Histogram
	// RunEnded gets the last figures of each run, which no collection may have seen.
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
	// Parse reads a stored spec.
	Parse func(name, text string) (*spec.Pipeline, error)
	// Open opens the stored plugin with a digest for p, to live until it is
	// closed. It is tried again unless it fails with a Halt.
	Open               func(ctx context.Context, digest string, p *spec.Pipeline) (Plugin, error)
	CheckpointInterval time.Duration
	Log                *slog.Logger

	starts startLimiter
}

// Runner is one run of a pipeline, or of one of its shards, under one definition.
type Runner struct {
	host    *Host
	def     *stored.Definition
	log     *slog.Logger
	retrier retry.Retrier

	stopping context.Context
	stop     context.CancelFunc

	saveNow chan struct{}

	// Set by Run.
	pipeline       *spec.Pipeline
	handle         *checkpoint.StateHandle
	plugin         Plugin               // the definition's, once it is open
	loaded         *stored.Checkpoint   // the newest, until a execution takes it
	reached        stored.InputPosition // by the last execution that failed, or by the runs before it
	swapFailed     bool
	skippedLost    bool          // the cursors have just been moved past a loss
	forced         bool          // this run answers a halt with force
	sinkWentBack   bool          // so the marker has to be claimed, whatever the state says
	startAllowance time.Duration // see runLive
	releaseStart   func()

	queued  atomic.Int64 // results that the sink has yet to store
	epoch   atomic.Uint64
	mu      sync.Mutex
	status  Status
	current *execution
	work    figures
}

// New returns a Runner that has not started.
func New(host *Host, def *stored.Definition) *Runner {
	r := &Runner{host: host, def: def, log: host.Log.With("pipeline", def.Name), saveNow: make(chan struct{}, 1)}
	if def.Shard != nil {
		r.log = r.log.With("shard", *def.Shard)
	}
	r.stopping, r.stop = context.WithCancel(context.Background())
	r.status = Status{Name: def.Name, Shard: def.Shard, Host: host.ID, Generation: def.Generation}
	r.work.watermark = math.MinInt64
	r.setPhase(Starting, nil)
	r.retrier.OnChange = func(step string, cause error) {
		if cause != nil {
			r.log.Warn("pipeline waiting", "step", step, "cause", r.named(cause.Error()))
		} else {
			r.log.Info("pipeline resumed", "step", step)
		}
	}
	return r
}

// Log returns a logger that names the pipeline and the shard.
func (r *Runner) Log() *slog.Logger { return r.log }

// Stop makes Run finish what it has read, take a checkpoint and return.
func (r *Runner) Stop() { r.stop() }

// CheckpointNow has a running pipeline take a checkpoint although nothing has
// changed. It is for when the host's streams may have lost the last one.
func (r *Runner) CheckpointNow() { wakeup.Send(r.saveNow) }

// Run takes the pipeline from host from, if that still holds it, and runs it.
// It returns nil after Stop or at the end of the input, stream.ErrFenced when
// another run has taken over, and otherwise a *stream.Halt. When ctx ends it
// drops everything, as a crash would.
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
	failure := fatal.As(err)
	if failure == nil {
		failure = &fatal.Error{Cause: err.Error(), Remedy: "mend the cause and apply the pipeline again, which keeps the open windows, or run `wasmark resume NAME`"}
	}
	if failure.Risk != "" && r.handle.State().Stop == nil {
		stop := &stored.Stop{Epoch: r.Epoch(), Cause: failure.Cause, Remedy: failure.Remedy, Risk: failure.Risk, Revision: r.def.Revision, Reached: r.reached}
		if err := r.handle.SetStop(ctx, stop); err != nil {
			return err
		}
	}
	r.setPhase(Stopped, failure)
	r.log.Error("pipeline stopped", "cause", failure.Cause, "way_on", r.named(failure.Remedy))
	return failure
}

// Epoch returns this run's number, or 0 until it holds the pipeline.
func (r *Runner) Epoch() uint64 { return r.epoch.Load() }

// Release lets go of the pipeline once Run has returned.
func (r *Runner) Release(ctx context.Context) error {
	if r.handle == nil {
		return nil
	}
	return r.handle.Release(ctx)
}

var errStopped = errors.New("the pipeline was asked to stop")

func (r *Runner) run(ctx context.Context, from string) (err error) {
	if r.releaseStart, err = r.host.starts.acquire(ctx, r.stopping); err != nil {
		return err
	}
	defer r.releaseStart()
	keeper, err := r.host.States.Acquire(ctx, r.def.Key(), r.host.ID, from, &r.retrier)
	if err != nil {
		return err
	}
	r.handle = keeper
	r.epoch.Store(keeper.State().Epoch)
	// Until a execution runs there is nothing to finish, so a Stop ends any wait.
	stoppable, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.stopping, func() { cancel(errStopped) })()

	for done := false; !done && err == nil; {
		done, err = r.act(ctx, stoppable, nextAction(r.situation()))
	}
	return err
}
