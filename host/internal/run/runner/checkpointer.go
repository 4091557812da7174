package runner

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// checkpointer decides when an execution takes a checkpoint, and stores it.
//
// Its methods are called between steps, on the goroutine that drives the engine.
// Only the snapshot is taken there. The upload runs in the background, and at
// most one is in flight. A checkpoint is committed only after all of its outputs
// are in the sink, so a recovery from it never skips an output.
//
// It also keeps the journal: the input positions that a recovery must pass
// through to read the records in the same order. Only a checkpoint shortens it.
type checkpointer struct {
	state     *workingState
	outbox    *outbox
	handle    *checkpoint.StateHandle
	observer  *observer
	log       *slog.Logger
	startTask func(func() error) // runs a task in the background; its error ends the execution
	requests  <-chan struct{}    // receives from [Runner.CheckpointNow]

	interval     time.Duration
	sinkMaxAge   time.Duration
	journal      []stored.InputPosition
	journalLimit int

	stale       bool // the state has changed without any new input
	lastStarted time.Time
	inFlight    chan struct{} // closed when the checkpoint in flight is stored; nil if there is none
	// noRoom is the [checkpoint.ErrNoRoom] that the last checkpoint failed with, or nil.
	// The background task sets it before it closes inFlight.
	noRoom error

	timer    *time.Timer
	timerDue time.Time
	timerSet bool
}

// minIntervalWithoutRoom spaces out the attempts of a pipeline whose checkpoints do not fit into storage.
const minIntervalWithoutRoom = 5 * time.Second

// journalLimit returns how long the journal may grow. Every marker carries the
// journal, so it must fit into half of the sink's largest message.
func journalLimit(maxMessageSize, sources int) int {
	const maxEntries, entryBytes, cursorBytes = 64, 50, 110
	return max(min(maxMessageSize/2/(entryBytes+sources*cursorBytes), maxEntries), 1)
}

// stagger brings the first checkpoint forward by a random time. Otherwise
// pipelines that start together would always take their checkpoints together.
func (c *checkpointer) stagger() { c.lastStarted = c.lastStarted.Add(-rand.N(c.interval)) }

// force makes a checkpoint due at once, even if nothing has changed.
func (c *checkpointer) force() { c.stale, c.lastStarted = true, time.Time{} }

// due returns a channel that receives when saveIfDue should be called again.
func (c *checkpointer) due() <-chan time.Time {
	if !c.timerSet {
		return nil
	}
	return c.timer.C
}

// finished must be called once inFlight has been seen to be closed.
func (c *checkpointer) finished() { c.inFlight = nil }

// extendPath returns the replay path from the oldest checkpoint to the end of a step.
func (c *checkpointer) extendPath(step sourcereader.Step) *stored.ReplayPath {
	if step.Journal {
		c.journal = append(slices.Clip(c.journal), step.Position)
	}
	c.trimJournal()
	return &stored.ReplayPath{Position: step.Position, Journal: c.journal}
}

// trimJournal drops the entries that no stored checkpoint needs.
func (c *checkpointer) trimJournal() {
	refs := c.handle.State().Checkpoints
	c.journal = stored.JournalSince(c.journal, refs[len(refs)-1].Position)
}

// unsaved reports what the stored checkpoints lack: a part of the state, or an
// input position that has moved on over other subjects' messages.
func (c *checkpointer) unsaved() (state, position bool) {
	refs := c.handle.State().Checkpoints
	oldest, now := &refs[len(refs)-1], c.state
	state = c.stale || len(refs) < 2 || oldest.Outputs != now.digest.Outputs ||
		oldest.Position.Handled() != now.position.Handled() || len(stored.JournalSince(c.journal, oldest.Position)) > 0
	return state, !slices.Equal(oldest.Position.Cursors, now.position.Cursors)
}

// saveIfDue starts a checkpoint if one is due, and otherwise sets the timer for the next.
func (c *checkpointer) saveIfDue(ctx context.Context, sources *sourcereader.Merge) error {
	if err := c.shortenFullJournal(ctx); err != nil {
		return err
	}
	c.timerSet = false
	c.updateBindings(sources)
	if state, position := c.unsaved(); c.inFlight != nil || !state && !position && c.noRoom == nil {
		return nil
	}
	due := c.lastStarted.Add(c.currentInterval(sources))
	switch wait := time.Until(due); {
	case wait <= 0:
		return c.save(ctx)
	case c.timer == nil:
		c.timer = time.NewTimer(wait)
	case !due.Equal(c.timerDue):
		c.timer.Reset(wait)
	}
	c.timerSet, c.timerDue = true, due
	return nil
}

