package runner

import (
	"context"
	"errors"
	"fmt"
	"math"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// errStateLimit marks the fatal error for too much state. Unlike other errors,
// it leaves the engine consistent, so a last checkpoint can be taken.
var errStateLimit = errors.New("state limit reached")

// newDriver returns the loop that takes e's steps from the source reader to the engine.
func (e *execution) newDriver() *driver.Driver[step] {
	return driver.New(driver.Config[step]{
		Read: e.read, ReadBlocks: true, Extract: e.extract, Process: e.process,
		Receive: func(jobs <-chan *job) (*job, error) { return e.awaitStep(e.running, jobs) },
	})
}

// drive processes steps until the input stops, and is the only goroutine that touches the engine.
// The reading stops when reading ends. The steps that were already read are then processed, unless running ends too.
func (e *execution) drive(running, reading context.Context) error {
	e.running = running
	e.reader = readerState{ctx: reading, ended: e.state.base.Position.Ended()}
	if err := e.processRedriven(); err != nil {
		return err
	}
	return e.driver.Run(reading)
}

// awaitStep returns the next step, or nil after the last. While it waits, it does all else that needs the engine.
func (e *execution) awaitStep(ctx context.Context, jobs <-chan *job) (*job, error) {
	for {
		if err := e.state.memory.Keep(e.state.engine); err != nil {
			return nil, err
		}
		if !e.recovering {
			if err := e.betweenSteps(ctx); err != nil {
				return nil, err
			}
		}
		e.observer.publish(e.state)
		input := jobs
		if e.checkpointer.holdsInput() {
			input = nil
		} else if len(jobs) > 0 && e.checkpointer.canGather() {
			return <-jobs, nil // a step waits for one turn of a checkpoint at most
		}
		select {
		case j := <-input:
			return j, nil
		case query := <-e.observer.queries:
			query(e.state)
		case <-e.state.memory.exceeded():
		case <-e.checkpointer.due():
		case <-e.checkpointer.requests:
			e.checkpointer.force()
		case <-e.checkpointer.inFlight:
			e.checkpointer.finished()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// betweenSteps sets the engine's next timer, checks the state limit and gives
// a checkpoint its turn if one is due. It is not called during a recovery.
func (e *execution) betweenSteps(ctx context.Context) error {
	s := e.state
	due, ok := s.engine.NextDue()
	if !ok {
		due = math.MaxInt64
	}
	e.merge.SetDue(max(min(due, e.nextHistoryTick()), s.position.Clock+1))
	if err := driver.CheckState(s.engine, e.desired, s.tables.Bytes()); err != nil && !e.recoversOnly() {
		return errors.Join(&fatal.Error{
			Cause: fmt.Sprintf("the state has grown past limits.state: %v", err),
			Remedy: "raise `limits.state` and apply the file; " +
				"if windows are not closing, `wasmark status NAME` says what holds the watermark back",
		}, errStateLimit)
	}
	if err := s.memory.check(s.engine); err != nil && !e.recoversOnly() {
		return errors.Join(err, errStateLimit)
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
	set, err := e.redriveTables()
	if err != nil {
		return err
	}
	for i, p := range s.base.Pending {
		m := jetstream.Message{Subject: string(p.Subject), Data: p.Data, Seq: p.Seq, Time: p.Arrival}
		for _, f := range p.Header {
			m.Header = append(m.Header, jetstream.Field{Name: string(f[0]), Value: string(f[1])})
		}
		e.records.Add(&batch, p.Input, &m, true)
		if driver.Full(&batch) || i == len(s.base.Pending)-1 {
			if err := e.extractWith(set, &batch, &e.steps.ctx); err != nil {
				return err
			}
			if err := s.engine.Process(&batch); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	e.steps.endFiring()
	e.observer.redriven(s.base.Redriven, s.engine.Counts().Since(before))
	e.checkpointer.stale = len(s.base.Pending) > 0
	s.base.Pending = nil
	if err := e.flushOutputs(); err != nil {
		return err
	}
	if !e.recovering {
		return e.endRecovery()
	}
	return nil
}

// process hands one step to the engine, and lets the committer send what it gave.
func (e *execution) process(j *job) (err error) {
	next, batch := &j.Data, j.Batch()
	e.steps.ctx = next.ctx
	defer func() {
		e.steps.endFiring()
		endSpan(trace.SpanFromContext(next.ctx), err)
	}()
	e.steps.rememberLinks(batch, next.traced, e.state.engine.Watermark())
	if !e.recovering {
		e.replayPath = e.checkpointer.extendPath(next)
	}
	if err := Advance(e.state.engine, batch, e.state.position, next.Position); err != nil {
		return err
	}
	e.state.position = next.Position
	if err := e.flushOutputs(); err != nil {
		return err
	}
	if e.recovering && !next.moreToReplay {
		e.recovering = false
		return e.endRecovery()
	}
	return nil
}

// Advance gives an engine the step from one input position to the next: its
// records or, if it has none, its clock and the sources that have ended.
func Advance(e *engine.Engine, batch *engine.Batch, from, to stored.InputPosition) error {
	if batch.Len() > 0 {
		return e.Process(batch)
	}
	if to.Clock > from.Clock {
		if err := e.Tick(to.Clock); err != nil {
			return err
		}
	}
	for i, cursor := range to.Cursors {
		switch {
		case !cursor.Ended || from.Cursors[i].Ended:
		case to.Ended():
			return e.Finish()
		default:
			if err := e.EndInput(i); err != nil {
				return err
			}
		}
	}
	return nil
}
