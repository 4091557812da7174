package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// journalLimit bounds the journal, which travels in every marker. At this
// length the pipeline takes checkpoints, and reads on only when they have cut it.
func journalLimit(maxMessage, sources int) int {
	const most, cutBytes, cursorBytes = 64, 50, 110
	return max(min(maxMessage/2/(cutBytes+sources*cursorBytes), most), 1)
}

// saver decides when a execution's next checkpoint is taken. One is under way at a time.
type saver struct {
	start        func(func() error) // runs a task, whose error ends the execution
	last         time.Time
	journalLimit int
	busy         chan struct{} // closed when the one under way is stored; nil without one
	timer        *time.Timer
	due          time.Time // what the timer is set for
	armed        bool
	stale        bool // the state has changed without any input

	// noRoom is the ErrNoRoom that the last checkpoint met, or nil. It is set before busy is closed.
	noRoom error
}

func (v *saver) alarm() <-chan time.Time {
	if !v.armed {
		return nil
	}
	return v.timer.C
}

func (s *execution) oldest() stored.CheckpointRef {
	refs := s.handle.State().Checkpoints
	return refs[len(refs)-1]
}

// unsaved says what the stored checkpoints lack.
func (s *execution) unsaved() (state, position bool) {
	refs := s.handle.State().Checkpoints
	oldest := &refs[len(refs)-1]
	state = s.saver.stale || len(refs) < 2 || oldest.Outputs != s.tally.Outputs ||
		oldest.Position.Handled() != s.cut.Handled() || len(stored.JournalSince(s.journal, oldest.Position)) > 0
	return state, !slices.Equal(oldest.Position.Cursors, s.cut.Cursors)
}

// leastRoomPause keeps a pipeline whose checkpoints find no room from taking one after another.
const leastRoomPause = 5 * time.Second

// saveIfDue starts a checkpoint when the interval is over, or sooner if the
// retention of a source or of the sink would otherwise catch up with recovery.
func (s *execution) saveIfDue(ctx context.Context) error {
	for len(s.journal) >= s.saver.journalLimit {
		if err := s.awaitSave(ctx); err != nil {
			return err
		}
		if s.journal = stored.JournalSince(s.journal, s.oldest().Position); len(s.journal) >= s.saver.journalLimit {
			if err := s.saveAndWait(ctx); err != nil {
				return err
			}
		}
	}
	v := &s.saver
	v.armed = false
	for i, binding := range s.from.Bindings {
		if now := s.merge.Binding(i); now != binding {
			s.from.Bindings, v.stale = slices.Clone(s.from.Bindings), true
			s.from.Bindings[i] = now
		}
	}
	if state, position := s.unsaved(); v.busy != nil || !state && !position && v.noRoom == nil {
		return nil
	}
	interval, newest := s.host.CheckpointInterval, s.handle.State().Checkpoints[0].Position
	if s.sinkAge > 0 {
		interval = min(interval, s.sinkAge/sourcereader.CheckpointsPerRetention)
	}
	for i, cursor := range s.cut.Cursors {
		reach := s.merge.Retention(i)
		if reach.Age > 0 {
			interval = min(interval, reach.Age/sourcereader.CheckpointsPerRetention)
		}
		if reach.Messages > 0 && cursor.Seq > newest.Cursors[i].Seq+reach.Messages/sourcereader.CheckpointsPerRetention {
			interval = 0
		}
	}
	if v.noRoom != nil {
		interval = max(interval, leastRoomPause)
	}
	due := v.last.Add(interval)
	switch wait := time.Until(due); {
	case wait <= 0:
		return s.save(ctx)
	case v.timer == nil:
		v.timer = time.NewTimer(wait)
	case !due.Equal(v.due):
		v.timer.Reset(wait)
	}
	v.armed, v.due = true, due
	return nil
}

// save starts to store whatever is unsaved. Only the snapshot holds up the engine.
func (s *execution) save(ctx context.Context) error {
	var store func() error
	s.saver.stale, s.saver.noRoom = s.saver.stale || s.saver.noRoom != nil, nil
	switch state, position := s.unsaved(); {
	case state:
		c, err := s.snapshot()
		if err != nil {
			return err
		}
		progress := stored.CommitProgress{OutputDigest: c.OutputDigest, ReplayPath: stored.ReplayPath{Position: c.Position, Journal: s.journal}}
		store = func() error { return s.store(ctx, c, progress) }
		s.saver.stale = false
	case position:
		cut := s.cut
		store = func() error { return s.handle.Advance(ctx, cut) }
	default:
		return nil
	}
	done := make(chan struct{})
	s.saver.busy, s.saver.last = done, time.Now()
	s.saver.start(func() error {
		// Without room the pipeline reads on, as that may close windows and so make the next one smaller.
		if err := store(); errors.Is(err, checkpoint.ErrNoRoom) {
			s.saver.noRoom = err
		} else if err != nil {
			return err
		}
		close(done)
		return nil
	})
	return nil
}

// saveAndWait stores whatever is unsaved, and waits for room if there is none.
func (s *execution) saveAndWait(ctx context.Context) error {
	return s.handle.UntilRoom(ctx, func() error {
		if err := errors.Join(s.save(ctx), s.awaitSave(ctx)); err != nil {
			return err
		}
		return s.saver.noRoom
	})
}

func (s *execution) store(ctx context.Context, c *stored.Checkpoint, progress stored.CommitProgress) (err error) {
	ctx, span := s.startSpan(ctx, "checkpoint", trace.WithAttributes(attribute.Int("wasmark.checkpoint.size", len(c.Engine))))
	defer func() { endSpan(span, err) }()
	defer s.timed(&s.work.checkpoint, s.host.CheckpointTime, time.Now())
	ref, err := s.handle.Upload(ctx, c)
	if err == nil {
		wakeup.Send(s.outbox.full)
		progress.Sink, err = s.outbox.await(ctx, c.Outputs)
	}
	if err == nil {
		err = s.handle.CommitCheckpoint(ctx, ref, progress)
	}
	if err == nil {
		s.log.DebugContext(ctx, "checkpoint stored", "records", c.Position.Handled(), "outputs", c.Outputs, "bytes", len(c.Engine))
	}
	return err
}

func (s *execution) awaitSave(ctx context.Context) error {
	if s.saver.busy == nil {
		return nil
	}
	select {
	case <-s.saver.busy:
		s.saver.busy = nil
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *execution) snapshot() (*stored.Checkpoint, error) {
	c := *s.from
	c.Position, c.OutputDigest, c.Oversized = s.cut, s.tally, s.oversized
	var err error
	c.Engine, err = s.engine.Snapshot(nil)
	return &c, err
}
