package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// controlWatch follows the control stream into the view, and notices when the stream is rewound.
type controlWatch struct {
	shared  *sharedState
	tasks   *tasks
	table   store.Table
	retrier *retry.Retrier
	log     *slog.Logger

	// The shared lock covers these, because they change together with the view's counts of scans and rewinds.
	stopScan      context.CancelFunc // ends the latest scan that has caught up, so that a new one begins
	heartbeatLost bool               // the control stream was rewound, and has not been scanned again yet
}

// scan is one consumer's pass over the control stream. Every scan begins at the start of the stream, because the stream may
// have been rewound, and then uses the same sequences for other messages.
//
// If the history is unchanged, every message up to the view's position is one that the view has, so the scan compares their
// sequences and times. A difference alone proves nothing: the consumer may read from a replica that lags, and a record may
// be replaced before the consumer reaches it. So once the scan has caught up, it asks the stream's leader for each record
// that differed or did not come. After that, it applies each message as it arrives.
type scan struct {
	consumer jetstream.Consumer
	stop     context.CancelFunc
	before   jetstream.StreamPosition // the view's position when the scan began
	end      uint64                   // the sequence of the newest definition or state then

	position       jetstream.StreamPosition
	lastDefinition jetstream.StreamPosition
	unconfirmed    map[string]bool // the keys to ask the leader for; nil once it has been asked
	rewound        bool            // the stream is known to have lost messages
}

// run keeps the view up to date. created is the control stream's creation time. If the stream is deleted and created
// again, run stops the host.
func (w *controlWatch) run(created int64) {
	pauses := retry.NewBackoff(50*time.Millisecond, 500*time.Millisecond)
	for w.tasks.ctx.Err() == nil {
		if failure, ok := errors.AsType[*fatal.Error](w.scanControl(&created)); ok {
			w.tasks.end(failure)
		}
		_ = pauses.Wait(w.tasks.ctx) // the loop's condition sees that the host has stopped
	}
}

// scanControl runs one scan until it fails or is stopped. It updates created when the stream has been restored.
func (w *controlWatch) scanControl(created *int64) error {
	ctx, cancel := context.WithCancel(w.tasks.ctx)
	defer cancel()
	var r *scan
	err := w.retrier.Do(ctx, "watch "+w.table.Stream, func() (err error) {
		r, err = w.beginScan(ctx, created)
		return err
	})
	if err != nil {
		return err
	}
	defer r.consumer.Close()
	r.stop = cancel
	for {
		if r.unconfirmed != nil && r.position.Seq >= r.end {
			if err := w.confirm(ctx, r); err != nil {
				return err
			}
		}
		messages, err := r.consumer.Read(ctx)
		for i := 0; err == nil && i < len(messages); i++ {
			err = w.handleMessage(ctx, r, &messages[i])
		}
		w.shared.mu.Lock()
		w.shared.view.notify()
		w.shared.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

func (w *controlWatch) beginScan(ctx context.Context, created *int64) (*scan, error) {
	table, r := w.table, w.newScan()
	info, err := table.Broker.Info(ctx, table.Stream)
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
		newest, err := table.Broker.Last(ctx, table.Stream, filter)
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return nil, err
		}
		r.end = max(r.end, newest.Seq)
	}
	r.consumer, err = table.Broker.Consume(ctx, table.Stream, append(filters, table.Subject(stored.LeasePrefix+"*")), 1)
	return r, err
}

// newScan returns a scan for which every definition and state of the view is still unconfirmed.
func (w *controlWatch) newScan() *scan {
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	r := &scan{before: w.shared.view.position, unconfirmed: map[string]bool{}}
	for name, p := range w.shared.view.pipelines {
		if p.position.Seq != 0 {
			r.unconfirmed[stored.DefinitionPrefix+name] = true
		}
	}
	for key, u := range w.shared.view.runs {
		if u.position.Seq != 0 {
			r.unconfirmed[stored.StatePrefix+key] = true
		}
	}
	return r
}

