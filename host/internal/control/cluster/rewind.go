package cluster

import (
	"strings"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// A stream is rewound when it is restored from a backup, or loses its last writes.

// rewinds counts the times that the host has found one of its own streams rewound.
func (h *Host) rewinds() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.view.rewinds + h.objectRewinds
}

const (
	rewoundMessage = "the host's own stream has lost its newest messages"
	// shownPipelines bounds the names in one line of the log.
	shownPipelines = 20
)

// controlRewound handles a rewind of the control stream. It is called under the lock, after the view has been corrected.
func (h *Host) controlRewound(changed []string) {
	h.view.rewinds++
	h.heartbeatLost = false
	h.Log.Error(rewoundMessage, "stream", h.States.Table.Stream,
		"pipelines_changed", len(changed), "pipelines", strings.Join(changed[:min(len(changed), shownPipelines)], ","),
		"way_on", "the host has read the stream again, and runs what it holds now: repeat the applies, pauses and deletes that were lost")
	for key, u := range h.view.runs {
		// The stream may have lost a release, and the epochs that it has lost will be used again.
		u.releasedEpoch = 0
		s := h.slots[key]
		if s == nil {
			continue
		}
		if epoch := s.runner.Epoch(); epoch > u.epoch || epoch > 0 && epoch == u.epoch && u.host != h.ID {
			s.epochLost = true
			s.send(discard)
		}
	}
	h.saveStateAgain()
}

// saveStateAgain makes every run store again what a rewound stream may have lost. It is called under the lock.
func (h *Host) saveStateAgain() {
	for _, s := range h.slots {
		if s.runner.Status().Phase == runner.Stopped {
			// Clearing this restarts the run, which stores its fatal error again if it meets it again.
			s.definitionAt = jetstream.StreamPosition{}
		} else {
			s.runner.CheckpointNow()
		}
	}
	wakeup.Send(h.changed)
}

// overtakeState is called after a run was fenced. A run gives way when the state has a later revision than its definition.
// If a rewind has lost that revision, every later run would give way too, so this raises the definition's revision above the
// state's. Such a state comes from a host that has not noticed the rewind yet.
func (h *Host) overtakeState(s *slot) {
	if s.runner.Epoch() == 0 {
		return
	}
	name, _ := stored.SplitKey(s.key)
	state, _, err := h.States.Read(h.ctx, s.key)
	var raised bool
	if err == nil {
		raised, err = h.Definitions.Overtake(h.ctx, name, state.Revision, state.Generation)
	}
	if raised {
		s.runner.Log().Error("the revision that the pipeline last ran has been lost, so the stored one follows it under a new number",
			"lost_revision", state.Revision, "way_on", "apply the pipeline's file again")
	} else if err != nil {
		s.runner.Log().Debug("the next run compares the state with the definition", "cause", err)
	}
}
