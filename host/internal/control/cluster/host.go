// Package cluster lets several hosts share the pipelines. There is no leader: every host computes the same assignment from
// the same records. A [Host] starts these parts, which meet in a sharedState (shared.go):
//
//   - The leaseKeeper (heartbeat.go) renews the host's lease.
//   - The controlWatch (watch.go) follows the control stream into the view (view.go). The view's methods say which hosts are
//     alive (peers.go) and which should hold each pipeline (assign.go). They do no I/O.
//   - The supervisor (placement.go, supervise.go) starts and stops this host's runs.
//   - The memoryWatch (memory.go) and the objectWatch (object_watch.go) check the memory in use and the object stream.
//   - The historyKeeper (histories.go) removes old rows of buckets.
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
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/hostmemory"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/pluginlog"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/run/tables"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// Options configure a Host.
type Options struct {
	Broker      jetstream.Broker
	Runtime     *sandbox.Runtime
	Log         *slog.Logger
	Instruments runner.Instruments
	NewDisk     runner.NewDisk // nil keeps all state in memory
	Memory      *hostmemory.Budget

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
	Tables      *tables.Store

	Runs        *runner.Host // what its runs share
	Modules     *Modules
	Checkpoints CheckpointRemover

	retrier retry.Retrier
	tasks   *tasks
	shared  *sharedState
	control *controlWatch
	lease   *leaseKeeper
}

// Start joins the cluster. It returns once the host has read the control stream to its end.
func Start(ctx context.Context, o Options) (*Host, error) {
	if o.Capacity.MaxMemory == 0 {
		o.Capacity.MaxMemory = hostmemory.DefaultMax()
	}
	own := OwnStreams(o.Prefix, o.Replicas)
	table := store.Table{Broker: o.Broker, Stream: own[0].Name}
	objects := store.Objects{Broker: o.Broker, Stream: own[1].Name}
	h := newHost(ctx, o, table, objects)
	controlInfo, err := ensureStream(ctx, o.Broker, &h.retrier, own[0])
	if err != nil {
		return nil, err
	}
	objectsInfo, err := ensureStream(ctx, o.Broker, &h.retrier, own[1])
	if err != nil {
		return nil, err
	}

	s := h.shared
	memory := &memoryWatch{shared: s, log: o.Log, limit: o.Capacity.MaxMemory}
	memory.check()
	h.tasks.startLoop("renew the lease", h.lease.run)
	h.tasks.startLoop("watch "+table.Stream, func() { h.control.run(controlInfo.Created) })
	// A host also starts while the storage is full, so that people can delete pipelines through it.
	err = s.await(ctx, func() bool { return s.view.scans > 0 && (s.storageFull || s.view.now != 0 && s.shareIsPublished()) })
	if err != nil {
		h.tasks.stop(err)
		return nil, err
	}
	interval := heartbeatInterval(o.Lease)
	h.tasks.startLoop("place pipelines", h.newSupervisor().place)
	h.tasks.startPeriodic("measure memory", interval, memory.check)
	h.tasks.startPeriodic("remove dead hosts", interval, h.lease.purgeDeadHosts)
	watch := &objectWatch{shared: s, objects: objects, modules: h.Modules, log: o.Log, last: objectsInfo.End()}
	h.tasks.startPeriodic("watch "+objects.Stream, interval, func() { watch.probe(h.tasks.ctx) })
	every := tables.HistoryInterval(o.CheckpointInterval)
	histories := &historyKeeper{definitions: h.PipelinesUnsorted, tables: h.Tables, states: h.States, log: o.Log, margin: every}
	h.tasks.startPeriodic("remove old rows of buckets", every, func() { histories.trim(h.tasks.ctx) })
	return h, nil
}

