package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/checkpoint"
	"github.com/wasmark/wasmark/host/internal/commit"
	"github.com/wasmark/wasmark/host/internal/engine"
	"github.com/wasmark/wasmark/host/internal/intake"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
	"github.com/wasmark/wasmark/host/internal/wire"
)

// session is a stretch of a run that starts at one checkpoint, under the spec
// and plugin that made it.
//
//	merge → feed → (extract, in parallel) → drive: engine → outbox → deliver → sink
//	                                          └→ save: checkpoints
//
// Every queue is bounded, so a sink that waits stops the reading. A session
// first follows the route of the run before it, holding back the outputs that
// were sent already. It then goes on live or, if the definition has changed,
// ends there in a rebase.
type session struct {
	*Runner
	pipeline    *spec.Pipeline // the checkpoint's; the Runner's is the definition's
	from        *checkpoint.Checkpoint
	switching   bool
	sourceNames [][]byte

	plugin   Plugin
	merge    *intake.Merge
	outbox   *outbox
	sinkAge  time.Duration
	explains chan chan engine.Explanation

	// The rest belongs to drive's goroutine.
	engine     *engine.Engine
	encoder    *wire.Encoder
	sent       commit.Progress // by earlier runs
	recovering bool
	route      *commit.Route // what a marker would say of the current step
	cut        intake.Cut
	journal    []intake.Cut
	tally      commit.Tally
	oversized  uint64
	pushed     func(commit.Entry, trace.SpanContext) error
	saver      saver

	stepCtx context.Context // holds the span of what the engine is doing
	firing  trace.Span      // of the current step, from its first result on
	links   windowLinks
}

// runSession runs from the newest checkpoint, and reports whether another session is to follow.
func (r *Runner) runSession(ctx, early context.Context) (again bool, err error) {
	c, err := r.load(early)
	if err != nil {
		return false, err
	}
	s := &session{Runner: r, from: c, explains: make(chan chan engine.Explanation)}
	s.switching = r.changed(c) || c.Redriven < r.def.Redrive
	state := r.keeper.State()
	atRest := !state.Dirty && c.Outputs == state.Progress.Outputs && !c.Cut.Before(state.Progress.Cut)
	if atRest && (r.changed(c) || s.switching && len(c.Pending) == 0) {
		return true, r.rebase(early, c)
	}

	if s.pipeline, err = r.specOf(c); err != nil {
		return false, err
	}
	if c.Spec == r.def.Spec && c.Plugin == r.def.Plugin {
		s.plugin, err = r.wanted(early)
	} else if s.plugin, err = r.open(early, c.Plugin, s.pipeline); err == nil {
		defer s.plugin.Close()
	}
	if err != nil {
		return false, err
	}
	if err := s.restore(); err != nil {
		return false, err
	}
	defer s.publish(true)
	if atRest && c.Cut.Ended() && len(c.Pending) == 0 {
		s.complete()
		return false, nil
	}
	writer, err := s.claim(early)
	if err != nil {
		return false, err
	}
	if err := s.run(ctx, writer); err != nil {
		s.rest(ctx, writer, err)
		return false, err
	}
	return s.switching, nil
}

