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
func (h *Host) holder(e *entry) string {
	if !h.alive(e.host) || e.host == h.ID && e.epoch <= e.releasedEpoch {
		return ""
	}
	return e.host
}

// reconcile starts the runs that this host should have, and tells the others to restart or stop.
func (h *Host) reconcile() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.limitShare()
	assignment := h.assignment()
	for key, e := range h.view.runs {
		s, holder := h.slots[key], h.holder(e)
		switch {
		case s == nil:
			if e.def == nil || h.leaving {
				continue
			}
			mayTake := holder == "" && assignment[key] == h.ID && (e.def.Deleted || h.hasCapacity())
			if holder == h.ID || mayTake {
				h.start(key, e, h.newSlot(e))
			}
		case s.runner.Epoch() > 0 && e.epoch > s.runner.Epoch():
			s.send(abandon)
		case h.leaving, e.def == nil, holder == h.ID && assignment[key] != h.ID:
			s.send(release)
		case e.of.position != s.definitionAt && !s.commanded:
			s.next = h.newSlot(e)
			s.send(restart)
		}
	}
}
