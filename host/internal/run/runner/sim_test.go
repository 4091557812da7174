package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/stored"
)

var firstSeed = flag.Uint64("sim.seed", 1, "the first seed of the simulation")

// Input is stored until simInput, and faults are injected until simFaults. By simEnd every window is due.
const (
	simInput  = 3 * time.Second
	simFaults = 5 * time.Second
	simEnd    = 10 * time.Second
)

// scenario is the pipelines of a simulation, which share one sink, and their input.
type scenario struct {
	seed  uint64
	specs []string
	input []simRecord

	sizes    checkpoint.Sizes
	end      time.Duration
	clockLag time.Duration     // how far the arrival clock may be behind at the end
	anyOrder bool              // the outputs may come in any order
	prepare  func(*simCluster) // if set, it runs before the first host starts
}

type simRecord struct {
	jetstream.Message
	stream     string
	storeDelay time.Duration // how long it takes to store
}

func newScenario(seed uint64, guarantee spec.Guarantee, stragglers bool) *scenario {
	random := rand.New(rand.NewPCG(seed, 1))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	s := &scenario{seed: seed, end: simEnd, sizes: randomSizes(seed)}
	for _, name := range []string{"p", "q"} {
		until := pick("", ", until: 2000-01-01T00:00:05Z", ", until: 2000-01-01T00:00:02Z")
		s.specs = append(s.specs, fmt.Sprintf(`name: %s
sources: [{stream: A, subjects: [A.in]%s}%s]
plugin: {ref: ./list.wasm}
watermark: {lag: 200ms, partition_by: plugin, advance_on_silence: 500ms%s}
window: %s
late: {allowed: %s, subject: out.%[1]s.late}
rejected: {subject: out.%[1]s.rejected}
emit: %[7]s
sink: {stream: OUT, subject: "out.%[1]s.results.{key}", guarantee: %[8]s}
batch: {linger: %[9]s}
`, name, until, pick("", ", {stream: B}", ", {stream: B, until: 2000-01-01T00:00:03Z}"), pick("", ", idle_timeout: 300ms"),
			pick("{type: tumbling, size: 500ms}", "{type: sliding, size: 1s, slide: 400ms}", "{type: session, gap: 200ms}"),
			pick("0s", "400ms"), pick("{mode: updates}", "{mode: final}", "{early: 600ms}"), guarantee, pick("0s", "50ms")))
	}
	for id, now := 0, time.Duration(0); now < simInput; id++ {
		now += time.Duration([]int{0, 1, 30, 90, 150, 700}[random.IntN(6)]) * time.Millisecond / time.Duration(1+random.IntN(3))
		r := simRecord{stream: pick("A", "A", "B")}
		r.Subject, r.Time = r.stream+pick(".in", ".in", ".in", ".other"), simEpoch.Add(now).UnixNano()+1
		r.Data = fmt.Appendf(nil, "%s%s %s %d %d", pick("", "", "", "", "", "", "!"), pick("a", "b", "c", "d", "e"), pick("x", "y"),
			now.Milliseconds()-int64(random.IntN(900)), id)
		if stragglers && random.IntN(4) == 0 {
			r.storeDelay = time.Duration(random.IntN(900)) * time.Millisecond
		}
		s.input = append(s.input, r)
	}
	return s
}

// run runs the scenario under a plan of faults, and returns the cluster as it is at the end.
// If meanwhile is set, it runs at the same time.
func (s *scenario) run(t *testing.T, plan func(step int) fault, meanwhile func(*simCluster)) (sim *simCluster) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ended, end := context.WithCancel(t.Context())
		sim = &simCluster{Server: jetstreamtest.NewServer(), ended: ended, random: rand.New(rand.NewPCG(s.seed, 2)), sizes: s.sizes}
		sim.plan = func(step int) fault {
			if time.Since(simEpoch) > simFaults {
				return none
			}
			return plan(step)
		}
		for _, name := range []string{"A", "B"} {
			sim.Create(jetstream.Config{Name: name, Subjects: []string{name + ".>"}})
		}
		sim.Create(jetstream.Config{Name: simControl, PerSubject: 1})
		sim.Create(jetstream.Config{Name: simObjects, PerSubject: 1})
		for i, text := range s.specs {
			sim.defs = append(sim.defs, &stored.Definition{Name: []string{"p", "q"}[i], Revision: 1, Generation: 1, Spec: text})
		}
		if s.prepare != nil {
			s.prepare(sim)
		}
		for _, name := range []string{"A", "B"} {
			sim.tasks.Go(func() { s.publish(sim, name) })
		}
		sim.mu.Lock()
		sim.replace(nil, func() {})
		sim.mu.Unlock()
		if meanwhile != nil {
			meanwhile(sim)
		}
		sleepUntil(s.end)
		end()
		sim.tasks.Wait()
		time.Sleep(time.Second) // for a batch that outlives its writers
	})
	return sim
}

