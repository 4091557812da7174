// Package cluster lets several hosts share the pipelines. Each host renews a lease (heartbeat.go), follows the control
// stream into a view (watch.go, view.go), works out which pipelines are its share (placement.go, assign.go), and supervises
// their runs (supervise.go). There is no leader: every host computes the same assignment from the same records.
//
// Leases only decide which host tries to run a pipeline. Packages checkpoint and sinkwriter decide whose results count, so a
// wrong guess here costs a recovery and never a result.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/wakeup"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// Options configure a Host.
type Options struct {
	Broker      jetstream.Broker
	Runtime     *sandbox.Runtime
	Log         *slog.Logger
	Instruments runner.Instruments

	Name     string
	Labels   map[string]string // for placement
	Capacity Capacity
	Embedded bool // the broker runs in this process
	Prefix   string
	Replicas int

	Lease              time.Duration
	CheckpointInterval time.Duration
}

// Host runs pipelines until it is closed.
type Host struct {
	Options
	ID          string // the name, and a suffix that is new at each start
	Definitions definitions.Store
	Plugins     pluginstore.Store
	States      checkpoint.Store

	shared  runner.Host
	modules moduleCache
	retrier retry.Retrier

	ctx          context.Context
	end          context.CancelCauseFunc
	loops        sync.WaitGroup
	changed      chan struct{} // wakes the placement
	heartbeatNow chan struct{} // asks for a heartbeat ahead of time

	mu      sync.Mutex
	view    view
	slots   map[string]*slot // by key
	leaving bool

	stopScan      context.CancelFunc // ends the latest scan that has caught up, so that a new one begins
	heartbeatLost bool               // the control stream was rewound, and has not been scanned again yet
	objectRewinds uint64
	storageFull   bool // the latest heartbeat was refused because the storage is full

	outOfMemory        bool
	slotsAtMemoryCheck int
	share              int // see limitShare
}

// Start joins the cluster. It returns once the host has read the control stream to its end.
func Start(ctx context.Context, o Options) (*Host, error) {
	own := OwnStreams(o.Prefix, o.Replicas)
	table := store.Table{Broker: o.Broker, Stream: own[0].Name}
	objects := store.Objects{Broker: o.Broker, Stream: own[1].Name}
	h := &Host{
		Options:      o,
		ID:           output.Token(o.Name) + "-" + strings.ToLower(rand.Text()[:6]),
		Definitions:  definitions.Store{Table: table},
		Plugins:      pluginstore.Store{Table: table, Objects: objects},
		States:       checkpoint.Store{Table: table, Objects: objects},
		changed:      make(chan struct{}, 1),
		heartbeatNow: make(chan struct{}, 1),
		view:         newView(),
		slots:        map[string]*slot{},

		stopScan: func() {},
	}
	if h.Capacity.MaxMemory == 0 {
		h.Capacity.MaxMemory = defaultMaxMemory()
	}
	h.shared = runner.Host{
		Instruments: o.Instruments, ID: h.ID, Broker: o.Broker, States: h.States, Sinks: &sinkwriter.Sinks{Broker: o.Broker},
		Parse: h.parse, Open: h.openPlugin, CheckpointInterval: o.CheckpointInterval, Log: o.Log,
	}
	h.retrier.OnChange = func(step string, cause error) {
		if cause != nil {
			o.Log.Warn("host waiting", "step", step, "cause", cause)
		} else {
			o.Log.Info("host resumed", "step", step)
		}
	}
	control, err := h.ensureStream(ctx, own[0])
	if err != nil {
		return nil, err
	}
	stored, err := h.ensureStream(ctx, own[1])
	if err != nil {
		return nil, err
	}

	h.ctx, h.end = context.WithCancelCause(context.WithoutCancel(ctx))
	h.checkMemory()
	h.startLoop("renew the lease", h.keepLease)
	h.startLoop("watch "+table.Stream, func() { h.watch(control.Created) })
	// A host also starts while the storage is full, so that people can delete pipelines through it.
	err = h.await(ctx, func() bool { return h.view.scans > 0 && (h.storageFull || h.view.now != 0 && h.shareIsPublished()) })
	if err != nil {
		h.end(err)
		h.loops.Wait()
		return nil, err
	}
	h.startLoop("place pipelines", h.place)
	h.startPeriodic("measure memory", h.checkMemory)
	h.startPeriodic("remove dead hosts", h.purgeDeadHosts)
	watch := &objectWatch{host: h, last: stored.End()}
	h.startPeriodic("watch "+objects.Stream, watch.probe)
	return h, nil
}

// Context returns a context that ends when the host stops.
func (h *Host) Context() context.Context { return h.ctx }

// Failed returns a channel that is closed if the host cannot go on. Close then returns the cause.
func (h *Host) Failed() <-chan struct{} { return h.ctx.Done() }

// ConnError says why the host cannot reach its own streams, or is empty.
func (h *Host) ConnError() string { return h.retrier.Reason() }

// closeTimeout is the longest that Close waits for the runs, even when the broker cannot be reached.
const closeTimeout = stopGrace + 5*time.Second

var errClosed = errors.New("the host has stopped")

// Close hands the pipelines over: each commits what it has read, takes a
// checkpoint and is released.
func (h *Host) Close() error {
	h.mu.Lock()
	h.leaving = true
	h.mu.Unlock()
	wakeup.Send(h.heartbeatNow)
	wakeup.Send(h.changed)

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := h.await(ctx, func() bool { return len(h.slots) == 0 }); errors.Is(err, context.DeadlineExceeded) {
		h.Log.Warn("some pipelines were not handed over; their next host recovers them")
	}
	h.end(errClosed)
	h.loops.Wait()
	h.endLease()
	if err := context.Cause(h.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// await waits until done returns true. It calls done under the lock, each time that the view or the slots change.
func (h *Host) await(ctx context.Context, done func() bool) error {
	for {
		h.mu.Lock()
		ok, next := done(), h.view.next
		h.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		case <-h.ctx.Done():
			return context.Cause(h.ctx)
		}
	}
}
