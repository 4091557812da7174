package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// errStateLimit marks the fatal error for too much state. Unlike other errors,
// it leaves the engine consistent, so a last checkpoint can be taken.
var errStateLimit = errors.New("state limit reached")

// drive passes steps to the engine, and is the only goroutine that touches it. It returns nil when steps is closed.
func (e *execution) drive(ctx context.Context, steps <-chan *work) error {
	if err := e.processRedriven(); err != nil {
		return err
	}
	for {
		if !e.recovering {
			if err := e.betweenSteps(ctx); err != nil {
				return err
			}
		}
		e.observer.publish(e.state)
		select {
		case w, ok := <-steps:
			if !ok {
				return nil
			}
			if err := e.step(w); err != nil {
				return err
			}
			w.batch.Reset()
			w.ctx, w.traced = nil, w.traced[:0]
			works.Put(w)
		case reply := <-e.observer.explainRequests:
			reply <- e.state.engine.Explain(explainedPartitions)
		case <-e.checkpointer.due():
		case <-e.checkpointer.requests:
			e.checkpointer.force()
		case <-e.checkpointer.inFlight:
			e.checkpointer.finished()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// betweenSteps sets the engine's next timer, checks the state limit and starts
// a checkpoint if one is due. It is not called during a recovery.
func (e *execution) betweenSteps(ctx context.Context) error {
	s := e.state
	due, ok := s.engine.NextDue()
	if !ok {
		due = math.MaxInt64
	}
	e.merge.SetDue(max(due, s.position.Clock+1))
	if limit := e.desired.Limits.State; s.engine.StateBytes() > limit && !e.recoversOnly() {
		return errors.Join(&fatal.Error{
			Cause: fmt.Sprintf("the state of %d open windows has grown past limits.state, which is %s",
				s.engine.OpenWindows(), humanize.Bytes(limit)),
			Remedy: "raise `limits.state` and apply the file; if windows are not closing, `wasmark status NAME` says what holds the watermark back",
		}, errStateLimit)
	}
	// The stream of an upstream pipeline never ends. That pipeline announces its end with a final watermark instead.
	if s.engine.Watermark() == math.MaxInt64 && !s.position.Ended() && e.observer.currentStatus().Phase == Running {
		if _, err := e.committer.outbox.await(ctx, s.digest.Outputs); err != nil {
			return err
		}
		e.observer.completed(s)
	}
	return e.checkpointer.saveIfDue(ctx, e.merge)
}

// processRedriven processes the rejected records that a redrive has put into the checkpoint.
func (e *execution) processRedriven() error {
	var batch engine.Batch
	s := e.state
	before := s.engine.Counts()
	for records := range slices.Chunk(s.base.Pending, batchRecords) {
		batch.Reset()
		for _, p := range records {
			m := jetstream.Message{Subject: string(p.Subject), Data: p.Data, Seq: p.Seq, Time: p.Arrival}
			for _, f := range p.Header {
				m.Header = append(m.Header, jetstream.Field{Name: string(f[0]), Value: string(f[1])})
			}
			e.add(&batch, p.Input, &m, nil, true)
		}
		if err := s.engine.Process(&batch); err != nil {
			return err
		}
	}
	e.steps.endFiring()
	e.observer.redriven(s.base.Redriven, s.engine.Counts().Since(before))
	e.checkpointer.stale = len(s.base.Pending) > 0
	s.base.Pending = nil
	e.committer.outbox.flush()
	if !e.recovering {
		return e.endRecovery()
	}
	return nil
}

// step processes one batch of records, or one move of the clock.
func (e *execution) step(w *work) (err error) {
	e.steps.ctx = w.ctx
	defer func() {
		e.steps.endFiring()
		endSpan(trace.SpanFromContext(w.ctx), err)
	}()
	if w.extracted == nil {
		err = e.extract(w)
	} else {
		err = <-w.extracted
	}
	if err != nil {
		return err
	}
	e.steps.rememberLinks(&w.batch, w.traced, e.state.engine.Watermark())
	if !e.recovering {
		e.replayPath = e.checkpointer.extendPath(w.Step)
	}
	if err := e.advance(w); err != nil {
		return err
	}
	e.state.position = w.Position
	e.committer.outbox.flush()
	if e.recovering && !w.moreToReplay {
		e.recovering = false
		return e.endRecovery()
	}
	return nil
}

// advance gives the engine a step's records or, if it has none, its clock and the sources that have ended.
func (e *execution) advance(w *work) error {
	s := e.state
	if w.batch.Len() > 0 {
		return s.engine.Process(&w.batch)
	}
	if w.Position.Clock > s.position.Clock {
		if err := s.engine.Tick(w.Position.Clock); err != nil {
			return err
		}
	}
	for i, cursor := range w.Position.Cursors {
		switch {
		case !cursor.Ended || s.position.Cursors[i].Ended:
		case w.Position.Ended():
			return s.engine.Finish()
		default:
			if err := s.engine.EndInput(i); err != nil {
				return err
			}
		}
	}
	return nil
}