func (s *scenario) publish(sim *simCluster, name string) {
	for _, r := range s.input {
		if r.stream == name {
			time.Sleep(time.Until(time.Unix(0, r.Time).Add(r.storeDelay)))
			_, _ = sim.Append(name, r.Message)
		}
	}
}

// expected returns the outputs that an engine gives when it is fed the stored input directly, without a runner.
func (s *scenario) expected(t *testing.T, sim *simCluster, text string) (p *spec.Pipeline, outputs []string) {
	t.Helper()
	p, err := parseOnce("sim", text)
	must(t, err)
	type item struct {
		engine.Record
		end bool
	}
	var items []item
	for i, source := range p.Sources {
		for _, m := range sim.History(source.Stream) {
			matches := len(source.Subjects) == 0 || m.Subject == source.Subjects[0]
			if matches && (source.Until.IsZero() || m.Time <= source.Until.UnixNano()) {
				record := abi.Record{HasArrival: true, Arrival: m.Time, Subject: []byte(m.Subject), Payload: m.Data}
				items = append(items, item{Record: engine.Record{Record: record, Input: i, Position: m.Seq}})
			}
		}
		if !source.Until.IsZero() {
			items = append(items, item{engine.Record{Record: abi.Record{Arrival: source.Until.UnixNano()}, Input: i}, true})
		}
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.Arrival, b.Arrival) })

	encoder := output.NewEncoder(p, 1, 1<<20)
	_, until := new(stored.Definition).Bounds(p)
	e, err := engine.New(p, listPlugin{}, engine.Options{
		Generation: 1, Arrival: true, SendWatermarks: p.Sink.Guarantee == spec.ExactlyOnce,
		Until: until.UnixNano(), HasUntil: !until.IsZero(),
		Emit: func(o *engine.Output) error {
			outputs = append(outputs, describe(encoder.Encode(o)))
			return nil
		},
	})
	must(t, err)
	open := len(p.Sources)
	for _, it := range items {
		if !it.end {
			var b engine.Batch
			b.Add(&it.Record)
			must(t, e.Process(&b))
			continue
		}
		must(t, e.Tick(it.Arrival))
		open--
		if open == 0 {
			must(t, e.Finish())
			return p, outputs
		}
		must(t, e.EndInput(it.Input))
	}
	must(t, e.Tick(simEpoch.Add(s.end-s.clockLag-time.Second/2).UnixNano()))
	return p, outputs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func describe(m jetstream.Message) string {
	return fmt.Sprintf("%s %v %s", m.Subject, m.Header, m.Data)
}

func sinkMessages(sim *simCluster, name string) (msgs []jetstream.Message) {
	return slices.DeleteFunc(sim.History(simSink), func(m jetstream.Message) bool { return m.Header.Get(output.Pipeline) != name })
}

// check compares the sink with the expected outputs, and reports whether the pipelines ran to the end.
func (s *scenario) check(t *testing.T, sim *simCluster, label string) (complete bool) {
	t.Helper()
	complete = len(sim.failures) == 0
	for _, failure := range sim.failures {
		// Without the marker, the outcome of a crash or of an unanswered write cannot be known.
		others := sim.steps - sim.injected[none] - sim.injected[evict]
		aboutSink := strings.Contains(failure.Error(), "stream OUT") || strings.Contains(failure.Error(), "write to OUT")
		if sim.injected[evict] == 0 || others == 0 || !aboutSink {
			t.Fatalf("%s: fatal error: %v", label, failure)
		}
	}
	s.compare(t, sim, label, complete)
	return complete
}

// compare fails unless the sink has the expected outputs. If complete is false, the first of them are enough.
func (s *scenario) compare(t *testing.T, sim *simCluster, label string, complete bool) {
	t.Helper()
	for _, text := range s.specs {
		p, want := s.expected(t, sim, text)
		var got []string
		for _, m := range sinkMessages(sim, p.Name) {
			for one := range output.Unpack(&m) {
				got = append(got, describe(*one))
			}
		}
		if p.Sink.Guarantee == spec.AtMostOnce {
			// Outputs may be missing but not repeated, and a frozen host's last batch may come late.
			want = slices.DeleteFunc(want, func(line string) bool { return !slices.Contains(got, line) && sim.steps > sim.injected[none] })
			slices.Sort(got)
			slices.Sort(want)
		}
		if s.anyOrder && complete {
			slices.Sort(got)
			slices.Sort(want)
		} else if s.anyOrder {
			continue
		}
		// Watermark messages go on for as long as silence moves the watermark.
		for len(got) > len(want) && strings.HasPrefix(got[len(got)-1], "_wasmark.") {
			got = got[:len(got)-1]
		}
		if !complete {
			want = want[:min(len(got), len(want))]
		}
		for i := range max(len(got), len(want)) {
			if i >= len(got) || i >= len(want) || got[i] != want[i] {
				t.Fatalf("%s: output %d of %d should be one of %d\n got: %s\nwant: %s\nfaults %v\n%s", label, i+1, len(got), len(want),
					strings.Join(got[min(i, len(got)):min(i+2, len(got))], "\n      "),
					strings.Join(want[min(i, len(want)):min(i+2, len(want))], "\n      "), sim.injected, text)
			}
		}
	}
}

