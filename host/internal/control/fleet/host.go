// Package fleet is a host among others: it watches the definitions, keeps a
// lease, and runs its share of the pipelines.
//
// Leases only decide who tries to run a pipeline. Whose results count is
// decided by packages checkpoint and commit, so a wrong guess here costs a
// recovery and never a result.
package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/subject"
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
	modules modules
	waits   retry.Retrier

	life    context.Context
	end     context.CancelCauseFunc
	loops   sync.WaitGroup
	changed chan struct{} // wakes the placement
	beat    chan struct{} // asks for a heartbeat now

	mu      sync.Mutex
	view    view
	slots   map[string]*slot // by key
	leaving bool

	stopReading   context.CancelFunc // ends the latest reading to have come to the end, so that another begins
	heartbeatLost bool               // the control stream was rewound, and has not been read again yet
	objectRewinds uint64
	storageFull   bool // the latest heartbeat was refused for that

	outOfMemory bool
	weighed     int // the number of slots when memory was last looked at
	share       int // see limitShare
}

// Start joins the hosts on the broker, and returns once it knows what they run.
func Start(ctx context.Context, o Options) (*Host, error) {
	own := OwnStreams(o.Prefix, o.Replicas)
	table := store.Table{Broker: o.Broker, Stream: own[0].Name}
	objects := store.Objects{Broker: o.Broker, Stream: own[1].Name}
	h := &Host{
		Options:     o,
		ID:          output.Token(o.Name) + "-" + strings.ToLower(rand.Text()[:6]),
		Definitions: definitions.Store{Table: table},
		Plugins:     pluginstore.Store{Table: table, Objects: objects},
		States:      checkpoint.Store{Table: table, Objects: objects},
		changed:     make(chan struct{}, 1),
		beat:        make(chan struct{}, 1),
		view:        newView(),
		slots:       map[string]*slot{},

		stopReading: func() {},
	}
	if h.Capacity.MaxMemory == 0 {
		h.Capacity.MaxMemory = defaultMaxMemory()
	}
	h.shared = runner.Host{
		Instruments: o.Instruments, ID: h.ID, Broker: o.Broker, States: h.States, Sinks: &sinkwriter.Sinks{Broker: o.Broker},
		Parse: h.parse, Open: h.openStored, CheckpointInterval: o.CheckpointInterval, Log: o.Log,
	}
	h.waits.OnChange = func(step string, cause error) {
		if cause != nil {
			o.Log.Warn("host waiting", "step", step, "cause", cause)
		} else {
			o.Log.Info("host resumed", "step", step)
		}
	}
	control, err := h.ensure(ctx, own[0])
	if err != nil {
		return nil, err
	}
	stored, err := h.ensure(ctx, own[1])
	if err != nil {
		return nil, err
	}

	h.life, h.end = context.WithCancelCause(context.WithoutCancel(ctx))
	h.weigh()
	h.startLoop("renew the lease", h.keepLease)
	h.startLoop("watch "+table.Stream, func() { h.watch(control.Created) })
	// A host also starts while the storage is full, so that people can delete pipelines through it.
	err = h.await(ctx, func() bool { return h.view.readings > 0 && (h.storageFull || h.view.now != 0 && h.shareIsStated()) })
	if err != nil {
		h.end(err)
		h.loops.Wait()
		return nil, err
	}
	h.startLoop("place pipelines", h.place)
	h.startPeriodic("measure memory", h.weigh)
	h.startPeriodic("remove dead hosts", h.buryPeers)
	watch := &objectWatch{host: h, last: stored.End()}
	h.startPeriodic("watch "+objects.Stream, watch.look)
	return h, nil
}

// Failed is closed if the host cannot go on. Close then says why.
func (h *Host) Failed() <-chan struct{} { return h.life.Done() }

// ConnError says why the host cannot reach its own streams, or is empty.
func (h *Host) ConnError() string { return h.waits.Reason() }

// closeWithin bounds a Close, also when the broker is away.
const closeWithin = stopGrace + 5*time.Second

var errClosed = errors.New("the host has stopped")

// Close hands the pipelines over: each commits what it has read, takes a
// checkpoint and is released.
func (h *Host) Close() error {
	h.mu.Lock()
	h.leaving = true
	h.mu.Unlock()
	wakeup.Send(h.beat)
	wakeup.Send(h.changed)

	ctx, cancel := context.WithTimeout(context.Background(), closeWithin)
	defer cancel()
	if err := h.await(ctx, func() bool { return len(h.slots) == 0 }); errors.Is(err, context.DeadlineExceeded) {
		h.Log.Warn("some pipelines were not handed over; their next host recovers them")
	}
	h.end(errClosed)
	h.loops.Wait()
	h.resign()
	if err := context.Cause(h.life); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// await waits until done, which is called under the lock, is true.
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
		case <-h.life.Done():
			return context.Cause(h.life)
		}
	}
}

// OwnStreams returns the streams in which hosts keep everything: the control
// stream, for small records, and the object stream, for checkpoints and plugins.
func OwnStreams(prefix string, replicas int) []jetstream.Config {
	config := func(name, description string) jetstream.Config {
		return jetstream.Config{
			Name: name, Description: description, Subjects: []string{jetstream.Private(name, ">")},
			Replicas: replicas, PerSubject: 1, Ours: true,
		}
	}
	return []jetstream.Config{
		config(prefix+"_CONTROL", "Wasmark's pipelines, their owners and the hosts' leases"),
		config(prefix+"_OBJECTS", "Wasmark's checkpoints and plugins"),
	}
}

// CheckOwn says how a stream that someone created for the host differs from what it needs.
func CheckOwn(info *jetstream.Info, want *jetstream.Config) error {
	var faults []string
	for _, rule := range []struct {
		broken bool
		need   string
	}{
		{len(subject.Uncovered(info.Subjects, want.Subjects)) > 0, "the subject " + want.Subjects[0]},
		{info.Retention != "limits", "limits retention"},
		{info.PerSubject != 1, "a limit of one message per subject"},
		{info.MaxAge > 0, "no age limit"},
		{(info.MaxMsgs > 0 || info.MaxBytes > 0) && !info.DiscardsNew, "the discard policy `new`, as it has a size limit"},
	} {
		if rule.broken {
			faults = append(faults, rule.need)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("stream %s needs %s", want.Name, strings.Join(faults, ", and "))
}

// startWithin is how long a start waits for JetStream, which in a cluster that starts with it takes an election.
const startWithin = 30 * time.Second

func (h *Host) ensure(ctx context.Context, want jetstream.Config) (info jetstream.Info, err error) {
	ctx, cancel := context.WithTimeout(ctx, startWithin)
	defer cancel()
	var last error
	err = h.waits.Do(ctx, "open "+want.Name, func() error {
		var err error
		if info, err = h.Broker.Info(ctx, want.Name); errors.Is(err, jetstream.ErrNoStream) {
			if err = h.Broker.Create(ctx, want); err == nil {
				info, err = h.Broker.Info(ctx, want.Name)
			}
		}
		if ctx.Err() == nil {
			last = err
		}
		if errors.Is(err, jetstream.ErrDenied) {
			cancel()
		}
		return err
	})
	if halt, ok := errors.AsType[*fatal.Error](err); ok {
		return info, fmt.Errorf("%w: %s", halt, halt.Remedy)
	}
	if err != nil && last != nil {
		return info, fmt.Errorf("open the host's stream %s: %w", want.Name, last)
	}
	if err != nil {
		return info, err
	}
	return info, CheckOwn(&info, &want)
}
