package runner

import (
	"context"
	"time"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// gathering is a checkpoint that is taking the engine's changes.
//
// It takes them in turns between steps, and stops whenever a segment is full until that has been uploaded. Input goes on
// meanwhile, so an entry may be taken several times. The checkpoint stands at the moment when no change is left.
type gathering struct {
	ctx  context.Context // holds the checkpoint's span
	done func(size int64, err error)

	written   int64 // the bytes that it has taken
	holdAfter int64 // past this many, it is not catching up with the input
	lastTurn  time.Time
}

const (
	// longestTurn bounds how long a checkpoint keeps a step waiting, apart from its last slice.
	longestTurn = 5 * time.Millisecond
	// A checkpoint holds the input once it has taken this many times the state that it began with, and this many segments.
	holdAfterStates, holdAfterSegments = 3, 4
)

func (g *gathering) end(err error) { g.done(g.written, err) }

// beginGathering starts a checkpoint. It compacts, by taking the whole state again, if the segments hold too much that is outdated.
func (c *checkpointer) beginGathering(ctx context.Context) {
	chain, engine := c.state.chain, c.state.engine
	live := engine.SavedBytes()
	g := &gathering{holdAfter: max(holdAfterStates*live, holdAfterSegments*int64(chain.Sizes().Segment)), lastTurn: time.Now()}
	g.ctx, g.done = c.observer.startCheckpoint(ctx)
	chain.DropExpired(engine.Expired())
	mayCompact := !c.ending && c.movedSince(&c.handle.State().Checkpoints[0])
	compact := chain.HasSegments() && (c.distrusted || mayCompact && chain.WorthCompacting(live))
	if compact {
		c.log.DebugContext(g.ctx, "checkpoint compacting", "bytes", live)
	}
	if compact || !chain.HasSegments() {
		chain.Restart(live)
		engine.SaveAllAgain()
	}
	c.gathering, c.distrusted, c.failure, c.lastStarted = g, false, nil, g.lastTurn
}

// canGather reports whether a checkpoint is ready for its next turn.
func (c *checkpointer) canGather() bool { return c.gathering != nil && c.inFlight == nil }

// holdsInput reports whether the next step has to wait, because the input changes the state faster than it can be stored.
func (c *checkpointer) holdsInput() bool {
	return c.gathering != nil && c.gathering.written > c.gathering.holdAfter
}

// gather takes one turn. If no change is left, it ends the gathering and returns the manifest, which lacks only its keyed state.
//
// A turn lasts as long as the time since the one before, so that a busy input cannot starve the checkpoint.
func (c *checkpointer) gather() (*stored.Checkpoint, error) {
	g, chain, engine := c.gathering, c.state.chain, c.state.engine
	until := time.Now().Add(min(time.Since(g.lastTurn), longestTurn))
	defer func() { g.lastTurn = time.Now() }()
	for !chain.Full() {
		entries, more, err := engine.SaveChanges(chain.Pending, chain.Sizes().Slice)
		if err != nil {
			return nil, err
		}
		g.written += int64(len(entries) - len(chain.Pending))
		chain.Pending = entries
		if !more {
			return c.endGathering()
		}
		if !time.Now().Before(until) {
			return nil, nil
		}
	}
	c.inBackground(func() error { return chain.MakeRoom(g.ctx) })
	return nil, nil
}

func (c *checkpointer) endGathering() (*stored.Checkpoint, error) {
	manifest, err := c.state.manifest()
	if err != nil {
		return nil, err
	}
	c.state.chain.DropExpired(c.state.engine.Expired())
	c.gathering.written += int64(len(manifest.Engine))
	c.gathering, c.stale = nil, false
	if !c.distrusted {
		c.lastStarted = time.Now() // so that the input has a whole interval to itself after a long checkpoint
	}
	return manifest, nil
}
