package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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

// parseOnce caches parsed specs, which saves half of the simulation's time.
func parseOnce(name, text string) (*spec.Pipeline, error) {
	once := sync.OnceValues(func() (*spec.Pipeline, error) { return stored.ParseStored(name, text) })
	parse, _ := parsed.LoadOrStore(strings.TrimSpace(text), once)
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

// simCluster is a simulated broker, and hosts that take over from each other as faults are injected.
type simCluster struct {
	*jetstreamtest.Server
	plan  func(step int) fault // called under the lock
	ended context.Context
	tasks sync.WaitGroup
	sizes checkpoint.Sizes

	diskSteps  atomic.Int64 // counts the operations on all disks
	loseDiskAt int64        // the one that fails, or 0

	mu       sync.Mutex
	random   *rand.Rand
	steps    int
	injected [faultKinds]int
	defs     []*stored.Definition
	hosts    []*simHost
	current  *simHost
	failures []error
	leaveOut string // the key of a shard that no host runs
}

type simHost struct {
	Host
	crash   context.CancelFunc
	abort   context.CancelFunc // ends its runs, but leaves it connected to the broker
	runners []*Runner
	frozen  time.Time
	done    sync.WaitGroup
}

func (sim *simCluster) states(b jetstream.Broker) checkpoint.Store {
	return checkpoint.Store{
		Table: store.Table{Broker: b, Stream: simControl}, Objects: store.Objects{Broker: b, Stream: simObjects}, Sizes: sim.sizes,
	}
}

// randomSizes returns sizes at which a few windows need segments, or for one seed in four the defaults.
func randomSizes(seed uint64) checkpoint.Sizes {
	random := rand.New(rand.NewPCG(seed, 7))
	if random.IntN(4) == 0 {
		return checkpoint.Sizes{}
	}
	tail := random.IntN(80)
	return checkpoint.Sizes{
		Slice: 1 + random.IntN(100), Tail: tail, Block: 1 + random.IntN(100), Segment: tail + 1 + random.IntN(150),
		SmallSegments: 1 + random.IntN(4),
	}
}

// direct returns a client of the broker that meets no faults.
func (sim *simCluster) direct() jetstream.Broker { return sim.Client(nil) }

// replace starts a new host after a pause, unless old has been replaced already. It is called under the lock.
func (sim *simCluster) replace(old *simHost, first func()) {
	if sim.current != old || sim.ended.Err() != nil {
		return
	}
	ctx, crash := context.WithCancel(sim.ended)
	running, abort := context.WithCancel(ctx)
	h := &simHost{crash: crash, abort: abort}
	sim.hosts = append(sim.hosts, h)
	link := sim.Client(func(call context.Context, do func(bool) error) error { return sim.step(ctx, call, h, do) })
	h.Host = Host{
		ID: fmt.Sprint("host", len(sim.hosts)), Broker: link, States: sim.states(link), Sinks: &sinkwriter.Sinks{Broker: link},
		Open: func(_ context.Context, digest string, _ *spec.Pipeline) (Plugin, error) {
			return pluginNamed(digest), nil
		},
		CheckpointInterval: 700 * time.Millisecond, Log: slog.New(slog.DiscardHandler),
	}
	sim.limitMemory(h)
	h.States.Slots = checkpoint.NewSlots()
	h.SharedStreams.ShareFrom = 1 + sim.random.IntN(3) // with three, the two pipelines never share a consumer
	for _, def := range sim.defs {
		for _, unit := range sim.units(def) {
			h.runners = append(h.runners, New(&h.Host, unit))
		}
	}
	sim.current = h
	h.done.Add(len(h.runners))
	sim.tasks.Go(func() {
		first()
		for _, r := range h.runners {
			sim.tasks.Go(func() {
				defer h.done.Done()
				state, _, _ := sim.states(sim.direct()).Read(ctx, r.def.Key())
				sim.runEnded(h, r.Run(running, state.Host))
			})
		}
	})
}

func (sim *simCluster) runEnded(h *simHost, err error) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	if _, lastFailure := errors.AsType[*fatal.Error](err); lastFailure && sim.current == h {
		sim.failures = append(sim.failures, err)
	} else if errors.Is(err, fatal.ErrFenced) {
		sim.replace(h, sim.after(100*time.Millisecond))
	}
}

func (sim *simCluster) after(d time.Duration) func() {
	return func() { _ = retry.Sleep(sim.ended, d) }
}

// handOver stops the current host cleanly and starts another. It is called under the lock.
func (sim *simCluster) handOver() {
	old, grace := sim.current, []time.Duration{0, 4 * time.Millisecond, time.Second}[sim.random.IntN(3)]
	sim.replace(old, func() {
		for _, r := range old.runners {
			r.Stop()
		}
		defer time.AfterFunc(grace, old.abort).Stop()
		old.done.Wait()
	})
}

// edit changes every definition. It is called under the lock.
func (sim *simCluster) edit(change func(*stored.Definition)) {
	for i, old := range sim.defs {
		def := *old
		def.Revision++
		change(&def)
		sim.defs[i] = &def
	}
	sim.handOver()
}

// apply is edit for the test's own goroutine. It forgets earlier fatal errors.
func (sim *simCluster) apply(change func(*stored.Definition)) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	sim.failures = nil
	sim.edit(change)
}

// resume resumes stopped pipelines, as `wasmark resume` does, and forgets their fatal errors.
func (sim *simCluster) resume(force bool) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	for i, old := range sim.defs {
		def := *old
		def.Resume = &stored.ResumeRequest{Epochs: map[string]uint64{}, Force: force}
		if stop := sim.state(def.Name).Stop; stop != nil {
			def.Resume.Epochs[def.Name] = stop.Epoch
		}
		sim.defs[i] = &def
	}
	sim.failures = nil
	sim.handOver()
}