func noFaults(int) fault { return none }

// forSeeds calls run with n seeds, or with fewer under the race detector.
func forSeeds(n uint64, run func(seed uint64, label string)) {
	for i := range max(n/jetstreamtest.Thinning, 8) {
		run(*firstSeed+i, fmt.Sprintf("-sim.seed %d", *firstSeed+i))
	}
}

func TestEachFaultAtEveryStep(t *testing.T) {
	t.Parallel()
	s := newScenario(*firstSeed, spec.ExactlyOnce, false)
	s.input, s.sizes = s.input[:min(len(s.input), 10)], tinySizes
	steps := 0
	s.check(t, s.run(t, func(step int) fault {
		if time.Since(simEpoch) < simInput {
			steps = step
		}
		return none
	}, nil), "undisturbed")
	schedules := 0
	for chosen := 1; chosen <= steps; chosen++ {
		for f := none + 1; f < faultKinds; f++ {
			if (chosen+int(f))%jetstreamtest.Thinning != 0 {
				continue
			}
			label := fmt.Sprintf("fault %d at step %d", f, chosen)
			sim := s.run(t, func(step int) fault {
				if step == chosen {
					return f
				}
				return none
			}, nil)
			if !s.check(t, sim, label) || sim.injected[f] != 1 {
				t.Fatalf("%s: faults %v, fatal errors %v", label, sim.injected, sim.failures)
			}
			schedules++
		}
	}
	t.Logf("%d schedules over %d steps", schedules, steps)
}

// randomFaults returns a plan that injects faults at random steps. Which faults, of those before upTo, depends on the seed.
func randomFaults(seed uint64, upTo fault) func(int) fault {
	random := rand.New(rand.NewPCG(seed, 3))
	kinds := make([]fault, 1+random.IntN(6))
	for i := range kinds {
		kinds[i] = 1 + fault(random.IntN(int(upTo)-1))
	}
	odds := []int{4, 15, 60}[random.IntN(3)]
	return func(int) fault {
		if random.IntN(odds) > 0 {
			return none
		}
		return kinds[random.IntN(len(kinds))]
	}
}

func TestRandomFaults(t *testing.T) {
	t.Parallel()
	for guarantee, schedules := range map[spec.Guarantee]uint64{spec.ExactlyOnce: 800, spec.AtLeastOnce: 100, spec.AtMostOnce: 100} {
		complete := uint64(0)
		for n := range schedules / jetstreamtest.Thinning {
			seed := *firstSeed + n
			s := newScenario(seed, guarantee, false)
			if s.check(t, s.run(t, randomFaults(seed, faultKinds), nil), fmt.Sprintf("%s, -sim.seed %d", guarantee, seed)) {
				complete++
			}
		}
		t.Logf("%s: %d of %d schedules ran to the end", guarantee, complete, schedules/jetstreamtest.Thinning)
		if complete < schedules/jetstreamtest.Thinning*3/4 {
			t.Error("too many ended in a fatal error to show progress")
		}
	}
}

// outcomes returns the ids of the records that a pipeline's outputs mention. Its windows must be tumbling and final.
func outcomes(t *testing.T, sim *simCluster, name string) (aggregated, late, rejected []string) {
	t.Helper()
	for _, m := range sinkMessages(sim, name) {
		switch {
		case strings.HasSuffix(m.Subject, ".late"):
			late = append(late, idOf(m))
		case strings.HasSuffix(m.Subject, ".rejected"):
			rejected = append(rejected, idOf(m))
		}
	}
	for _, r := range resultsOf(t, sim, name) {
		aggregated = append(aggregated, strings.Fields(r.Value)...)
	}
	return aggregated, late, rejected
}

func resultsOf(t *testing.T, sim *simCluster, name string) (results []listResult) {
	t.Helper()
	for _, m := range sinkMessages(sim, name) {
		if strings.Contains(m.Subject, ".results.") {
			var r listResult
			must(t, json.Unmarshal(m.Data, &r))
			results = append(results, r)
		}
	}
	return results
}

