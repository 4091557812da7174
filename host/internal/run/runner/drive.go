package runner

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// errStateLimit marks the halt for too much state, which leaves the engine whole.
var errStateLimit = errors.New("state limit reached")

// drive is the only goroutine that touches the engine. It returns nil when steps is closed.
func (s *execution) drive(ctx context.Context, steps <-chan *work) error {
	if err := s.redrive(); err != nil {
		return err
	}
	for {
		if !s.recovering {
			if err := s.between(ctx); err != nil {
				return err
			}
		}
		s.publish(false)
		select {
		case w, ok := <-steps:
			if !ok {
				return nil
			}
			if err := s.step(w); err != nil {
				return err
			}
			w.batch.Reset()
			w.ctx, w.traced = nil, w.traced[:0]
			works.Put(w)
		case reply := <-s.explains:
			reply <- s.engine.Explain(explainedPartitions)
		case <-s.saver.alarm():
		case <-s.saveNow:
			s.saver.stale, s.saver.last = true, time.Time{}
		case <-s.saver.busy:
			s.saver.busy = nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// between does what is due between two live steps.
func (s *execution) between(ctx context.Context) error {
	due, ok := s.engine.NextDue()
	if !ok {
		due = math.MaxInt64
	}
	s.merge.SetDue(max(due, s.cut.Clock+1))
	if size, limit := s.engine.StateBytes(), s.Runner.pipeline.Limits.State; size > limit && !s.switching {
		return errors.Join(&fatal.Error{
			Cause:  fmt.Sprintf("the state of %d open windows has grown past limits.state, which is %s", s.engine.OpenWindows(), humanize.Bytes(limit)),
			Remedy: "raise `limits.state` and apply the file; if windows are not closing, `wasmark status NAME` says what holds the watermark back",
		}, errStateLimit)
	}
	// Upstream pipelines end by their watermark, with no end of their streams.
	if s.engine.Watermark() == math.MaxInt64 && !s.cut.Ended() && s.Status().Phase == Running {
		if _, err := s.outbox.await(ctx, s.tally.Outputs); err != nil {
			return err
		}
		s.complete()
	}
	return s.saveIfDue(ctx)
}

// redrive handles the records that the checkpoint carries.
func (s *execution) redrive() error {
	var batch engine.Batch
	before := s.engine.Counts()
	for records := range slices.Chunk(s.from.Pending, batchRecords) {
		batch.Reset()
		for _, p := range records {
			m := jetstream.Message{Subject: string(p.Subject), Data: p.Data, Seq: p.Seq, Time: p.Arrival}
			for _, f := range p.Header {
				m.Header = append(m.Header, jetstream.Field{Name: string(f[0]), Value: string(f[1])})
			}
			s.add(&batch, p.Input, &m, nil, true)
		}
		if err := s.engine.Process(&batch); err != nil {
			return err
		}
	}
	s.endFiring()
	s.redriven(before)
	s.saver.stale = len(s.from.Pending) > 0
	s.from.Pending = nil
	s.outbox.flush()
	if !s.recovering {
		return s.recovered()
	}
	return nil
}

func (s *execution) step(w *work) (err error) {
	s.stepCtx = w.ctx
	defer func() {
		s.endFiring()
		endSpan(trace.SpanFromContext(w.ctx), err)
	}()
	if w.extracted == nil {
		err = s.extract(w)
	} else {
		err = <-w.extracted
	}
	if err != nil {
		return err
	}
	s.noteLinks(w)
	if !s.recovering {
		if w.Journal {
			s.journal = append(slices.Clip(s.journal), w.Position)
		}
		s.journal = stored.JournalSince(s.journal, s.oldest().Position)
		s.route = &stored.ReplayPath{Position: w.Position, Journal: s.journal}
	}
	if err := s.advance(w); err != nil {
		return err
	}
	s.cut = w.Position
	s.outbox.flush()
	if s.recovering && !w.routed {
		s.recovering = false
		return s.recovered()
	}
	return nil
}

func (s *execution) advance(w *work) error {
	if w.batch.Len() > 0 {
		return s.engine.Process(&w.batch)
	}
	if w.Position.Clock > s.cut.Clock {
		if err := s.engine.Tick(w.Position.Clock); err != nil {
			return err
		}
	}
	for i, cursor := range w.Position.Cursors {
		switch {
		case !cursor.Ended || s.cut.Cursors[i].Ended:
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

// recovered checks that the route has given all that earlier runs sent.
func (s *execution) recovered() error {
	if s.tally.Outputs < s.sent.Outputs {
		return s.diverged(fmt.Sprintf("%d outputs where %d had been sent", s.tally.Outputs, s.sent.Outputs))
	}
	s.publish(false)
	s.mu.Lock()
	if s.work.base == nil {
		s.work.base = new(s.status.Counts)
	}
	s.mu.Unlock()
	s.setPhase(Running, nil)
	return nil
}

func (s *execution) diverged(how string) error {
	if s.onStandby() {
		return changeBlocked(s.def.Revision, "the old plugin broke, and the new one gave "+how)
	}
	return fatal.LostInput("reading the input again from the last checkpoint gave %s: the plugin is not a pure function of its input, or stored input was changed", how)
}

// emit takes the engine's outputs.
func (s *execution) emit(o *engine.Output) error {
	if o.Kind == engine.Warning {
		s.log.WarnContext(s.stepCtx, "plugin warning", "message", o.Reason)
		return nil
	}
	// The tally goes by what the engine gave, as a sink's size limit may change between runs.
	counted := s.published(o.Kind)
	if counted {
		s.tally = stored.OutputDigest{Outputs: s.tally.Outputs + 1, Hash: hashOutput(s.tally.Hash, o)}
	}
	kind := o.Kind
	m := s.encoder.Encode(o)
	if o.Kind != kind {
		s.oversized++
	}
	s.sample(o)
	result := o.Kind == engine.Result
	switch {
	case !counted:
	case s.tally.Outputs > s.sent.Outputs:
		var span trace.SpanContext
		if s.host.Tracer != nil && result {
			span = s.traceResult(o, &m)
		}
		if result {
			s.queued.Add(1)
		}
		return s.pushed(sinkwriter.Entry{Message: m, Digest: s.tally, Path: s.route, Result: result}, span)
	case s.tally.Outputs == s.sent.Outputs && s.tally.Hash != s.sent.Hash:
		return s.diverged("other outputs than were sent")
	case result:
		s.countSent(1)
	}
	return nil
}

func (s *execution) published(kind engine.OutputKind) bool {
	switch kind {
	case engine.LateRecord:
		return s.pipeline.Late.Subject != ""
	case engine.RejectedRecord, engine.RejectedWindow:
		return s.pipeline.Rejected.Subject != ""
	default:
		return true
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// hashOutput is part of the marker's format. It leaves out reasons, whose
// wording may differ in the release that recovers.
func hashOutput(hash uint32, o *engine.Output) uint32 {
	var number uint64
	switch o.Kind {
	case engine.Result:
		return crc32.Update(hash, castagnoli, o.Body)
	case engine.RejectedWindow:
		hash, number = crc32.Update(hash, castagnoli, []byte(o.Window.Key)), uint64(o.Window.End)
	case engine.WatermarkOutput:
		number = uint64(o.Watermark)
	default:
		number = o.Record.Position
	}
	return crc32.Update(hash, castagnoli, binary.LittleEndian.AppendUint64([]byte{byte(o.Kind)}, number))
}