// newHost connects the parts of a host, and starts none of them.
func newHost(ctx context.Context, o Options, table store.Table, objects store.Objects) *Host {
	h := &Host{
		Options:     o,
		ID:          output.Token(o.Name) + "-" + strings.ToLower(rand.Text()[:6]),
		Definitions: definitions.Store{Table: table},
		Plugins:     pluginstore.Store{Table: table, Objects: objects},
		States:      checkpoint.Store{Table: table, Objects: objects, Slots: checkpoint.NewSlots()},
		Tables:      &tables.Store{Objects: objects, Prefix: o.Prefix, Replicas: o.Replicas},
		tasks:       newTasks(ctx, o.Log),
	}
	h.retrier.OnChange = func(step string, cause error) {
		if cause != nil {
			o.Log.Warn("host waiting", "step", step, "cause", cause)
		} else {
			o.Log.Info("host resumed", "step", step)
		}
	}
	h.Modules = &Modules{hostCtx: h.tasks.ctx, plugins: h.Plugins, runtime: o.Runtime, log: o.Log, pluginLogs: &pluginlog.Logs{}}
	h.Checkpoints = CheckpointRemover{definitions: h.Definitions, states: h.States, log: o.Log}
	h.shared = newSharedState(h.tasks.ctx, identity{id: h.ID, embedded: o.Embedded, lease: o.Lease})
	h.control = &controlWatch{shared: h.shared, tasks: h.tasks, table: table, retrier: &h.retrier, log: o.Log, stopScan: func() {}}
	h.lease = &leaseKeeper{
		shared: h.shared, tasks: h.tasks, control: h.control, table: table, retrier: &h.retrier, log: o.Log, id: h.ID, options: o,
	}
	lockSink := func(ctx context.Context, stream string) (func(), error) { return table.Lock(ctx, "edit."+stream) }
	h.Runs = &runner.Host{
		Instruments: o.Instruments, ID: h.ID, Broker: o.Broker, States: h.States, Sinks: &sinkwriter.Sinks{Broker: o.Broker, Lock: lockSink},
		Parse: h.shared.parse, Open: h.Modules.open, CheckpointInterval: o.CheckpointInterval, Log: o.Log,
		NewDisk: o.NewDisk, Memory: o.Memory, Tables: h.Tables,
		KeyQueries: semaphore.NewWeighted(limit.KeyQueries), PluginLogs: h.Modules.pluginLogs,
	}
	return h
}

func (h *Host) newSupervisor() *supervisor {
	return &supervisor{
		shared: h.shared, tasks: h.tasks, definitions: h.Definitions, checkpoints: h.Checkpoints, maxPipelines: h.Capacity.MaxPipelines,
		runHost: h.Runs,
	}
}

// Go runs a loop until the host stops, and starts it again after a panic. The loop must end with [Host.Context].
func (h *Host) Go(task string, loop func()) { h.tasks.startLoop(task, loop) }

// CatchUp waits until the view has every definition that any host has stored so far.
func (h *Host) CatchUp(ctx context.Context) error { return h.control.catchUp(ctx) }

// Guard calls do. If that panics, it logs the panic and returns.
func (h *Host) Guard(task string, do func()) { h.tasks.guard(task, do) }

// Context returns a context that ends when the host stops.
func (h *Host) Context() context.Context { return h.tasks.ctx }

// Failed returns a channel that is closed if the host cannot go on. Close then returns the cause.
func (h *Host) Failed() <-chan struct{} { return h.tasks.ctx.Done() }

// ConnError says why the host cannot reach its own streams, or is empty.
func (h *Host) ConnError() string { return h.retrier.Reason() }

// closeTimeout is the longest that Close waits for the runs, even when the broker cannot be reached.
const closeTimeout = stopGrace + 5*time.Second

var errClosed = errors.New("the host has stopped")

// Close hands the pipelines over: each commits what it has read, takes a
// checkpoint and is released.
func (h *Host) Close() error {
	h.shared.leave()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := h.shared.await(ctx, func() bool { return len(h.shared.slots) == 0 }); errors.Is(err, context.DeadlineExceeded) {
		h.Log.Warn("some pipelines were not handed over; their next host recovers them")
	}
	h.tasks.stop(errClosed)
	h.lease.endLease()
	if err := context.Cause(h.tasks.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}
