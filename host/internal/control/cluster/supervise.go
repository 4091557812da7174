package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

const (
	// stopGrace is how long a run gets to commit and checkpoint when it is told to stop.
	// Cutting it short loses nothing, because the next run recovers.
	stopGrace = 20 * time.Second
	// stuckCheck is how often the host checks whether a stopping run is waiting for the broker, and so will not finish.
	stuckCheck = 100 * time.Millisecond
	// fencedPause follows a run that was fenced. It gives the view time to show the pipeline's new owner.
	fencedPause = 200 * time.Millisecond
	// failedPause follows a run that panicked, so that a bug does not restart it in a tight loop.
	failedPause = time.Second
)

// command tells a slot's supervisor to end the run, and why.
type command int

const (
	restart command = iota + 1 // the definition has changed
	release                    // another host should run it
	abandon                    // another host does run it
	discard                    // the state record has lost the run's epoch
)

// slot is a pipeline or a shard that this host holds or is trying to take.
type slot struct {
	runner       *runner.Runner
	key          string
	definitionAt jetstream.StreamPosition
	deleted      bool
	commands     chan command
	commanded    bool
	next         *slot // the successor, set with the restart command
	epochLost    bool  // a rewind has lost the run's epoch, which another run may get again
}

func (h *Host) newSlot(u *placementUnit) *slot {
	return &slot{
		runner: runner.New(&h.shared, u.def), key: u.def.Key(), deleted: u.def.Deleted, definitionAt: u.of.position,
		commands: make(chan command, 1),
	}
}

// send passes on only the first command, because each one ends the run.
func (s *slot) send(cmd command) {
	if !s.commanded {
		s.commanded = true
		s.commands <- cmd
	}
}

// start fills a slot, and supervises its run on a new goroutine. It is called under the lock.
func (h *Host) start(key string, u *placementUnit, s *slot) {
	h.slots[key] = s
	from := u.host
	if h.alive(from) {
		from = "" // only a dead host's pipeline is taken
	}
	h.loops.Go(func() {
		var kept bool
		returned := h.Guard("run "+key, func() { kept = h.supervise(s, from) })
		if !returned {
			h.sleepWithJitter(failedPause)
		}
		h.Guard("end the run of "+key, func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			// After a panic the pipeline has not been released, so reconcile starts another run here.
			if returned && !kept && !s.epochLost {
				u.releasedEpoch = max(u.releasedEpoch, s.runner.Epoch())
			}
			h.endSlot(key, u, kept)
		})
	})
}

// endSlot removes a slot whose run has ended, and starts its successor if the host has kept the pipeline.
func (h *Host) endSlot(key string, u *placementUnit, kept bool) {
	next := h.slots[key].next
	delete(h.slots, key)
	h.view.notify()
	wakeup.Send(h.changed)
	if kept && !h.leaving && h.ctx.Err() == nil {
		h.start(key, u, next)
		return
	}
	name, _ := stored.SplitKey(key)
	h.forgetDeleted(name)
	if next != nil {
		next.runner.Discard()
	}
}

// supervise runs a slot's pipeline until it is told to stop, and reports whether this host still holds the pipeline. from
// names the dead host from which the pipeline is taken, if any.
func (h *Host) supervise(s *slot, from string) (kept bool) {
	ctx, abort := context.WithCancel(h.ctx)
	defer abort()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = fatal.Guard(func() error {
			if s.deleted {
				name, _ := stored.SplitKey(s.key)
				h.FreeCheckpoints(ctx, name, []string{s.key})
			}
			return s.runner.Run(ctx, from)
		})
	}()

	var cmd command
	select {
	case cmd = <-s.commands:
	case <-done:
		if errors.Is(err, fatal.ErrFenced) {
			s.runner.Log().Debug("pipeline is another run's")
			h.overtakeState(s)
			h.sleepWithJitter(fencedPause)
		}
		if errors.Is(err, fatal.ErrFenced) || s.deleted && err == nil {
			cmd = release
			break
		}
		// The pipeline is paused, stopped or complete. The slot stays, so that this host can report that status.
		select {
		case cmd = <-s.commands:
		case <-h.ctx.Done():
		}
	}
	switch cmd {
	case abandon:
		s.runner.Log().Warn("pipeline taken over by another host")
		abort()
	case discard:
		s.runner.Log().Warn("run ended, since the pipeline's state record has gone back to before it began")
		abort()
	case restart:
		h.Guard("load the plugin of "+s.key, func() { s.next.runner.Warm(h.ctx) })
	case release:
	}
	s.runner.Stop()
	finished := awaitStop(s.runner, done)
	abort()
	<-done
	if cmd == release {
		h.releaseRun(s.runner, finished)
	}
	return cmd == restart
}

// awaitStop waits for a run to end, and reports whether it did in time.
func awaitStop(r *runner.Runner, done <-chan struct{}) bool {
	grace := time.After(stopGrace)
	for {
		select {
		case <-done:
			return true
		case <-grace:
			return false
		case <-time.After(stuckCheck):
			if r.Status().Phase == runner.Waiting {
				return false
			}
		}
	}
}

// releaseRun gives up the ownership of a pipeline, so that another host can take it.
func (h *Host) releaseRun(r *runner.Runner, finished bool) {
	ctx, cancel := context.WithCancel(h.ctx)
	defer cancel()
	h.mu.Lock()
	leaving := h.leaving
	h.mu.Unlock()
	if leaving && !finished {
		// The broker may be unreachable. Give up soon, because the end of the lease also frees the pipeline.
		defer time.AfterFunc(time.Second, cancel).Stop()
	}
	if err := r.Release(ctx); err == nil && r.Epoch() > 0 {
		r.Log().Info("pipeline released")
	}
}
