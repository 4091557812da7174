package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// scan is one consumer's pass over the control stream. Each begins at the
// stream's start, since the stream may have been restored from a backup or have
// lost its last writes, and then gives the same sequences to other messages.
//
// Up to the view's position, a stream with the same history holds only messages
// that the view has, so a reading compares their stamps. A difference proves
// nothing by itself: the consumer may be on a replica that trails, and a record
// may be replaced before the consumer gets to it. So when the reading has come
// to the end, it asks the stream's leader for each record that it has not found
// as the view has it. From then on it takes in each message as it comes.
type scan struct {
	consumer jetstream.Consumer
	stop     context.CancelFunc
	before   jetstream.StreamPosition // the view's position when the reading began
	end      uint64                   // the sequence of the newest definition or state then

	position       jetstream.StreamPosition
	lastDefinition jetstream.StreamPosition
	unconfirmed    map[string]bool // the keys to ask the leader for; nil once it has been asked
	rewound        bool            // the stream is known to have lost messages
}

// watch keeps the view up to date, and ends the host if the control stream is no longer the one created at that time.
func (h *Host) watch(created int64) {
	pauses := retry.NewBackoff(50*time.Millisecond, 500*time.Millisecond)
	for h.ctx.Err() == nil {
		if failure, ok := errors.AsType[*fatal.Error](h.scanControl(&created)); ok {
			h.end(failure)
		}
		_ = pauses.Wait(h.ctx) // the loop's condition sees the end
	}
}

// scanControl lasts for one reading. It updates created when the stream has been restored.
func (h *Host) scanControl(created *int64) error {
	ctx, cancel := context.WithCancel(h.ctx)
	defer cancel()
	var r *scan
	err := h.retrier.Do(ctx, "watch "+h.States.Table.Stream, func() (err error) {
		r, err = h.beginScan(ctx, created)
		return err
	})
	if err != nil {
		return err
	}
	defer r.consumer.Close()
	r.stop = cancel
	for {
		if r.unconfirmed != nil && r.position.Seq >= r.end {
			if err := h.confirm(ctx, r); err != nil {
				return err
			}
		}
		messages, err := r.consumer.Read(ctx)
		for i := 0; err == nil && i < len(messages); i++ {
			err = h.handleMessage(ctx, r, &messages[i])
		}
		h.mu.Lock()
		h.view.notify()
		h.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

func (h *Host) beginScan(ctx context.Context, created *int64) (*scan, error) {
	table, r := h.States.Table, h.newScan()
	info, err := h.Broker.Info(ctx, table.Stream)
	if err != nil {
		return nil, err
	}
	switch {
	case info.Created == *created:
	case info.Msgs == 0:
		return nil, errors.New("the stream has been created again and is still empty, as it is during a restore")
	case !info.Is(*created) && info.Oldest > r.before.Time:
		// A restored stream holds messages that are no newer than those the view has read.
		return nil, &fatal.Error{
			Cause: fmt.Sprintf("stream %s was deleted and created again, and the pipelines went with it", table.Stream),
		}
	}
	*created = info.Created
	r.rewound = info.Last < r.before.Seq

	filters := []string{table.Subject(stored.DefinitionPrefix + "*"), table.Subject(stored.StatePrefix + "*")}
	for _, filter := range filters {
		newest, err := h.Broker.Last(ctx, table.Stream, filter)
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return nil, err
		}
		r.end = max(r.end, newest.Seq)
	}
	r.consumer, err = h.Broker.Consume(ctx, table.Stream, append(filters, table.Subject(stored.LeasePrefix+"*")), 1)
	return r, err
}

// newScan returns a reading that has yet to confirm every definition and state of the view.
func (h *Host) newScan() *scan {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := &scan{before: h.view.position, unconfirmed: map[string]bool{}}
	for name, p := range h.view.pipelines {
		if p.position.Seq != 0 {
			r.unconfirmed[stored.DefinitionPrefix+name] = true
		}
	}
	for key, e := range h.view.runs {
		if e.position.Seq != 0 {
			r.unconfirmed[stored.StatePrefix+key] = true
		}
	}
	return r
}

func (h *Host) handleMessage(ctx context.Context, r *scan, m *jetstream.Message) error {
	key := strings.TrimPrefix(m.Subject, h.States.Table.Subject(""))
	deletion, err := h.forgottenDeletion(ctx, key, m)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	v := &h.view
	r.position = m.Position()
	if strings.HasPrefix(key, stored.DefinitionPrefix) {
		r.lastDefinition = r.position
	}
	if r.unconfirmed == nil {
		v.lastDefinition = r.lastDefinition
	}
	if r.unconfirmed == nil || m.Seq > v.position.Seq {
		v.position = r.position
	}

	switch {
	case strings.HasPrefix(key, stored.LeasePrefix):
		r.rewound = r.rewound || m.Seq == r.before.Seq && m.Time != r.before.Time
		h.applyRecord(key, m)
	case r.unconfirmed == nil || m.Seq > r.before.Seq:
		delete(r.unconfirmed, key)
		h.applyRecord(key, m)
		if deletion != nil {
			h.applyRecord(stored.DefinitionPrefix+pipelineOf(key), deletion)
		}
	case v.agrees(key, m):
		delete(r.unconfirmed, key)
	default:
		r.unconfirmed[key] = true
	}
	return nil
}

// agrees reports whether the view has a message, or has had it and forgotten it.
func (v *view) agrees(key string, m *jetstream.Message) bool {
	if position := v.positionOf(key); position.Seq != 0 {
		return position == m.Position()
	}
	// The view needs a deleted definition for as long as it has a state of that pipeline.
	needed := strings.HasPrefix(key, stored.DefinitionPrefix) && v.pipelines[pipelineOf(key)] != nil
	return !needed && forgettable(key, m)
}

// forgottenDeletion returns the definition of a deleted pipeline that the view has forgotten, if m is a state
// of that pipeline which some host has to erase. A run that was slow to hear of the deletion writes such a state.
func (h *Host) forgottenDeletion(ctx context.Context, key string, m *jetstream.Message) (*jetstream.Message, error) {
	if !strings.HasPrefix(key, stored.StatePrefix) {
		return nil, nil
	}
	name := pipelineOf(key)
	h.mu.Lock()
	known := h.view.pipelines[name] != nil
	h.mu.Unlock()
	if known || forgettable(key, m) {
		return nil, nil
	}
	table, defKey := h.States.Table, stored.DefinitionPrefix+name
	def, err := h.Broker.Last(ctx, table.Stream, table.Subject(defKey))
	if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
		return nil, err
	}
	if err != nil || !forgettable(defKey, &def) {
		return nil, nil //nolint:nilerr // the pipeline has no definition, or the consumer will bring it
	}
	return &def, nil
}

