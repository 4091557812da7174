package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const (
	simControl = "CONTROL"
	simObjects = "OBJECTS"
	simSink    = "OUT"
)

// simEpoch is when the clock of a synctest bubble starts.
var simEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

var parsed sync.Map

// parseOnce saves half of the simulation's time.
func parseOnce(name, text string) (*spec.Pipeline, error) {
	parse, _ := parsed.LoadOrStore(strings.TrimSpace(text), sync.OnceValues(func() (*spec.Pipeline, error) { return stored.ParseStored(name, text) }))
	return parse.(func() (*spec.Pipeline, error))()
}

type fault int

const (
	none        fault = iota
	dropRequest       // the call fails and has no effect
	dropAnswer        // it has its effect and fails
	delayed           // it fails, and has its effect later
	staleRead
	crashBefore
	crashAfter
	pauseBefore // the host freezes for long enough to be replaced, and then goes on
	pauseAfter
	handOver // the host is stopped cleanly
	reapply  // the definitions change in a way that changes no result
	damage   // the newest checkpoints are damaged, and the host crashes
	fillSink
	fillStorage // no stream takes a write for a while
	evict       // the sink's retention removes all that it holds
	faultKinds
)

// world is a broker, and hosts that take over from each other as faults strike.
type world struct {
	*jetstreamtest.Server
	plan  func(step int) fault // called under the lock
	ended context.Context
	tasks sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	steps   int
	struck  [faultKinds]int
	defs    []*stored.Definition
	hosts   []*simHost
	current *simHost
	halts   []error
}

type simHost struct {
	Host
	crash   context.CancelFunc
	abort   context.CancelFunc // ends its runs, and leaves it the broker
	runners []*Runner
	frozen  time.Time
	done    sync.WaitGroup
}

func (w *world) states(b jetstream.Broker) checkpoint.Store {
	return checkpoint.Store{Table: store.Table{Broker: b, Stream: simControl}, Objects: store.Objects{Broker: b, Stream: simObjects}}
}

// direct is a way to the store without faults.
func (w *world) direct() jetstream.Broker { return w.Client(nil) }

// replace starts a new host after a pause, unless old has been replaced already. It is called under the lock.
func (w *world) replace(old *simHost, first func()) {
	if w.current != old || w.ended.Err() != nil {
		return
	}
	ctx, crash := context.WithCancel(w.ended)
	running, abort := context.WithCancel(ctx)
	h := &simHost{crash: crash, abort: abort}
	w.hosts = append(w.hosts, h)
	link := w.Client(func(call context.Context, do func(bool) error) error { return w.step(ctx, call, h, do) })
	h.Host = Host{
		ID: fmt.Sprint("host", len(w.hosts)), Broker: link, States: w.states(link), Sinks: &sinkwriter.Sinks{Broker: link},
		Open: func(_ context.Context, digest string, _ *spec.Pipeline) (Plugin, error) {
			return pluginNamed(digest), nil
		},
		Parse: parseOnce, CheckpointInterval: 700 * time.Millisecond, Log: slog.New(slog.DiscardHandler),
	}
	h.SharedStreams.ShareFrom = 1 + w.random.IntN(3) // with three, the two pipelines read alone
	for _, def := range w.defs {
		for _, key := range def.Keys() {
			h.runners = append(h.runners, New(&h.Host, def.For(key)))
		}
	}
	w.current = h
	h.done.Add(len(h.runners))
	w.tasks.Go(func() {
		first()
		for _, r := range h.runners {
			w.tasks.Go(func() {
				defer h.done.Done()
				state, _, _ := w.states(w.direct()).Read(ctx, r.def.Key())
				w.ran(h, r.Run(running, state.Host))
			})
		}
	})
}

func (w *world) ran(h *simHost, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, halted := errors.AsType[*fatal.Error](err); halted && w.current == h {
		w.halts = append(w.halts, err)
	} else if errors.Is(err, fatal.ErrFenced) {
		w.replace(h, w.after(100*time.Millisecond))
	}
}

func (w *world) after(d time.Duration) func() {
	return func() { _ = retry.Sleep(w.ended, d) }
}

// handOver stops the current host cleanly and starts another. It is called under the lock.
func (w *world) handOver() {
	old, grace := w.current, []time.Duration{0, 4 * time.Millisecond, time.Second}[w.random.IntN(3)]
	w.replace(old, func() {
		for _, r := range old.runners {
			r.Stop()
		}
		defer time.AfterFunc(grace, old.abort).Stop()
		old.done.Wait()
	})
}

// edit changes every definition. It is called under the lock.
func (w *world) edit(change func(*stored.Definition)) {
	for i, old := range w.defs {
		def := *old
		def.Revision++
		change(&def)
		w.defs[i] = &def
	}
	w.handOver()
}

