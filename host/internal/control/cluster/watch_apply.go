package cluster

import (
	"strings"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// applyRecord updates the view with a message of the control stream, and wakes the placement if it may have to act.
func (w *controlWatch) applyRecord(key string, m *jetstream.Message) {
	var affectsPlacement bool
	var err error
	if name, ok := strings.CutPrefix(key, stored.DefinitionPrefix); ok {
		affectsPlacement, err = true, w.applyDefinition(name, m)
	} else if run, ok := strings.CutPrefix(key, stored.StatePrefix); ok {
		affectsPlacement, err = w.applyState(run, m)
	} else {
		affectsPlacement, err = w.shared.view.applyLease(strings.TrimPrefix(key, stored.LeasePrefix), m)
	}
	if err != nil {
		w.log.Error("ignoring a record that Wasmark did not write", "subject", m.Subject, "cause", err)
	}
	if affectsPlacement {
		wakeup.Send(w.shared.changed)
	}
}

func (w *controlWatch) applyDefinition(name string, m *jetstream.Message) error {
	def, err := readDefinition(name, m.Data)
	w.shared.view.define(name, def, m.Position())
	w.shared.forgetDeleted(name)
	return err
}

func (w *controlWatch) applyState(key string, m *jetstream.Message) (affectsPlacement bool, err error) {
	u := w.shared.view.unit(key)
	u.position = m.Position()
	state, err := readOwnership(m.Data)
	if err == nil {
		affectsPlacement = u.host != state.host || u.epoch != state.epoch
		if state.checkpoint != u.checkpoint && state.checkpoint.First > w.shared.view.unverified.First {
			w.shared.view.unverified = state.checkpoint
		}
		u.ownership = state
	}
	resharded := w.shared.view.followResharding(u.of)
	if u.vacant() || resharded {
		name, _ := stored.SplitKey(key)
		w.shared.forgetDeleted(name)
	}
	return affectsPlacement || resharded, err
}

// applyMissing removes from the view a definition or a state that the stream no longer has.
func (w *controlWatch) applyMissing(key string) {
	if name, ok := strings.CutPrefix(key, stored.DefinitionPrefix); ok {
		w.shared.view.define(name, nil, jetstream.StreamPosition{})
	} else if u := w.shared.view.runs[strings.TrimPrefix(key, stored.StatePrefix)]; u != nil {
		u.ownership, u.position, u.releasedEpoch = ownership{}, jetstream.StreamPosition{}, 0
		w.shared.view.followResharding(u.of)
	}
	w.shared.forgetDeleted(pipelineOf(key))
}
