package cluster

import (
	"strings"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// A stream is rewound when it is restored from a backup, or loses its last writes.

// rewinds counts the times that the host has found one of its own streams rewound.
func (s *sharedState) rewinds() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view.rewinds + s.objectRewinds
}

const (
	rewoundMessage = "the host's own stream has lost its newest messages"
	// shownPipelines bounds the names in one line of the log.
	shownPipelines = 20
)

// saveStateAgain makes every run store again what a rewound stream may have lost. It is called under the lock.
func (s *sharedState) saveStateAgain() {
	for _, held := range s.slots {
		if held.runner.Status().Phase == runner.Stopped {
			// Clearing this restarts the run, which stores its fatal error again if it meets it again.
			held.definitionAt = jetstream.StreamPosition{}
		} else {
			held.runner.CheckpointNow()
		}
	}
	wakeup.Send(s.changed)
}

// controlRewound handles a rewind of the control stream. It is called under the lock, after the view has been corrected.
func (w *controlWatch) controlRewound(changed []string) {
	w.shared.view.rewinds++
	w.heartbeatLost = false
	w.log.Error(rewoundMessage, "stream", w.table.Stream,
		"pipelines_changed", len(changed), "pipelines", strings.Join(changed[:min(len(changed), shownPipelines)], ","),
		"way_on", "the host has read the stream again, and runs what it holds now: repeat the applies, pauses and deletes that were lost")
	for key, u := range w.shared.view.runs {
		// The stream may have lost a release, and the epochs that it has lost will be used again.
		u.releasedEpoch = 0
		s := w.shared.slots[key]
		if s == nil {
			continue
		}
		if epoch := s.runner.Epoch(); epoch > u.epoch || epoch > 0 && epoch == u.epoch && u.host != w.shared.view.self.id {
			s.epochLost = true
			s.send(discard)
		}
	}
	w.shared.saveStateAgain()
}