func (s *session) restore() (err error) {
	c := s.from
	o := engine.Options{
		Generation: s.def.Generation,
		Arrival:    true,
		Progress:   s.pipeline.Sink.Guarantee == spec.ExactlyOnce,
		Emit:       s.emit,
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
		return &stream.Halt{
			Cause: fmt.Sprintf("restore the checkpoint: %v", err),
			WayOn: "apply the spec that the pipeline had before, or start over with `wasmark apply --reset -f FILE`",
		}
	}
	c.Engine = nil
	s.mu.Lock()
	if s.status.Revision = c.Revision; !s.changed(c) && !s.swapFailed {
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
	s.cut, s.tally, s.oversized = c.Cut, c.Tally, c.Oversized
	for _, source := range s.pipeline.Sources {
		s.sourceNames = append(s.sourceNames, []byte(source.Name()))
	}
	return nil
}

// claim takes the marker, and with it learns how far earlier runs have got.
func (s *session) claim(ctx context.Context) (*commit.Writer, error) {
	// How safely to write does not shape any output, so the newest wish counts.
	need := commit.NeedOf(s.pipeline)
	need.Replicas, need.MinReplicas = s.Runner.pipeline.Sink.Replicas, s.Runner.pipeline.Sink.MinReplicas
	state := s.keeper.State()
	w := &commit.Writer{
		Sink:       s.host.Sinks.Get(need.Stream),
		Need:       need,
		Control:    s.host.States.Table.Stream,
		Pipeline:   s.def.Key(),
		Owner:      state.Owner,
		Generation: s.def.Generation,
		Waits:      &s.waits,
		Confirm:    s.keeper.Confirm,
	}
	var sink stream.Info
	err := s.waits.Retry(ctx, "prepare "+need.Stream, func() (err error) {
		sink, err = w.Sink.Prepare(ctx, &need)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.saver.journalLimit = journalLimit(sink.MaxSize, len(s.pipeline.Sources))
	s.encoder, s.sinkAge = wire.NewEncoder(s.pipeline, s.def.Generation, sink.MaxSize), sink.MaxAge
	if s.def.Shard != nil {
		s.encoder.AsShard(*s.def.Shard)
	}

	s.sent, err = w.Claim(ctx, s.forced, func(found *commit.Progress) (commit.Progress, error) {
		switch {
		case state.Dirty && found == nil:
			return commit.Progress{}, stream.Lost("the marker that counts this pipeline's results is gone from stream %s, and results may have been sent since the last checkpoint: "+
				"the stream's limits removed it, or it was purged, before the pipeline could recover from a crash", need.Stream)
		case state.Dirty && state.Progress.Before(found):
			return *found, nil
		}
		return state.Progress, nil
	})
	s.keeper.Claimed(s.sent.Outputs)
	return w, err
}

// run drives the engine until the input stops, then commits and stores what is left.
func (s *session) run(ctx context.Context, writer *commit.Writer) error {
	defer context.AfterFunc(ctx, s.plugin.Close)() // which ends a running call
	ctx, abort := context.WithCancelCause(ctx)
	var route []intake.Cut
	s.journal, s.route = slices.Clip(s.sent.Journal), &s.sent.Route
	if s.recovering = s.cut.Before(s.sent.Cut); s.recovering {
		route = append(slices.Clone(checkpoint.Since(s.sent.Journal, s.cut)), s.sent.Cut)
	}
	reading, stopReading := context.WithCancelCause(ctx)
	defer context.AfterFunc(s.stopping, func() { stopReading(errStopped) })()
	s.merge = intake.Open(reading, s.sources(s.pipeline, s.from.Bindings), s.cut, route, intake.Options{
		Broker: s.host.Broker, Hubs: &s.host.Hubs, Waits: &s.waits, Log: s.log,
		Mended: s.mended, Patience: s.host.CheckpointInterval / 2, Fetching: s.plugin.Fetching,
	})
	s.mended = false
	s.outbox = newOutbox(s.sent.Outputs)
	s.pushed = func(e commit.Entry, span trace.SpanContext) error { return s.outbox.push(ctx, e, span) }

	var tasks sync.WaitGroup
	defer func() {
		abort(nil)
		stopReading(nil)
		tasks.Wait()
		s.merge.Close()
	}()
	task := func(do func() error) {
		tasks.Go(func() {
			if err := stream.Guard(do); err != nil {
				abort(err)
			}
		})
	}
	s.saver.start, s.saver.last = task, time.Now()
	if s.host.gate.crowded() { // or pipelines that start together would checkpoint together ever after
		s.saver.last = s.saver.last.Add(-rand.N(s.host.CheckpointInterval))
	}
	task(func() error { return s.deliver(ctx, writer) })
	steps := make(chan *work, runtime.GOMAXPROCS(0))
	var inputErr error
	tasks.Go(func() {
		defer close(steps)
		inputErr = stream.Guard(func() error { return s.feed(reading, steps) })
	})

	s.started()
	s.leaveGate()
	err := s.drive(ctx, steps)
	if err == nil {
		err = inputErr
	} else if !errors.Is(err, errFull) {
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

// rest spares the next run the need for the marker, after a session that has
// ended without its checkpoint. Whoever empties a full sink removes the marker too.
func (s *session) rest(ctx context.Context, writer *commit.Writer, reason error) {
	sent, sure := writer.Sent()
	crashed := ctx.Err() != nil && s.stopping.Err() == nil
	if halt, _ := errors.AsType[*stream.Halt](reason); !sure || crashed || !s.keeper.State().Dirty ||
		errors.Is(reason, stream.ErrFenced) || halt != nil && halt.Forceable {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restWithin)
	defer cancel()
	if err := s.keeper.Rest(ctx, sent); err != nil {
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

// finish stores the state of a session whose input has stopped, for the reason given or at its end.
func (s *session) finish(ctx context.Context, reason error) error {
	if err := s.awaitSave(ctx); err != nil {
		return err
	}
	if reason == nil && s.switching {
		c, err := s.snapshot()
		if err == nil {
			err = s.outbox.await(ctx, c.Outputs)
		}
		if err != nil {
			return err
		}
		return s.rebase(ctx, c)
	}
	// Two, as the one to fall back on must not lie before input that is lost or about to expire.
	for range 2 {
		if err := errors.Join(s.save(ctx), s.awaitSave(ctx)); err != nil {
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
