package cluster

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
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

// leaseKeeper renews this host's lease, and removes the leases of dead hosts.
type leaseKeeper struct {
	shared  *sharedState
	tasks   *tasks
	control *controlWatch
	table   store.Table
	retrier *retry.Retrier
	log     *slog.Logger
	id      string
	options Options
}

func heartbeatInterval(lease time.Duration) time.Duration {
	return min(lease/heartbeatsPerLease, longestHeartbeatInterval)
}

// leaseMessage returns a heartbeat that renews the lease for a time.
func (k *leaseKeeper) leaseMessage(lasts time.Duration) jetstream.Message {
	o := &k.options
	k.shared.mu.Lock()
	l := stored.Lease{Version: stored.LeaseVersion, Name: o.Name, Lasts: lasts, Embedded: o.Embedded, Leaving: k.shared.leaving}
	l.Labels, l.Definitions, l.States = o.Labels, stored.DefinitionVersion, stored.StateVersion
	l.MaxPipelines, l.MaxMemory, l.OutOfMemory = o.Capacity.MaxPipelines, o.Capacity.MaxMemory, k.shared.outOfMemory
	limitTo(&l, k.shared.share)
	k.shared.mu.Unlock()
	m := jetstream.Message{Subject: k.table.Subject(stored.LeasePrefix + k.id), Data: store.Encode(l)}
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

// run sends heartbeats, and does nothing else that could delay one.
func (k *leaseKeeper) run() {
	ticker := time.NewTicker(heartbeatInterval(k.options.Lease))
	defer ticker.Stop()
	var last heartbeat
	for {
		var refusal error
		err := k.retrier.Do(k.tasks.ctx, "renew the lease", func() error {
			ctx, cancel := context.WithTimeout(k.tasks.ctx, max(k.options.Lease/heartbeatsPerLease, time.Second))
			defer cancel()
			err := k.renew(ctx, &last)
			if errors.Is(err, jetstream.ErrStorageFull) {
				// The host stays ready, because operators free storage through its API.
				refusal, err = err, nil
			}
			return err
		})
		if err == nil {
			k.setStorageFull(refusal)
		}
		select {
		case <-ticker.C:
		case <-k.shared.heartbeatNow:
		case <-k.tasks.ctx.Done():
			return
		}
	}
}

// renew stores a heartbeat on condition that the stream still holds the previous one. A conflict reveals that the stream was
// rewound, even if it has grown again since and the consumer has noticed nothing.
func (k *leaseKeeper) renew(ctx context.Context, last *heartbeat) error {
	table, m := k.table, k.leaseMessage(k.options.Lease)
	send := func() error {
		k.shared.mu.Lock()
		next := heartbeat{sent: time.Now(), rewinds: k.shared.view.rewinds}
		k.shared.mu.Unlock()
		m.Swap, m.After = true, last.seq
		seq, err := table.Broker.Publish(ctx, table.Stream, m)
		if err == nil {
			next.seq = seq
			*last = next
		}
		return err
	}
	if err := send(); !errors.Is(err, jetstream.ErrConflict) {
		return err
	}
	newest, err := table.Broker.Last(ctx, table.Stream, m.Subject)
	if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
		return err
	}
	// The stream was rewound if it holds an older heartbeat, or none. A newer one only means that an acknowledgement was
	// lost. Once a whole lease has passed, a missing record proves nothing, because another host may have purged it.
	if newest.Seq < last.seq && (newest.Seq > 0 || time.Since(last.sent) < k.options.Lease) {
		k.control.handleLostHeartbeat(last.rewinds)
	}
	last.seq = newest.Seq
	return send()
}

// setStorageFull records that a heartbeat was refused because the storage is full or, if refusal is nil, that it was stored.
func (k *leaseKeeper) setStorageFull(refusal error) {
	k.shared.mu.Lock()
	defer k.shared.mu.Unlock()
	full := refusal != nil
	k.shared.view.refused = k.shared.view.refused || full
	if full == k.shared.storageFull {
		return
	}
	k.shared.storageFull = full
	k.shared.view.notify()
	if full {
		k.log.Warn("host cannot renew its lease, and keeps its pipelines", "cause", refusal, "way_on", store.StorageFullRemedy)
	} else {
		k.log.Info("host has renewed its lease")
	}
}

// endLease ends the lease at once. If that fails, the lease expires by itself.
func (k *leaseKeeper) endLease() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if _, err := k.table.Broker.Publish(ctx, k.table.Stream, k.leaseMessage(0)); err != nil {
		k.log.Debug("the lease is left to run out", "cause", err)
	}
}

// purgeDeadHosts removes the records of dead hosts. A host without a record counts as dead.
func (k *leaseKeeper) purgeDeadHosts() {
	table := k.table
	for id, seq := range k.forgetDeadHosts() {
		k.log.Info("host gone", "host", id)
		// Purge only up to seq, so that the new heartbeat of a host that has come back is kept.
		if err := table.Broker.Purge(k.tasks.ctx, table.Stream, table.Subject(stored.LeasePrefix+id), seq+1); err != nil {
			k.log.Debug("a dead host's record stays", "host", id, "cause", err)
		}
	}
}

func (k *leaseKeeper) forgetDeadHosts() map[string]uint64 {
	k.shared.mu.Lock()
	defer k.shared.mu.Unlock()
	return k.shared.view.forgetDeadHosts()
}
