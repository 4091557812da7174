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
// Only the engine's changes are gathered there: see gathering.go. Uploads run in the
// background, and at most one is in flight. A checkpoint is committed only after all
// of its outputs are in the sink, so a recovery from it never skips an output.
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
	distrusted  bool // the broker may have lost segments, so the next checkpoint must name none of them
	ending      bool // the input has stopped, so someone may be waiting and compaction is left to the next run
	lastStarted time.Time
	gathering   *gathering    // nil unless a checkpoint is taking the engine's changes
	inFlight    chan struct{} // closed when the background task has ended; nil if there is none
	// failure is why the last checkpoint was given up, or nil. It is [checkpoint.ErrNoRoom], or [stored.ErrDamaged]
	// for a segment that the broker has lost. The background task sets it before it closes inFlight.
	failure error

	timer    *time.Timer
	timerDue time.Time
	timerSet bool
}

// minIntervalAfterFailure spaces out the attempts of a pipeline whose checkpoints cannot be stored.
const minIntervalAfterFailure = 5 * time.Second

// journalLimit returns how long the journal may grow. Every marker carries the
// journal, so it must fit into half of the sink's largest message.
func journalLimit(maxMessageSize, sources, buckets int) int {
	const maxEntries, entryBytes, cursorBytes, bucketBytes = 64, 50, 110, 170
	return max(min(maxMessageSize/2/(entryBytes+sources*cursorBytes+buckets*bucketBytes), maxEntries), 1)
}

// stagger brings the first checkpoint forward by a random time. Otherwise
// pipelines that start together would always take their checkpoints together.
func (c *checkpointer) stagger() { c.lastStarted = c.lastStarted.Add(-rand.N(c.interval)) }

// force makes a checkpoint of the whole state due at once, even if nothing has changed.
func (c *checkpointer) force() { c.distrusted, c.lastStarted = true, time.Time{} }

// alwaysDue is closed, so it is always ready to receive from.
var alwaysDue = func() <-chan time.Time {
	closed := make(chan time.Time)
	close(closed)
	return closed
}()

// due returns a channel that receives when saveIfDue should be called again.
func (c *checkpointer) due() <-chan time.Time {
	switch {
	case c.canGather():
		return alwaysDue
	case c.timerSet:
		return c.timer.C
	}
	return nil
}

// finished must be called once inFlight has been seen to be closed.
func (c *checkpointer) finished() {
	c.inFlight = nil
	if c.failure != nil && c.gathering != nil {
		c.gathering.end(c.failure)
		c.gathering = nil
	}
}

// extendPath returns the replay path from the oldest checkpoint to the end of a step.
func (c *checkpointer) extendPath(step *step) *stored.ReplayPath {
	if step.journalFirst != nil {
		c.journal = append(slices.Clip(c.journal), *step.journalFirst)
	}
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
	// After a compaction, only another checkpoint frees the old segments.
	state = c.stale || c.distrusted || len(refs) < 2 || oldest.SegmentsFrom != refs[0].SegmentsFrom || c.movedSince(oldest)
	return state, !slices.Equal(oldest.Position.Cursors, now.position.Cursors)
}

// movedSince reports whether the engine has done anything that a checkpoint lacks.
func (c *checkpointer) movedSince(ref *stored.CheckpointRef) bool {
	return ref.Outputs != c.state.digest.Outputs || ref.Position.Handled() != c.state.position.Handled() ||
		len(stored.JournalSince(c.journal, ref.Position)) > 0 || c.state.tables.HasBuckets() && ref.Position.Clock < c.state.position.Clock
}

