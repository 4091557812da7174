package cluster

import (
	"encoding/json"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// canRun reports whether the host has the labels that a pipeline asks for, and can read its records.
func (p *peer) canRun(u *placementUnit) bool {
	for name, value := range u.def.Placement {
		if own, labelled := p.Labels[name]; !u.def.Deleted && (!labelled || own != value) {
			return false
		}
	}
	format := u.format
	if u.position.Seq == 0 && u.def.Generation > 1 {
		// An earlier pipeline of this name may have left a state that the view has dropped and that older hosts cannot read.
		format = stored.StateVersion
	}
	return u.def.Version <= p.Definitions && format <= p.States
}

// peer is a host's latest lease, with the sequence and time of its message.
type peer struct {
	stored.Lease
	seq  uint64
	time int64
}

func (v *view) applyLease(id string, m *jetstream.Message) (affectsPlacement bool, err error) {
	p := &peer{seq: m.Seq, time: m.Time}
	if err := json.Unmarshal(m.Data, &p.Lease); err != nil {
		return false, err
	}
	before := v.peers[id]
	if before != nil && m.Seq <= before.seq && m.Time <= before.time {
		return false, nil // a rewound stream has brought back an old heartbeat
	}
	affectsPlacement = before == nil || !v.alive(id) || before.Leaving != p.Leaving || before.Lasts != p.Lasts ||
		before.OutOfMemory != p.OutOfMemory
	v.peers[id] = p
	if id != v.self.id {
		return affectsPlacement, nil
	}
	if v.refused || v.now != 0 && m.Time-v.now > int64(v.self.lease/2) {
		v.resumed = m.Time
	}
	v.now, v.refused = m.Time, false
	for id := range v.peers {
		affectsPlacement = affectsPlacement || !v.alive(id)
	}
	return affectsPlacement, nil
}

// alive reports whether a host's lease is still valid. It uses only the broker's clock, as seen in this host's own latest
// heartbeat, so a host that is cut off never takes the others for dead.
//
// After a gap in its own heartbeats, this host gives the others half a lease to renew theirs, because the broker may have
// been down or full for all of them.
func (v *view) alive(id string) bool {
	p := v.peers[id]
	switch {
	case id == v.self.id:
		return true
	case p == nil, p.Lasts == 0:
		return false
	case p.Embedded && v.self.embedded: // only one process can have the broker's files open
		return false
	}
	return v.now <= max(p.time+int64(p.Lasts), v.resumed+int64(p.Lasts/2))
}

// forgetDeadHosts takes the dead hosts out of the view, and returns the sequence of each one's last heartbeat.
func (v *view) forgetDeadHosts() map[string]uint64 {
	dead := map[string]uint64{}
	for id, p := range v.peers {
		if v.now != 0 && !v.alive(id) {
			dead[id] = p.seq
			delete(v.peers, id)
		}
	}
	return dead
}

// holder returns the live host that holds a pipeline, or "".
func (v *view) holder(u *placementUnit) string {
	if !v.alive(u.host) || u.host == v.self.id && u.epoch <= u.releasedEpoch {
		return ""
	}
	return u.host
}