// useOneTraceablePipeline replaces the pipelines with one whose outputs name each record exactly once. It returns the ids of the records.
func (s *scenario) useOneTraceablePipeline() (ids []string) {
	s.specs = []string{`name: p
sources: [{stream: A}, {stream: B}]
plugin: {ref: ./list.wasm}
watermark: {partition_by: plugin, advance_on_silence: 100ms, idle_timeout: 150ms}
window: {type: tumbling, size: 300ms}
late: {subject: out.p.late}
rejected: {subject: out.p.rejected}
sink: {stream: OUT, subject: "out.p.results.{key}"}
`}
	for _, r := range s.input {
		ids = append(ids, idOf(r.Message))
	}
	return ids
}

func idOf(record jetstream.Message) string { return strings.Fields(string(record.Data))[3] }

// singlePipeline returns a scenario of one pipeline with a record at each time, in milliseconds, which is also its id.
func singlePipeline(guarantee spec.Guarantee, times ...int) *scenario {
	s := &scenario{seed: *firstSeed, end: 3 * simEnd, specs: []string{fmt.Sprintf(`name: p
sources: [{stream: A}]
plugin: {ref: ./list.wasm}
watermark: {advance_on_silence: 100ms}
window: {type: tumbling, size: 300ms}
sink: {stream: OUT, subject: "out.p.results.{key}", guarantee: %s}
`, guarantee)}}
	for _, ms := range times {
		s.input = append(s.input, record(time.Duration(ms)*time.Millisecond, "a", fmt.Sprint(ms)))
	}
	return s
}

// wantValues fails unless p has sent these results and has met no fatal error.
func wantValues(t *testing.T, sim *simCluster, want ...string) {
	t.Helper()
	var got []string
	for _, r := range resultsOf(t, sim, "p") {
		if r.Partial {
			r.Value += "(partial)"
		}
		got = append(got, strings.TrimSpace(r.Value))
	}
	if len(sim.failures) > 0 || !slices.Equal(got, want) {
		t.Errorf("the results are %q, want %q; fatal errors: %v", got, want, sim.failures)
	}
}

// record returns a record of stream A whose event time equals its arrival time.
func record(arrival time.Duration, key, id string) simRecord {
	data := fmt.Appendf(nil, "%s x %d %s", key, arrival.Milliseconds(), id)
	return simRecord{stream: "A", Message: jetstream.Message{Subject: "A.in", Time: simEpoch.Add(arrival).UnixNano() + 1, Data: data}}
}

func sameIDs(t *testing.T, seed uint64, sim *simCluster, got, want []string) {
	t.Helper()
	slices.Sort(got)
	slices.Sort(want)
	if len(sim.failures) > 0 || !slices.Equal(got, want) {
		t.Fatalf("-sim.seed %d: fatal errors %v, faults %v\n got %v\nwant %v", seed, sim.failures, sim.injected, got, want)
	}
}

// A record that is still being stored when a timer fires changes the results.
// A recovery must produce the same results again.
func TestRecoveryRepeatsStragglers(t *testing.T) {
	t.Parallel()
	journaled := 0
	for n := range uint64(400 / jetstreamtest.Thinning) {
		seed := *firstSeed + n
		s := newScenario(seed, spec.ExactlyOnce, true)
		want := s.useOneTraceablePipeline()
		sim := s.run(t, randomFaults(seed, evict), nil)
		aggregated, late, rejected := outcomes(t, sim, "p")
		sameIDs(t, seed, sim, slices.Concat(aggregated, late, rejected), want)
		hasJournal := func(m jetstream.Message) bool { return strings.Contains(string(m.Data), `"journal"`) }
		if slices.ContainsFunc(sim.History(simSink), hasJournal) {
			journaled++
		}
	}
	if journaled == 0 {
		t.Error("no straggler reached a journal")
	}
}

func TestRedriveHandlesEachRecordOnce(t *testing.T) {
	t.Parallel()
	for n := range uint64(200 / jetstreamtest.Thinning) {
		seed := *firstSeed + n
		s := newScenario(seed, spec.ExactlyOnce, false)
		want := s.useOneTraceablePipeline()
		sim := s.run(t, randomFaults(seed, evict), func(sim *simCluster) {
			time.Sleep(simInput / 2)
			sim.apply(func(d *stored.Definition) { d.Plugin = "lenient" })
			for _, pause := range []time.Duration{time.Second, time.Second, 3 * time.Second} {
				time.Sleep(pause)
				sim.apply(func(d *stored.Definition) { d.Redrive = time.Now().UnixNano() - 1 })
			}
		})
		aggregated, late, _ := outcomes(t, sim, "p")
		sameIDs(t, seed, sim, slices.Concat(aggregated, late), want)
	}
}