// saveIfDue goes on with a checkpoint, or starts one if it is due, and otherwise sets the timer for the next.
func (c *checkpointer) saveIfDue(ctx context.Context, sources *sourcereader.Merge) error {
	if err := c.shortenFullJournal(ctx); err != nil {
		return err
	}
	c.timerSet = false
	c.updateBindings(sources)
	if c.canGather() {
		return c.save(ctx)
	}
	if state, position := c.unsaved(); c.inFlight != nil || !state && !position && c.failure == nil {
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
	if c.failure != nil {
		interval = max(interval, minIntervalAfterFailure)
	}
	return interval
}

// save takes the next turn at storing whatever is unsaved. No background task may be in flight.
func (c *checkpointer) save(ctx context.Context) error {
	if c.gathering == nil {
		switch state, position := c.unsaved(); {
		case state || c.failure != nil:
			c.beginGathering(ctx)
		case position:
			reached := c.state.position
			c.lastStarted = time.Now()
			c.inBackground(func() error { return c.handle.Advance(ctx, reached) })
			return nil
		default:
			return nil
		}
	}
	g := c.gathering
	manifest, err := c.gather()
	if manifest == nil {
		return err
	}
	progress := stored.CommitProgress{
		OutputDigest: manifest.OutputDigest,
		ReplayPath:   stored.ReplayPath{Position: manifest.Position, Journal: c.journal},
	}
	c.inBackground(func() error {
		err := c.store(g, manifest, progress)
		g.end(err)
		return err
	})
	return nil
}

// inBackground starts the one background task.
func (c *checkpointer) inBackground(task func() error) {
	done := make(chan struct{})
	c.inFlight = done
	c.startTask(func() error {
		// If storage is full, keep reading. That may close windows, which makes the next checkpoint smaller.
		switch err := task(); {
		case errors.Is(err, checkpoint.ErrNoRoom):
			c.failure = err
		case errors.Is(err, stored.ErrDamaged):
			c.log.Warn("the broker has lost a segment, so the whole state will be stored again", "cause", err)
			c.failure = err
		case err != nil:
			return err
		}
		close(done)
		return nil
	})
}

// untilStored repeats an attempt at a checkpoint until one is not given up. If storage is full, it waits until there is room.
func (c *checkpointer) untilStored(ctx context.Context, attempt func() error) error {
	for {
		err := c.handle.UntilRoom(ctx, func() error {
			if err := attempt(); err != nil {
				return err
			}
			return c.failure
		})
		if !errors.Is(err, stored.ErrDamaged) {
			return err
		}
	}
}

// saveAndWait stores whatever is unsaved. No background task may be in flight.
func (c *checkpointer) saveAndWait(ctx context.Context) error {
	return c.untilStored(ctx, func() error {
		for {
			if err := errors.Join(c.save(ctx), c.await(ctx)); err != nil || c.gathering == nil {
				return err
			}
		}
	})
}

// snapshot stores the segments of the present state, and returns their manifest for a rebase to store. No background task may
// be in flight.
func (c *checkpointer) snapshot(ctx context.Context) (manifest *stored.Checkpoint, err error) {
	err = c.untilStored(ctx, func() (err error) {
		if c.gathering == nil {
			c.beginGathering(ctx)
		}
		for g := c.gathering; c.gathering != nil && err == nil; {
			manifest, err = c.gather()
			if manifest != nil {
				c.inBackground(func() error {
					err := c.state.chain.Seal(g.ctx, manifest)
					g.end(err)
					return err
				})
			}
			err = errors.Join(err, c.await(ctx))
		}
		return err
	})
	return manifest, err
}

// store uploads the rest of a checkpoint, waits until its outputs are in the sink, and then makes it the newest checkpoint.
func (c *checkpointer) store(g *gathering, manifest *stored.Checkpoint, progress stored.CommitProgress) error {
	ref, err := c.state.chain.Upload(g.ctx, manifest)
	if err != nil {
		return err
	}
	c.outbox.skipLinger()
	progress.Sink, err = c.outbox.await(g.ctx, manifest.Outputs)
	if err != nil {
		return err
	}
	if err := c.handle.CommitCheckpoint(g.ctx, ref, progress); err != nil {
		return err
	}
	c.log.DebugContext(g.ctx, "checkpoint stored", "records", manifest.Position.Handled(), "outputs", manifest.Outputs,
		"bytes", g.written, "segments", len(manifest.Segments))
	return nil
}

// await waits for the background task, if there is one.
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