// shortenFullJournal takes checkpoints, and holds up the engine, until the journal is below its limit.
func (c *checkpointer) shortenFullJournal(ctx context.Context) error {
	for len(c.journal) >= c.journalLimit {
		if err := c.await(ctx); err != nil {
			return err
		}
		c.trimJournal()
		if len(c.journal) < c.journalLimit {
			break
		}
		if err := c.saveAndWait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// updateBindings copies the source reader's bindings into the state if they have changed.
func (c *checkpointer) updateBindings(sources *sourcereader.Merge) {
	base := c.state.base
	for i, binding := range base.Bindings {
		if current := sources.Binding(i); current != binding {
			base.Bindings = slices.Clone(base.Bindings) // a checkpoint in flight shares the slice
			base.Bindings[i] = current
			c.stale = true
		}
	}
}

// currentInterval returns the time between checkpoints. It is shorter than
// configured if a source or the sink would otherwise discard what a recovery needs.
func (c *checkpointer) currentInterval(sources *sourcereader.Merge) time.Duration {
	const perRetention = sourcereader.CheckpointsPerRetention
	interval, newest := c.interval, c.handle.State().Checkpoints[0].Position
	if c.sinkMaxAge > 0 {
		interval = min(interval, c.sinkMaxAge/perRetention)
	}
	for i, cursor := range c.state.position.Cursors {
		retention := sources.Retention(i)
		if retention.Age > 0 {
			interval = min(interval, retention.Age/perRetention)
		}
		if retention.Messages > 0 && cursor.Seq > newest.Cursors[i].Seq+retention.Messages/perRetention {
			interval = 0
		}
	}
	if c.noRoom != nil {
		interval = max(interval, minIntervalWithoutRoom)
	}
	return interval
}

// save starts to store whatever is unsaved.
func (c *checkpointer) save(ctx context.Context) error {
	if c.noRoom != nil {
		c.stale, c.noRoom = true, nil
	}
	var store func() error
	switch state, position := c.unsaved(); {
	case state:
		snapshot, err := c.state.snapshot()
		if err != nil {
			return err
		}
		progress := stored.CommitProgress{
			OutputDigest: snapshot.OutputDigest,
			ReplayPath:   stored.ReplayPath{Position: snapshot.Position, Journal: c.journal},
		}
		store = func() error { return c.store(ctx, snapshot, progress) }
		c.stale = false
	case position:
		reached := c.state.position
		store = func() error { return c.handle.Advance(ctx, reached) }
	default:
		return nil
	}
	done := make(chan struct{})
	c.inFlight, c.lastStarted = done, time.Now()
	c.startTask(func() error {
		// If storage is full, keep reading. That may close windows, which makes the next checkpoint smaller.
		if err := store(); errors.Is(err, checkpoint.ErrNoRoom) {
			c.noRoom = err
		} else if err != nil {
			return err
		}
		close(done)
		return nil
	})
	return nil
}

// saveAndWait stores whatever is unsaved. If storage is full, it waits until there is room.
func (c *checkpointer) saveAndWait(ctx context.Context) error {
	return c.handle.UntilRoom(ctx, func() error {
		if err := errors.Join(c.save(ctx), c.await(ctx)); err != nil {
			return err
		}
		return c.noRoom
	})
}

// store uploads a snapshot, waits until its outputs are in the sink, and then makes it the newest checkpoint.
func (c *checkpointer) store(ctx context.Context, snapshot *stored.Checkpoint, progress stored.CommitProgress) (err error) {
	ctx, done := c.observer.startCheckpoint(ctx, len(snapshot.Engine))
	defer func() { done(err) }()
	ref, err := c.handle.Upload(ctx, snapshot)
	if err != nil {
		return err
	}
	c.outbox.skipLinger()
	progress.Sink, err = c.outbox.await(ctx, snapshot.Outputs)
	if err != nil {
		return err
	}
	if err := c.handle.CommitCheckpoint(ctx, ref, progress); err != nil {
		return err
	}
	c.log.DebugContext(ctx, "checkpoint stored",
		"records", snapshot.Position.Handled(), "outputs", snapshot.Outputs, "bytes", len(snapshot.Engine))
	return nil
}

// await waits for the checkpoint in flight, if there is one.
func (c *checkpointer) await(ctx context.Context) error {
	if c.inFlight == nil {
		return nil
	}
	select {
	case <-c.inFlight:
		c.finished()
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
