package cluster

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const (
	// heartbeatsPerLease lets a lease survive a few lost heartbeats.
	heartbeatsPerLease = 6
	// A host checks the other hosts' leases when it reads its own heartbeat. Theirs may be shorter than its own, so it sends
	// a heartbeat at least this often.
	longestHeartbeatInterval = 2 * time.Second
	// Heartbeats are padded to a multiple of this size. An account that is nearly full refuses
	// messages by their size, and a host whose heartbeats still fit would take the others for dead.
	heartbeatBytes = 512
)

func (h *Host) heartbeatInterval() time.Duration {
	return min(h.Lease/heartbeatsPerLease, longestHeartbeatInterval)
}

// leaseMessage returns a heartbeat that renews the lease for a time.
func (h *Host) leaseMessage(lasts time.Duration) jetstream.Message {
	h.mu.Lock()
	l := stored.Lease{Version: stored.LeaseVersion, Name: h.Name, Lasts: lasts, Embedded: h.Embedded, Leaving: h.leaving}
	l.Labels, l.Definitions, l.States = h.Labels, stored.DefinitionVersion, stored.StateVersion
	l.MaxPipelines, l.MaxMemory, l.OutOfMemory = h.Capacity.MaxPipelines, h.Capacity.MaxMemory, h.outOfMemory
	limitTo(&l, h.share)
	h.mu.Unlock()
	m := jetstream.Message{Subject: h.States.Table.Subject(stored.LeasePrefix + h.ID), Data: store.Encode(l)}
	padding := heartbeatBytes - (len(m.Subject)+len(m.Data))%heartbeatBytes
	m.Data = append(m.Data, bytes.Repeat([]byte(" "), padding)...)
	return m
}

// heartbeat is this host's latest heartbeat that the broker has acknowledged.
type heartbeat struct {
	seq     uint64
	sent    time.Time
	rewinds uint64 // the view's count of rewinds when it was sent
}

// keepLease sends heartbeats, and does nothing else that could delay one.
func (h *Host) keepLease() {
	ticker := time.NewTicker(h.heartbeatInterval())
	defer ticker.Stop()
	var last heartbeat
	for {
		var refusal error
		err := h.retrier.Do(h.ctx, "renew the lease", func() error {
			ctx, cancel := context.WithTimeout(h.ctx, max(h.Lease/heartbeatsPerLease, time.Second))
			defer cancel()
			err := h.renew(ctx, &last)
			if errors.Is(err, jetstream.ErrStorageFull) {
				// The host stays ready, because operators free storage through its API.
				refusal, err = err, nil
			}
			return err
		})
		if err == nil {
			h.setStorageFull(refusal)
		}
		select {
		case <-ticker.C:
		case <-h.heartbeatNow:
		case <-h.ctx.Done():
			return
		}
	}
}

// renew stores a heartbeat on condition that the stream still holds the previous one. A conflict reveals that the stream was
// rewound, even if it has grown again since and the consumer has noticed nothing.
func (h *Host) renew(ctx context.Context, last *heartbeat) error {
	table, m := h.States.Table, h.leaseMessage(h.Lease)
	send := func() error {
		h.mu.Lock()
		next := heartbeat{sent: time.Now(), rewinds: h.view.rewinds}
		h.mu.Unlock()
		m.Swap, m.After = true, last.seq
		seq, err := h.Broker.Publish(ctx, table.Stream, m)
		if err == nil {
			next.seq = seq
			*last = next
		}
		return err
	}
	if err := send(); !errors.Is(err, jetstream.ErrConflict) {
		return err
	}
	newest, err := h.Broker.Last(ctx, table.Stream, m.Subject)
	if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
		return err
	}
	// The stream was rewound if it holds an older heartbeat, or none. A newer one only means that an acknowledgement was
	// lost. Once a whole lease has passed, a missing record proves nothing, because another host may have purged it.
	if newest.Seq < last.seq && (newest.Seq > 0 || time.Since(last.sent) < h.Lease) {
		h.handleLostHeartbeat(last)
	}
	last.seq = newest.Seq
	return send()
}

// handleLostHeartbeat starts a new scan of the control stream, unless a scan has already found the rewind.
func (h *Host) handleLostHeartbeat(lost *heartbeat) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.view.rewinds == lost.rewinds {
		h.heartbeatLost = true
		h.stopScan()
	}
}

// setStorageFull records that a heartbeat was refused because the storage is full or, if refusal is nil, that it was stored.
func (h *Host) setStorageFull(refusal error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	full := refusal != nil
	h.view.refused = h.view.refused || full
	if full == h.storageFull {
		return
	}
	h.storageFull = full
	h.view.notify()
	if full {
		h.Log.Warn("host cannot renew its lease, and keeps its pipelines", "cause", refusal, "way_on", store.StorageFullRemedy)
	} else {
		h.Log.Info("host has renewed its lease")
	}
}

// endLease ends the lease at once. If that fails, the lease expires by itself.
func (h *Host) endLease() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if _, err := h.Broker.Publish(ctx, h.States.Table.Stream, h.leaseMessage(0)); err != nil {
		h.Log.Debug("the lease is left to run out", "cause", err)
	}
}