// confirm asks the leader for the records that a reading has not found as the view has them,
// and brings the view into line. The view stays as it is unless every answer comes.
func (h *Host) confirm(ctx context.Context, r *scan) error {
	table := h.States.Table
	for _, key := range slices.Collect(maps.Keys(r.unconfirmed)) {
		r.unconfirmed[stored.DefinitionPrefix+pipelineOf(key)] = true // a state can bring back a pipeline that was forgotten
	}
	found := map[string]*jetstream.Message{}
	for key := range r.unconfirmed {
		m, err := h.Broker.Last(ctx, table.Stream, table.Subject(key))
		if err == nil {
			found[key] = &m
		} else if !errors.Is(err, jetstream.ErrNoMessage) {
			return err
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	v := &h.view
	changed := map[string]bool{}
	// States go first, so that a deleted pipeline's definition is not forgotten before its state is known.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(r.unconfirmed))) {
		switch m := found[key]; {
		case m == nil && v.positionOf(key).Seq != 0:
			h.applyMissing(key)
			changed[pipelineOf(key)] = true
		case m != nil && m.Seq <= r.before.Seq && !v.agrees(key, m): // the consumer brings a later one
			h.applyRecord(key, m)
			changed[pipelineOf(key)] = true
		}
	}
	if r.rewound || h.heartbeatLost || len(changed) > 0 {
		h.controlRewound(slices.Sorted(maps.Keys(changed)))
		v.position = r.position
	}
	r.unconfirmed, v.lastDefinition = nil, r.lastDefinition
	v.scans++
	h.stopScan = r.stop
	v.notify()
	return nil
}

// CatchUp waits until the view has every definition stored so far, through whichever host.
func (h *Host) CatchUp(ctx context.Context) error {
	table := h.Definitions.Table
	for {
		h.mu.Lock()
		seen, scans := h.view.lastDefinition, h.view.scans
		h.mu.Unlock()
		m, err := h.Broker.Last(ctx, table.Stream, table.Subject(stored.DefinitionPrefix+"*"))
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return fmt.Errorf("read %s: %w", table.Stream, err)
		}
		newest := m.Position()
		if newest == seen {
			return nil
		}
		// The newest definition gives way only to a later one, unless the stream has lost it.
		lost := newest.Seq <= seen.Seq
		if lost {
			h.rescan(scans)
		}
		var again bool
		err = h.await(ctx, func() bool {
			again = h.view.scans != scans
			return again || !lost && h.view.lastDefinition.Seq >= newest.Seq
		})
		if err != nil || !again {
			return err
		}
	}
}

// rescan has the stream read from its start, unless another reading has followed those counted.
func (h *Host) rescan(scans uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.view.scans == scans {
		h.stopScan()
	}
}
