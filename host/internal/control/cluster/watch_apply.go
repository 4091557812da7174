package cluster

import (
	"strings"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// applyRecord updates the view with a message of the control stream, and wakes the placement if it may have to act.
func (h *Host) applyRecord(key string, m *jetstream.Message) {
	var affectsPlacement bool
	var err error
	if name, ok := strings.CutPrefix(key, stored.DefinitionPrefix); ok {
		affectsPlacement, err = true, h.applyDefinition(name, m)
	} else if run, ok := strings.CutPrefix(key, stored.StatePrefix); ok {
		affectsPlacement, err = h.applyState(run, m)
	} else {
		affectsPlacement, err = h.applyLease(strings.TrimPrefix(key, stored.LeasePrefix), m)
	}
	if err != nil {
		h.Log.Error("ignoring a record that Wasmark did not write", "subject", m.Subject, "cause", err)
	}
	if affectsPlacement {
		wakeup.Send(h.changed)
	}
}

func (h *Host) applyDefinition(name string, m *jetstream.Message) error {
	def, err := readDefinition(name, m.Data)
	h.view.define(name, def, m.Position())
	h.forgetDeleted(name)
	return err
}

func (h *Host) applyState(key string, m *jetstream.Message) (affectsPlacement bool, err error) {
	u := h.view.unit(key)
	u.position = m.Position()
	state, err := readOwnership(m.Data)
	if err == nil {
		affectsPlacement = u.host != state.host || u.epoch != state.epoch
		if state.checkpoint != u.checkpoint && state.checkpoint.First > h.view.unverified.First {
			h.view.unverified = state.checkpoint
		}
		u.ownership = state
	}
	if u.vacant() {
		name, _ := stored.SplitKey(key)
		h.forgetDeleted(name)
	}
	return affectsPlacement, err
}

// applyMissing removes from the view a definition or a state that the stream no longer has.
func (h *Host) applyMissing(key string) {
	if name, ok := strings.CutPrefix(key, stored.DefinitionPrefix); ok {
		h.view.define(name, nil, jetstream.StreamPosition{})
	} else if u := h.view.runs[strings.TrimPrefix(key, stored.StatePrefix)]; u != nil {
		u.ownership, u.position, u.releasedEpoch = ownership{}, jetstream.StreamPosition{}, 0
	}
	h.forgetDeleted(pipelineOf(key))
}