// apply is edit for a test's own goroutine. It forgets the halts so far.
func (w *world) apply(change func(*stored.Definition)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.halts = nil
	w.edit(change)
}

// resume answers the halts that stand, as `wasmark resume` does, and forgets them.
func (w *world) resume(force bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, old := range w.defs {
		def := *old
		def.Resume = &stored.ResumeRequest{Epochs: map[string]uint64{}, Force: force}
		if stop := w.state(def.Name).Stop; stop != nil {
			def.Resume.Epochs[def.Name] = stop.Epoch
		}
		w.defs[i] = &def
	}
	w.halts = nil
	w.handOver()
}

// restart hands over to a new host.
func (w *world) restart() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handOver()
}

func (w *world) crash() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.strike(crashBefore, w.current)
}

// endReplacedHosts does what the loss of their leases would.
func (w *world) endReplacedHosts() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.hosts[:len(w.hosts)-1] {
		h.crash()
	}
}

func (w *world) state(key string) stored.State {
	state, _, _ := w.states(w.direct()).Read(w.ended, key)
	return state
}

// status returns what the current host says of its first pipeline, or of a later one.
func (w *world) status(index int) Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current.runners[index].Status()
}

// halted returns the newest halt, or nil.
func (w *world) halted() *fatal.Error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.halts) == 0 {
		return nil
	}
	return fatal.As(w.halts[len(w.halts)-1])
}

// at waits until a time of the simulation.
func at(d time.Duration) { time.Sleep(time.Until(simEpoch.Add(d))) }

// step runs one call of a host, which lives as long as life.
func (w *world) step(life, ctx context.Context, h *simHost, call func(stale bool) error) error {
	w.mu.Lock()
	latency := time.Duration(w.random.IntN(5000)) * time.Microsecond
	w.mu.Unlock()
	if err := errors.Join(retry.Sleep(ctx, latency), w.thaw(life, h)); err != nil {
		return err
	}

	w.mu.Lock()
	w.steps++
	f, delay := w.plan(w.steps), time.Duration(w.random.IntN(3000))*time.Millisecond
	w.struck[f]++
	w.strike(f, h)
	w.mu.Unlock()

	switch f { //nolint:exhaustive // the others let the call through
	case dropRequest, crashBefore, damage:
		return jetstreamtest.ErrTimeout
	case delayed:
		w.tasks.Go(func() {
			w.after(delay)()
			_ = call(false)
		})
		return jetstreamtest.ErrTimeout
	case pauseBefore:
		if err := w.thaw(life, h); err != nil {
			return err
		}
	}
	err := call(f == staleRead)
	if f == dropAnswer {
		err = jetstreamtest.ErrTimeout
	}
	return errors.Join(w.thaw(life, h), err)
}

func (w *world) thaw(life context.Context, h *simHost) error {
	w.mu.Lock()
	frozen := h.frozen
	w.mu.Unlock()
	return errors.Join(retry.Sleep(life, time.Until(frozen)), life.Err())
}

func (w *world) strike(f fault, h *simHost) {
	switch f { //nolint:exhaustive // the others only touch the call
	case damage:
		if w.struck[damage] == 1 {
			w.damageCheckpoints()
		}
		fallthrough
	case crashBefore, crashAfter:
		h.crash()
		w.replace(h, w.after(time.Duration(w.random.IntN(1500))*time.Millisecond))
	case pauseBefore, pauseAfter:
		h.frozen = time.Now().Add(time.Duration(w.random.IntN(3000)) * time.Millisecond)
		w.replace(h, w.after(300*time.Millisecond))
	case handOver:
		w.handOver()
	case reapply:
		w.edit(func(d *stored.Definition) { d.Spec += "\n" })
	case fillSink:
		w.fill(errors.New("maximum bytes exceeded"), simSink)
	case fillStorage:
		w.fill(jetstream.ErrStorageFull, simSink, simControl, simObjects)
	case evict:
		w.Remove(simSink, func(jetstream.Message) bool { return true })
	}
}

// fill has streams refuse all writes for two seconds.
func (w *world) fill(why error, streams ...string) {
	set := func(refusal error) {
		for _, name := range streams {
			w.Refuse(name, refusal)
		}
	}
	set(errors.Join(jetstream.ErrRefused, why))
	w.tasks.Go(func() {
		w.after(2 * time.Second)()
		set(nil)
	})
}

func (w *world) damageCheckpoints() {
	for _, def := range w.defs {
		state := w.state(def.Keys()[0])
		w.Alter(simObjects, func(st *jetstreamtest.Stream) {
			for i, m := range st.Messages {
				if len(state.Checkpoints) == 2 && strings.Contains(m.Subject, state.Checkpoints[0].Name) {
					st.Messages[i].Data = m.Data[:len(m.Data)/2]
				}
			}
		})
	}
}