// restart hands over to a new host.
func (sim *simCluster) restart() {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	sim.handOver()
}

func (sim *simCluster) crash() {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	sim.inject(crashBefore, sim.current)
}

// endReplacedHosts crashes all hosts but the newest, as the loss of their leases would.
func (sim *simCluster) endReplacedHosts() {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	for _, h := range sim.hosts[:len(sim.hosts)-1] {
		h.crash()
	}
}

func (sim *simCluster) state(key string) stored.State {
	state, _, _ := sim.states(sim.direct()).Read(sim.ended, key)
	return state
}

// status returns the status of one of the runners on the current host.
func (sim *simCluster) status(index int) Status {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	return sim.current.runners[index].Status()
}

// lastFailure returns the newest fatal error, or nil.
func (sim *simCluster) lastFailure() *fatal.Error {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	if len(sim.failures) == 0 {
		return nil
	}
	return fatal.As(sim.failures[len(sim.failures)-1])
}

// sleepUntil waits until a time after the start of the simulation.
func sleepUntil(d time.Duration) { time.Sleep(time.Until(simEpoch.Add(d))) }

// step runs one of a host's calls to the broker, with the fault that the plan gives it. hostCtx ends when the host crashes.
func (sim *simCluster) step(hostCtx, ctx context.Context, h *simHost, call func(stale bool) error) error {
	sim.mu.Lock()
	latency := time.Duration(sim.random.IntN(5000)) * time.Microsecond
	sim.mu.Unlock()
	if err := errors.Join(retry.Sleep(ctx, latency), sim.waitWhileFrozen(hostCtx, h)); err != nil {
		return err
	}

	sim.mu.Lock()
	sim.steps++
	f, delay := sim.plan(sim.steps), time.Duration(sim.random.IntN(3000))*time.Millisecond
	sim.injected[f]++
	sim.inject(f, h)
	sim.mu.Unlock()

	switch f { //nolint:exhaustive // the others let the call through
	case dropRequest, crashBefore, damage:
		return jetstreamtest.ErrTimeout
	case delayed:
		sim.tasks.Go(func() {
			sim.after(delay)()
			_ = call(false)
		})
		return jetstreamtest.ErrTimeout
	case pauseBefore:
		if err := sim.waitWhileFrozen(hostCtx, h); err != nil {
			return err
		}
	}
	err := call(f == staleRead)
	if f == dropAnswer {
		err = jetstreamtest.ErrTimeout
	}
	return errors.Join(sim.waitWhileFrozen(hostCtx, h), err)
}

func (sim *simCluster) waitWhileFrozen(hostCtx context.Context, h *simHost) error {
	sim.mu.Lock()
	frozen := h.frozen
	sim.mu.Unlock()
	return errors.Join(retry.Sleep(hostCtx, time.Until(frozen)), hostCtx.Err())
}

func (sim *simCluster) inject(f fault, h *simHost) {
	switch f { //nolint:exhaustive // the others only touch the call
	case damage:
		if sim.injected[damage] == 1 {
			sim.damageCheckpoints()
		}
		fallthrough
	case crashBefore, crashAfter:
		h.crash()
		sim.replace(h, sim.after(time.Duration(sim.random.IntN(1500))*time.Millisecond))
	case pauseBefore, pauseAfter:
		h.frozen = time.Now().Add(time.Duration(sim.random.IntN(3000)) * time.Millisecond)
		sim.replace(h, sim.after(300*time.Millisecond))
	case handOver:
		sim.handOver()
	case reapply:
		sim.edit(func(d *stored.Definition) { d.Spec += "\n" })
	case fillSink:
		sim.fill(errors.New("maximum bytes exceeded"), simSink)
	case fillStorage:
		sim.fill(jetstream.ErrStorageFull, simSink, simControl, simObjects)
	case evict:
		sim.Remove(simSink, func(jetstream.Message) bool { return true })
	}
}

// fill makes streams refuse all writes for two seconds.
func (sim *simCluster) fill(why error, streams ...string) {
	set := func(refusal error) {
		for _, name := range streams {
			sim.Refuse(name, refusal)
		}
	}
	set(errors.Join(jetstream.ErrRefused, why))
	sim.tasks.Go(func() {
		sim.after(2 * time.Second)()
		set(nil)
	})
}

// damageCheckpoints damages each pipeline's newest checkpoint: a segment that the fallback lacks, or else the manifest.
func (sim *simCluster) damageCheckpoints() {
	for _, def := range sim.defs {
		refs := sim.state(def.Keys()[0]).Checkpoints
		if len(refs) != 2 {
			continue
		}
		name, shared := refs[0].Name, sim.segmentsOf(refs[1])
		for _, segment := range sim.segmentsOf(refs[0]) {
			if !slices.Contains(shared, segment) {
				name = segment
			}
		}
		sim.Alter(simObjects, func(st *jetstreamtest.Stream) {
			for i, m := range st.Messages {
				if strings.Contains(m.Subject, name) {
					st.Messages[i].Data = m.Data[:len(m.Data)/2]
				}
			}
		})
	}
}

// segmentsOf returns the names of a checkpoint's segments, or none if its manifest cannot be read.
func (sim *simCluster) segmentsOf(ref stored.CheckpointRef) (names []string) {
	data, _ := sim.states(sim.direct()).Objects.Get(context.Background(), ref.Object)
	c, err := stored.DecodeCheckpoint(data)
	if err != nil {
		return nil
	}
	for _, segment := range c.Segments {
		names = append(names, segment.Name)
	}
	return names
}
