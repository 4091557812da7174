package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// execution is a stretch of a run that starts at one checkpoint, under the spec
// and plugin that made it.
//
//	merge → feed → (extract, in parallel) → drive: engine → outbox → deliver → sink
//	                                          └→ save: checkpoints
//
// Every queue is bounded, so a sink that waits stops the reading. A execution
// first follows the route of the run before it, holding back the outputs that
// were sent already. It then goes on live or, if the definition has changed,
// ends there in a rebase.
type execution struct {
	*Runner
	pipeline    *spec.Pipeline // the checkpoint's; the Runner's is the definition's
	from        *stored.Checkpoint
	switching   bool
	sourceNames [][]byte

	plugin   Plugin
	merge    *sourcereader.Merge
	writer   *sinkwriter.Writer
	outbox   *outbox
	sinkAge  time.Duration
	explains chan chan engine.Explanation

	// The rest belongs to drive's goroutine.
	engine     *engine.Engine
	encoder    *output.Encoder
	sent       stored.CommitProgress // by earlier runs
	recovering bool
	route      *stored.ReplayPath // what a marker would say of the current step
	cut        stored.InputPosition
	journal    []stored.InputPosition
	tally      stored.OutputDigest
	oversized  uint64
	pushed     func(sinkwriter.Entry, trace.SpanContext) error
	saver      saver

	stepCtx context.Context // holds the span of what the engine is doing
	firing  trace.Span      // of the current step, from its first result on
	links   windowLinks
}

// execute runs from the loaded checkpoint, and reports whether it has come to
// the end of the input. If switching, it goes only as far as the marker, and then rebases.
func (r *Runner) execute(ctx, stoppable context.Context, switching bool) (ended bool, err error) {
	s := &execution{Runner: r, from: r.loaded, switching: switching, explains: make(chan chan engine.Explanation)}
	r.loaded = nil
	if s.pipeline, err = r.specOf(s.from); err != nil {
		return false, err
	}
	release, err := s.openPlugin(stoppable)
	if err != nil {
		return false, err
	}
	defer release()
	if err := s.restore(); err != nil {
		return false, err
	}
	defer s.publish(true)
	if s.writer, err = s.claim(stoppable); err != nil {
		return false, err
	}
	switch {
	case s.tally.Outputs > s.sent.Outputs:
		return false, s.stepBack(stoppable)
	case s.tally.Outputs == s.sent.Outputs && s.tally.Hash != s.sent.Hash:
		return false, fatal.LostOutput("the checkpoint and the marker in stream %s count different outputs: one of them was restored from a backup", s.pipeline.Sink.Stream)
	}
	if err := s.run(ctx); err != nil {
		s.reached = s.cut
		if s.cut.Before(s.sent.Position) {
			s.reached = s.sent.Position
		}
		s.rest(ctx, err)
		return false, err
	}
	return !switching, nil
}

func (s *execution) restore() (err error) {
	c := s.from
	o := engine.Options{
		Rules:          c.Rules,
		Generation:     s.def.Generation,
		Arrival:        true,
		SendWatermarks: s.pipeline.Sink.Guarantee == spec.ExactlyOnce,
		Emit:           s.emit,
	}
	if s.def.Shard != nil { // one that no key falls to would otherwise hold its readers back for good
		o.StartBy = s.def.Began.UnixNano()
	}
	if c.From != nil {
		o.From, o.HasFrom = *c.From, true
	}
	if _, until := s.def.Bounds(s.pipeline); !until.IsZero() {
		o.Until, o.HasUntil = until.UnixNano(), true
	}
	s.stepCtx, s.links = context.Background(), newWindowLinks(s.pipeline)
	plugin := watchedPlugin{s, &s.stepCtx}
	if len(c.Engine) == 0 {
		s.engine, err = engine.New(s.pipeline, plugin, o)
	} else {
		s.engine, err = engine.Restore(s.pipeline, plugin, o, c.Engine)
	}
	if err != nil {
		return unrestorable(err)
	}
	c.Engine = nil
	s.mu.Lock()
	s.status.Counts.Results = s.engine.Counts().Results - c.Oversized
	s.status.Revision = c.Revision
	if !s.changed(c) && !s.swapFailed {
		s.status.Revision = s.def.Revision // a change and its undoing leave the checkpoint as it was
	}
	s.work.freshness, s.work.streams = s.Runner.pipeline.Freshness, nil
	for _, source := range s.sources(s.pipeline, nil) {
		s.work.streams = append(s.work.streams, source.Stream)
	}
	if len(c.Pending) == 0 {
		s.status.Redrive.Through = c.Redriven
	}
	s.mu.Unlock()
	s.cut, s.tally, s.oversized = c.Position, c.OutputDigest, c.Oversized
	for _, source := range s.pipeline.Sources {
		s.sourceNames = append(s.sourceNames, []byte(source.Name()))
	}
	return nil
}

