package cluster

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// Each reconcile goes through every pipeline. The host then pauses for pauseFactor times as long as that took, up to
// longestPause, so that thousands of changes are handled in a few passes.
const pauseFactor, longestPause = 20, 250 * time.Millisecond

// place calls reconcile whenever the view changes.
func (sv *supervisor) place() {
	wakeup.Send(sv.shared.changed)
	for {
		select {
		case <-sv.shared.changed:
			began := time.Now()
			sv.reconcile()
			_ = retry.Sleep(sv.tasks.ctx, min(pauseFactor*time.Since(began), longestPause)) // the select sees that the host has stopped
		case <-sv.tasks.ctx.Done():
			return
		}
	}
}

// reconcile starts the runs that this host should have, and tells the others to restart or stop.
func (sv *supervisor) reconcile() {
	sv.shared.mu.Lock()
	defer sv.shared.mu.Unlock()
	sv.shared.limitShare()
	assignment := sv.shared.view.assignment(sv.shared.candidates())
	for key, u := range sv.shared.view.runs {
		s, holder := sv.shared.slots[key], sv.shared.view.holder(u)
		switch {
		case s == nil:
			if u.def == nil || sv.shared.leaving {
				continue
			}
			mayTake := holder == "" && assignment[key] == sv.runHost.ID && (u.def.Deleted || u.handedOver() || sv.hasCapacity())
			if holder == sv.runHost.ID || mayTake {
				sv.start(key, u, sv.newSlot(u))
			}
		case s.runner.Epoch() > 0 && u.epoch > s.runner.Epoch():
			s.send(abandon)
		case sv.shared.leaving, u.def == nil, holder == sv.runHost.ID && assignment[key] != sv.runHost.ID:
			s.send(release)
		case (u.of.position != s.definitionAt || u.def.Deleted != s.deleted) && !s.commanded:
			s.next = sv.newSlot(u)
			s.send(restart)
		}
	}
}

// hasCapacity counts the host's own slots, because the view may not show the runs that it has just started.
func (sv *supervisor) hasCapacity() bool {
	held, most := len(sv.shared.slots), runLimit(sv.maxPipelines)
	if held >= most {
		for key := range sv.shared.slots {
			if sv.shared.view.runs[key].handedOver() {
				held--
			}
		}
	}
	return !sv.shared.outOfMemory && held < most
}
