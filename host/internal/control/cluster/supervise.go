package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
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

// supervisor starts and stops the runs on this host, so that they follow the assignment. Each run has a slot.
type supervisor struct {
	shared       *sharedState
	tasks        *tasks
	runHost      *runner.Host
	definitions  definitions.Store
	checkpoints  CheckpointRemover
	maxPipelines int
}

// command tells a slot's goroutine to end the run, and why.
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

func (sv *supervisor) newSlot(u *placementUnit) *slot {
	return &slot{
		runner: runner.New(sv.runHost, u.def), key: u.def.Key(), deleted: u.def.Deleted, definitionAt: u.of.position,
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
func (sv *supervisor) start(key string, u *placementUnit, s *slot) {
	sv.shared.slots[key] = s
	from := u.host
	if sv.shared.view.alive(from) {
		from = "" // only a dead host's pipeline is taken
	}
	sv.tasks.running.Go(func() {
		var kept bool
		returned := sv.tasks.guard("run "+key, func() { kept = sv.supervise(s, from) })
		if !returned {
			sv.tasks.sleepWithJitter(failedPause)
		}
		sv.tasks.guard("end the run of "+key, func() {
			sv.shared.mu.Lock()
			defer sv.shared.mu.Unlock()
			// After a panic the pipeline has not been released, so reconcile starts another run here.
			if returned && !kept && !s.epochLost {
				u.releasedEpoch = max(u.releasedEpoch, s.runner.Epoch())
			}
			sv.endSlot(key, u, kept)
		})
	})
}

// endSlot removes a slot whose run has ended, and starts its successor if the host has kept the pipeline.
func (sv *supervisor) endSlot(key string, u *placementUnit, kept bool) {
	next := sv.shared.slots[key].next
	delete(sv.shared.slots, key)
	sv.shared.view.notify()
	wakeup.Send(sv.shared.changed)
	if kept && !sv.shared.leaving && sv.tasks.ctx.Err() == nil {
		sv.start(key, u, next)
		return
	}
	name, _ := stored.SplitKey(key)
	sv.shared.forgetDeleted(name)
	if next != nil {
		next.runner.Discard()
	}
}

// supervise runs a slot's pipeline until it is told to stop, and reports whether this host still holds the pipeline. from
// names the dead host from which the pipeline is taken, if any.
func (sv *supervisor) supervise(s *slot, from string) (kept bool) {
	ctx, abort := context.WithCancel(sv.tasks.ctx)
	defer abort()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = fatal.Guard(func() error {
			if s.deleted {
				name, _ := stored.SplitKey(s.key)
				sv.checkpoints.RemoveUnused(ctx, name, []string{s.key})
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
			sv.overtakeState(s)
			sv.tasks.sleepWithJitter(fencedPause)
		}
		if errors.Is(err, fatal.ErrFenced) || s.deleted && err == nil {
			cmd = release
			break
		}
		// The pipeline is paused, stopped or complete. The slot stays, so that this host can report that status.
		select {
		case cmd = <-s.commands:
		case <-sv.tasks.ctx.Done():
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
		sv.tasks.guard("load the plugin of "+s.key, func() { s.next.runner.Warm(sv.tasks.ctx) })
	case release:
	}
	s.runner.Stop()
	finished := awaitStop(s.runner, done)
	abort()
	<-done
	if cmd == release {
		sv.releaseRun(s.runner, finished)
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
func (sv *supervisor) releaseRun(r *runner.Runner, finished bool) {
	ctx, cancel := context.WithCancel(sv.tasks.ctx)
	defer cancel()
	sv.shared.mu.Lock()
	leaving := sv.shared.leaving
	sv.shared.mu.Unlock()
	if leaving && !finished {
		// The broker may be unreachable. Give up soon, because the end of the lease also frees the pipeline.
		defer time.AfterFunc(time.Second, cancel).Stop()
	}
	if err := r.Release(ctx); err == nil && r.Epoch() > 0 {
		r.Log().Info("pipeline released")
	}
}

// overtakeState is called after a run was fenced. A run gives way when the state has a later revision than its definition.
// If a rewind has lost that revision, every later run would give way too, so this raises the definition's revision above the
// state's. Such a state comes from a host that has not noticed the rewind yet.
func (sv *supervisor) overtakeState(s *slot) {
	if s.runner.Epoch() == 0 {
		return
	}
	name, _ := stored.SplitKey(s.key)
	state, _, err := sv.runHost.States.Read(sv.tasks.ctx, s.key)
	var raised bool
	if err == nil {
		raised, err = sv.definitions.Overtake(sv.tasks.ctx, name, state.Revision, state.Generation)
	}
	if raised {
		s.runner.Log().Error("the revision that the pipeline last ran has been lost, so the stored one follows it under a new number",
			"lost_revision", state.Revision, "way_on", "apply the pipeline's file again")
	} else if err != nil {
		s.runner.Log().Debug("the next run compares the state with the definition", "cause", err)
	}
}
