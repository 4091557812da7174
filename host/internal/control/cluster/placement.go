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
func (h *Host) place() {
	wakeup.Send(h.changed)
	for {
		select {
		case <-h.changed:
			began := time.Now()
			h.reconcile()
			_ = retry.Sleep(h.ctx, min(pauseFactor*time.Since(began), longestPause)) // the select sees that the host has stopped
		case <-h.ctx.Done():
			return
		}
	}
}

// holder returns the live host that holds a pipeline, or "".
func (h *Host) holder(u *placementUnit) string {
	if !h.alive(u.host) || u.host == h.ID && u.epoch <= u.releasedEpoch {
		return ""
	}
	return u.host
}

// reconcile starts the runs that this host should have, and tells the others to restart or stop.
func (h *Host) reconcile() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.limitShare()
	assignment := h.assignment()
	for key, u := range h.view.runs {
		s, holder := h.slots[key], h.holder(u)
		switch {
		case s == nil:
			if u.def == nil || h.leaving {
				continue
			}
			mayTake := holder == "" && assignment[key] == h.ID && (u.def.Deleted || h.hasCapacity())
			if holder == h.ID || mayTake {
				h.start(key, u, h.newSlot(u))
			}
		case s.runner.Epoch() > 0 && u.epoch > s.runner.Epoch():
			s.send(abandon)
		case h.leaving, u.def == nil, holder == h.ID && assignment[key] != h.ID:
			s.send(release)
		case u.of.position != s.definitionAt && !s.commanded:
			s.next = h.newSlot(u)
			s.send(restart)
		}
	}
}