func unrestorable(err error) error {
	return &fatal.Error{
		Cause:  fmt.Sprintf("restore the checkpoint: %v", err),
		Remedy: "apply the spec that the pipeline had before, or start over with `wasmark apply --reset -f FILE`",
	}
}

// run drives the engine until the input stops, then commits and stores what is left.
func (s *execution) run(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.plugin.Close)() // which ends a running call
	ctx, abort := context.WithCancelCause(ctx)
	var route []stored.InputPosition
	s.journal, s.route = slices.Clip(s.sent.Journal), &s.sent.ReplayPath
	s.recovering = s.cut.Before(s.sent.Position)
	if s.recovering {
		route = append(slices.Clone(stored.JournalSince(s.sent.Journal, s.cut)), s.sent.Position)
	}
	reading, stopReading := context.WithCancelCause(ctx)
	defer context.AfterFunc(s.stopping, func() { stopReading(errStopped) })()
	partialBefore := int64(math.MinInt64)
	if s.from.From != nil {
		partialBefore = *s.from.From
	}
	s.merge = sourcereader.Open(reading, s.sources(s.pipeline, s.from.Bindings), s.cut, route, sourcereader.Options{
		Broker: s.host.Broker, SharedStreams: &s.host.SharedStreams, Retrier: &s.retrier, Log: s.log,
		SkippedLost: s.skippedLost, PartialBefore: partialBefore, ProbeInterval: s.host.CheckpointInterval / 2,
	})
	s.skippedLost = false
	s.outbox = newOutbox(s.sent)
	s.pushed = func(e sinkwriter.Entry, span trace.SpanContext) error { return s.outbox.push(ctx, e, span) }

	var tasks sync.WaitGroup
	defer func() {
		abort(nil)
		stopReading(nil)
		tasks.Wait()
		s.merge.Close()
		s.queued.Store(0)
	}()
	task := func(do func() error) {
		tasks.Go(func() {
			if err := fatal.Guard(do); err != nil {
				abort(err)
			}
		})
	}
	s.saver.start, s.saver.last = task, time.Now()
	if s.host.starts.hasWaiters() { // or pipelines that start together would checkpoint together ever after
		s.saver.last = s.saver.last.Add(-rand.N(s.host.CheckpointInterval))
	}
	task(func() error { return s.deliver(ctx) })
	steps := make(chan *work, runtime.GOMAXPROCS(0))
	var inputErr error
	tasks.Go(func() {
		defer close(steps)
		inputErr = fatal.Guard(func() error { return s.feed(reading, steps) })
	})

	s.started()
	s.releaseStart()
	err := s.drive(ctx, steps)
	if err == nil {
		err = inputErr
	} else if !errors.Is(err, errStateLimit) {
		return cause(ctx, err)
	}
	stopReading(nil)
	if s.recovering {
		return cause(ctx, err)
	}
	return cause(ctx, s.finish(ctx, err))
}

// restWithin bounds the last write of a run that has been cut short.
const restWithin = time.Second

// rest spares the next run the need for the marker, after a execution that has
// ended without its checkpoint. Whoever empties a full sink removes the marker too.
func (s *execution) rest(ctx context.Context, reason error) {
	sent, sure := s.writer.Sent()
	crashed := ctx.Err() != nil && s.stopping.Err() == nil
	if failure := fatal.As(reason); !sure || crashed || !s.handle.State().Dirty ||
		errors.Is(reason, fatal.ErrFenced) || failure != nil && failure.Risk != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restWithin)
	defer cancel()
	if err := s.handle.MarkClean(ctx, sent); err != nil {
		s.log.Debug("the next run will need the marker", "cause", err)
	}
}

// cause prefers the failure that ended ctx to those that followed from it.
func cause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// finish stores the state of a execution whose input has stopped, for the reason given or at its end.
func (s *execution) finish(ctx context.Context, reason error) error {
	if err := s.awaitSave(ctx); err != nil {
		return err
	}
	if reason == nil && s.switching {
		c, err := s.snapshot()
		if err != nil {
			return err
		}
		sink, err := s.outbox.await(ctx, c.Outputs)
		if err != nil {
			return err
		}
		return s.rebase(ctx, c, checkpoint.Base{Sink: sink})
	}
	// Two, as the one to fall back on must not lie before input that is lost or about to expire.
	for range 2 {
		if err := s.saveAndWait(ctx); err != nil {
			return err
		}
		if errors.Is(reason, errStopped) {
			break
		}
	}
	if reason == nil {
		s.complete()
	}
	return reason
}
