package fleet

import (
	"context"
	"encoding/json"
	"time"

	"github.com/wasmark/wasmark/host/internal/checkpoint"
	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/stream"
)

const (
	leaseVersion = 1
	leasePrefix  = "host."
	// beatsPerLease lets a lease survive a few lost heartbeats.
	beatsPerLease = 6
	// A host looks at the others' leases when its own heartbeat comes back, and theirs may be shorter.
	slowestBeat = 2 * time.Second
)

// lease is a host's record. One covers all of its pipelines, so that thousands cost no more than one.
type lease struct {
	Version  int               `json:"version"`
	Name     string            `json:"name"`
	Lasts    time.Duration     `json:"lasts_ns"`
	Embedded bool              `json:"embedded,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// The newest formats that it reads.
	Definitions int  `json:"definitions"`
	States      int  `json:"states"`
	Leaving     bool `json:"leaving,omitempty"` // it is handing its pipelines over

	Capacity
	OutOfMemory bool `json:"out_of_memory,omitempty"` // it uses MaxMemory or more
}

// suits reports whether the host can run a pipeline, and may.
func (l *lease) suits(e *entry) bool {
	for name, value := range e.def.Placement {
		if own, labelled := l.Labels[name]; !e.def.Deleted && (!labelled || own != value) {
			return false
		}
	}
	return e.def.Version <= l.Definitions && e.format <= l.States
}

// peer is a host as the view has it.
type peer struct {
	lease
	seq  uint64
	time int64
}

func (h *Host) renew(ctx context.Context, lasts time.Duration) error {
	h.mu.Lock()
	l := lease{Version: leaseVersion, Name: h.Name, Lasts: lasts, Embedded: h.Embedded, Leaving: h.leaving}
	l.Labels, l.Definitions, l.States = h.Labels, registry.DefinitionVersion, checkpoint.StateVersion
	l.Capacity, l.OutOfMemory = h.Capacity, h.outOfMemory
	h.mu.Unlock()
	table := h.States.Table
	_, err := h.Broker.Publish(ctx, table.Stream, stream.Message{Subject: table.Subject(leasePrefix + h.ID), Data: stream.Encode(l)})
	return err
}

func (h *Host) keepLease() {
	ticker := time.NewTicker(min(h.Lease/beatsPerLease, slowestBeat))
	defer ticker.Stop()
	for {
		h.weigh()
		err := h.waits.Retry(h.life, "renew the lease", func() error {
			ctx, cancel := context.WithTimeout(h.life, max(h.Lease/beatsPerLease, time.Second))
			defer cancel()
			return h.renew(ctx, h.Lease)
		})
		if err != nil {
			return
		}
		h.buryPeers()
		select {
		case <-ticker.C:
		case <-h.beat:
		case <-h.life.Done():
			return
		}
	}
}

// resign ends the lease now. If that fails, it runs out.
func (h *Host) resign() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := h.renew(ctx, 0); err != nil {
		h.Log.Debug("the lease is left to run out", "cause", err)
	}
}

func (h *Host) noteLease(id string, m *stream.Message) (matters bool, err error) {
	p := &peer{seq: m.Seq, time: m.Time}
	if err := json.Unmarshal(m.Data, &p.lease); err != nil {
		return false, err
	}
	v, before := &h.view, h.view.peers[id]
	matters = before == nil || !h.alive(id) || before.Leaving != p.Leaving || before.Lasts != p.Lasts || before.OutOfMemory != p.OutOfMemory
	if v.peers[id] = p; id != h.ID {
		return matters, nil
	}
	if v.now != 0 && m.Time-v.now > int64(h.Lease/2) {
		v.resumed = m.Time
	}
	v.now = m.Time
	for id := range v.peers {
		matters = matters || !h.alive(id)
	}
	return matters, nil
}

// alive judges a lease by the broker's clock alone, and only as far as this
// host's own heartbeats get through. After a break, the others get half a lease
// to come back too: the broker may have been away for everyone.
func (h *Host) alive(id string) bool {
	p := h.view.peers[id]
	switch {
	case id == h.ID:
		return true
	case p == nil, p.Lasts == 0:
		return false
	case p.Embedded && h.Embedded: // only one process can have the broker's files open
		return false
	}
	return h.view.now <= max(p.time+int64(p.Lasts), h.view.resumed+int64(p.Lasts/2))
}

// buryPeers removes the records of dead hosts. A host without a record counts as dead.
func (h *Host) buryPeers() {
	dead := map[string]uint64{}
	h.mu.Lock()
	for id, p := range h.view.peers {
		if h.view.now != 0 && !h.alive(id) {
			dead[id] = p.seq
			delete(h.view.peers, id)
		}
	}
	h.mu.Unlock()
	table := h.States.Table
	for id, seq := range dead {
		h.Log.Info("host gone", "host", id)
		// Bounded by seq, so that a heartbeat of a host that has come back stays.
		if err := h.Broker.Purge(h.life, table.Stream, table.Subject(leasePrefix+id), seq+1); err != nil {
			h.Log.Debug("a dead host's record stays", "host", id, "cause", err)
		}
	}
}