func (w *controlWatch) handleMessage(ctx context.Context, r *scan, m *jetstream.Message) error {
	key := strings.TrimPrefix(m.Subject, w.table.Subject(""))
	deletion, err := w.forgottenDeletion(ctx, key, m)
	if err != nil {
		return err
	}
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	v := &w.shared.view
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
		w.applyRecord(key, m)
	case r.unconfirmed == nil || m.Seq > r.before.Seq:
		delete(r.unconfirmed, key)
		w.applyRecord(key, m)
		if deletion != nil {
			w.applyRecord(stored.DefinitionPrefix+pipelineOf(key), deletion)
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

// forgottenDeletion handles a state that is written after its pipeline was deleted and dropped from the view, by a run that
// heard of the deletion late. If m is such a state, it returns the deleted definition, so that some host erases the state.
func (w *controlWatch) forgottenDeletion(ctx context.Context, key string, m *jetstream.Message) (*jetstream.Message, error) {
	if !strings.HasPrefix(key, stored.StatePrefix) {
		return nil, nil
	}
	name := pipelineOf(key)
	w.shared.mu.Lock()
	known := w.shared.view.pipelines[name] != nil
	w.shared.mu.Unlock()
	if known || forgettable(key, m) {
		return nil, nil
	}
	table, defKey := w.table, stored.DefinitionPrefix+name
	def, err := table.Broker.Last(ctx, table.Stream, table.Subject(defKey))
	if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
		return nil, err
	}
	if err != nil || !forgettable(defKey, &def) {
		return nil, nil //nolint:nilerr // the pipeline has no definition, or the consumer will bring it
	}
	return &def, nil
}

// confirm asks the stream's leader for the scan's unconfirmed records, and corrects the view. If any request fails, the view
// is left unchanged.
func (w *controlWatch) confirm(ctx context.Context, r *scan) error {
	table := w.table
	for _, key := range slices.Collect(maps.Keys(r.unconfirmed)) {
		r.unconfirmed[stored.DefinitionPrefix+pipelineOf(key)] = true // a state can bring back a pipeline that was forgotten
	}
	found := map[string]*jetstream.Message{}
	for key := range r.unconfirmed {
		m, err := table.Broker.Last(ctx, table.Stream, table.Subject(key))
		if err == nil {
			found[key] = &m
		} else if !errors.Is(err, jetstream.ErrNoMessage) {
			return err
		}
	}

	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	v := &w.shared.view
	changed := map[string]bool{}
	// States go first, so that a deleted pipeline's definition is not forgotten before its state is known.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(r.unconfirmed))) {
		switch m := found[key]; {
		case m == nil && v.positionOf(key).Seq != 0:
			w.applyMissing(key)
			changed[pipelineOf(key)] = true
		case m != nil && m.Seq <= r.before.Seq && !v.agrees(key, m): // the consumer brings a later one
			w.applyRecord(key, m)
			changed[pipelineOf(key)] = true
		}
	}
	if r.rewound || w.heartbeatLost || len(changed) > 0 {
		w.controlRewound(slices.Sorted(maps.Keys(changed)))
		v.position = r.position
	}
	r.unconfirmed, v.lastDefinition = nil, r.lastDefinition
	v.scans++
	w.stopScan = r.stop
	v.notify()
	return nil
}

// catchUp waits until the view has every definition that any host has stored so far.
func (w *controlWatch) catchUp(ctx context.Context) error {
	table := w.table
	for {
		w.shared.mu.Lock()
		seen, scans := w.shared.view.lastDefinition, w.shared.view.scans
		w.shared.mu.Unlock()
		m, err := table.Broker.Last(ctx, table.Stream, table.Subject(stored.DefinitionPrefix+"*"))
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
			return fmt.Errorf("read %s: %w", table.Stream, err)
		}
		newest := m.Position()
		if newest == seen {
			return nil
		}
		// The sequence of the newest definition can only rise, unless the stream was rewound.
		lost := newest.Seq <= seen.Seq
		if lost {
			w.rescan(scans)
		}
		var again bool
		err = w.shared.await(ctx, func() bool {
			again = w.shared.view.scans != scans
			return again || !lost && w.shared.view.lastDefinition.Seq >= newest.Seq
		})
		if err != nil || !again {
			return err
		}
	}
}

// rescan starts a new scan, unless one has been completed since the caller read the count.
func (w *controlWatch) rescan(scans uint64) {
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	if w.shared.view.scans == scans {
		w.stopScan()
	}
}

// handleLostHeartbeat starts a new scan of the control stream, unless a scan has already found the rewind. rewinds is
// the view's count when the lost heartbeat was sent.
func (w *controlWatch) handleLostHeartbeat(rewinds uint64) {
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	if w.shared.view.rewinds == rewinds {
		w.heartbeatLost = true
		w.stopScan()
	}
}
