package runner

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/stored"
)

func (sim *simCluster) stage(def *stored.Definition) stored.ReshardingStage {
	return def.Stage(func(key string) stored.Handover { return sim.state(key).Handover() })
}

// units returns the definitions that a host runs for a pipeline. Unlike a real host, it starts the new shards of a resharding at once.
func (sim *simCluster) units(def *stored.Definition) (units []*stored.Definition) {
	for _, key := range def.AllKeys() {
		unit := def.For(key)
		if unit.Successors != nil && sim.stage(def) == stored.NotResharding {
			unit.Deleted = true
		}
		if key != sim.leaveOut {
			units = append(units, unit)
		}
	}
	return units
}

var shardsLine = regexp.MustCompile(`(?m)^shards: \d+\n`)

// setShards gives p another number of shards, as an apply does. It reports false if the last resharding is still under way.
func (sim *simCluster) setShards(shards int) bool {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	if sim.stage(sim.defs[0]) != stored.NotResharding {
		return false
	}
	sim.edit(func(d *stored.Definition) {
		if d.Name == "p" && d.Shards != shards {
			d.Spec = shardsLine.ReplaceAllString(d.Spec, "") + fmt.Sprintf("shards: %d\n", max(shards, 1))
			d.Reshardings, d.FormerShards, d.Shards = d.Reshardings+1, d.Shards, shards
		}
	})
	return true
}

func randomShards(random *rand.Rand) int { return []int{0, 2, 3, 4}[random.IntN(4)] }

// startSharded makes p start with a number of shards, out of four key groups.
func (s *scenario) startSharded(shards int) {
	s.specs[0] = shardsLine.ReplaceAllString(s.specs[0], "") + fmt.Sprintf("key_groups: 4\nshards: %d\n", max(shards, 1))
	prepare := s.prepare
	s.prepare = func(sim *simCluster) {
		if prepare != nil {
			prepare(sim)
		}
		sim.defs[0].Shards, sim.defs[0].Began = shards, simEpoch
	}
	s.end += 4 * time.Second
}

// reshardAtRandom changes the number of p's shards a few times while input flows and faults are injected.
func reshardAtRandom(random *rand.Rand) func(*simCluster) {
	return func(sim *simCluster) {
		for time.Since(simEpoch) < simFaults {
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			sim.setShards(randomShards(random))
		}
	}
}

// counts sums the counts of p's shards.
func (sim *simCluster) counts() (sum engine.Counts) {
	for i := range sim.defs[0].Keys() {
		sum = sum.Plus(sim.status(i).Counts)
	}
	return sum
}

// describeUnsharded is describe without what differs between shards.
func describeUnsharded(m jetstream.Message) string {
	m.Header = slices.DeleteFunc(slices.Clone(m.Header), func(f jetstream.Field) bool {
		return f.Name == output.Shard || f.Name == output.Shards || f.Name == output.Resharding
	})
	return describe(m)
}

func TestReshardingUnderFaultsGivesTheOutputsOfOneEngine(t *testing.T) {
	t.Parallel()
	reshardings := uint64(0)
	forSeeds(120, func(seed uint64, label string) {
		random := rand.New(rand.NewPCG(seed, 8))
		guarantee := []spec.Guarantee{spec.ExactlyOnce, spec.ExactlyOnce, spec.AtLeastOnce, spec.AtMostOnce}[seed%4]
		s := newScenario(seed, guarantee, false)
		s.specs = []string{strings.Replace(s.specs[0], "{early: 600ms}", "{}", 1)}
		s.startSharded(randomShards(random))
		sim := s.run(t, randomFaults(seed, evict), reshardAtRandom(random))
		_, want := s.expected(t, sim, s.specs[0])
		var got []string
		for _, m := range sinkMessages(sim, "p") {
			got = append(got, describeUnsharded(m))
		}
		isWatermark := func(line string) bool { return strings.HasPrefix(line, "_wasmark.") }
		got, want = slices.DeleteFunc(got, isWatermark), slices.DeleteFunc(want, isWatermark)
		if guarantee == spec.AtMostOnce {
			want = slices.DeleteFunc(want, func(line string) bool { return !slices.Contains(got, line) })
		}
		slices.Sort(got)
		slices.Sort(want)
		if guarantee == spec.AtLeastOnce { // a new shard's message ids differ from those of the former one
			got = slices.Compact(got)
		}
		diff := cmp.Diff(want, got, cmpopts.EquateEmpty())
		if diff != "" || len(sim.failures) > 0 || sim.stage(sim.defs[0]) != stored.NotResharding {
			t.Fatalf("%s: fatal errors %v, faults %v\n%s-one engine +shards:\n%s", label, sim.failures, sim.injected, s.specs[0], diff)
		}
		reshardings += sim.defs[0].Reshardings
	})
	if reshardings < 8 {
		t.Errorf("there were only %d reshardings", reshardings)
	}
}

func TestADownstreamPipelineFollowsReshardings(t *testing.T) {
	t.Parallel()
	forSeeds(100, func(seed uint64, label string) {
		random := rand.New(rand.NewPCG(seed, 8))
		s := newScenario(seed, spec.ExactlyOnce, seed%3 == 0)
		want := s.useOneTraceablePipeline()
		s.chain(4 * int(seed%2)) // split by the source, or by the host
		s.specs[0] = strings.Replace(s.specs[0], "watermark: {", "watermark: {max_wait: 3s, ", 1)
		s.startSharded(randomShards(random))
		sim := s.run(t, randomFaults(seed, evict), reshardAtRandom(random))
		aggregated, late, rejected := outcomes(t, sim, "p")
		sameIDs(t, seed, sim, slices.Concat(aggregated, late, rejected), want)
		downstream, _, _ := outcomes(t, sim, "q")
		sameIDs(t, seed, sim, downstream, aggregated)
		if c := sim.counts(); c.Records != uint64(len(want)) || c.Late != uint64(len(late)) || c.Results != uint64(len(resultsOf(t, sim, "p"))) {
			t.Fatalf("%s: of %d records, %d were late, but the counts are %+v", label, len(want), len(late), c)
		}
	})
}

// The shards hear of the new plugin at different places, and one reports a rejected record while another owns its key.
func TestAChangeAndARedriveHandleEachRecordOnceAcrossShards(t *testing.T) {
	t.Parallel()
	forSeeds(100, func(seed uint64, _ string) {
		random := rand.New(rand.NewPCG(seed, 8))
		s := newScenario(seed, spec.ExactlyOnce, false)
		want := s.useOneTraceablePipeline()
		for i := 0; i < len(s.input); i += 2 {
			s.input[i].Data = []byte("!" + strings.TrimPrefix(string(s.input[i].Data), "!"))
		}
		if seed%3 == 0 {
			s.chain(4)
		}
		s.startSharded(2 + random.IntN(3))
		sim := s.run(t, randomFaults(seed, evict), func(sim *simCluster) {
			time.Sleep(simInput / 2)
			sim.apply(func(d *stored.Definition) { d.Plugin = "lenient" })
			sleepUntil(simFaults + 3*time.Second)
			sim.setShards(randomShards(random))
			time.Sleep(2 * time.Second)
			sim.apply(func(d *stored.Definition) { d.Redrive = time.Now().UnixNano() - 1 })
		})
		aggregated, late, _ := outcomes(t, sim, "p")
		sameIDs(t, seed, sim, slices.Concat(aggregated, late), want)
	})
}

func TestAShardThatStartsAfterAChangeHandlesNoRecordAgain(t *testing.T) {
	t.Parallel()
	s := singlePipeline(spec.ExactlyOnce)
	want := s.useOneTraceablePipeline()
	for i, key := range strings.Fields("a b c d e f g h") {
		s.input, want = append(s.input, record(time.Duration(i+1)*time.Millisecond, "!"+key, key)), append(want, key)
	}
	s.prepare = func(sim *simCluster) { sim.leaveOut = "p/1" }
	s.startSharded(2)
	sim := s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(4 * time.Second)
		sim.mu.Lock()
		sim.leaveOut = ""
		sim.mu.Unlock()
		sim.apply(func(d *stored.Definition) { d.Plugin = "lenient" })
	})
	aggregated, late, rejected := outcomes(t, sim, "p")
	sameIDs(t, s.seed, sim, slices.Concat(aggregated, late, rejected), want)
}

func TestAReshardingWaitsForAPauseAndForAStoppedShard(t *testing.T) {
	t.Parallel()
	s := singlePipeline(spec.ExactlyOnce, 100, 150, 9000)
	s.specs[0] = strings.Replace(s.specs[0], "watermark: {advance_on_silence: 100ms}\n", "", 1)
	s.startSharded(0)
	sim := s.run(t, noFaults, func(sim *simCluster) {
		wantStage := func(at time.Duration, want stored.ReshardingStage) {
			sleepUntil(at)
			if got := sim.stage(sim.defs[0]); got != want {
				t.Errorf("at %v the stage is %d, want %d", at, got, want)
			}
		}
		sleepUntil(2 * time.Second)
		sim.apply(func(d *stored.Definition) { d.Paused = true })
		sleepUntil(3 * time.Second)
		state, seq, err := sim.states(sim.direct()).Read(sim.ended, "p")
		must(t, err)
		state.Stop = &stored.Stop{Epoch: state.Epoch, Cause: "its input is lost"}
		_, err = sim.states(sim.direct()).Table.Swap(sim.ended, stored.StatePrefix+"p", seq, &state)
		must(t, err)
		sim.setShards(3)
		wantStage(4*time.Second, stored.HandingOver)
		sim.apply(func(d *stored.Definition) { d.Paused = false })
		wantStage(6*time.Second, stored.HandingOver)
		if status := sim.status(0); status.Phase != Waiting || !strings.Contains(status.Cause, "former shard 0 has not handed") {
			t.Errorf("a new shard is %s: %s", status.Phase, status.Cause)
		}
		sim.resume(false)
		wantStage(8*time.Second, stored.NotResharding)
		sim.restart()
	})
	wantValues(t, sim, "100 150")
	if former := sim.state("p"); former.Generation != 0 || len(former.Checkpoints) > 0 {
		t.Errorf("the former shard is left as %+v", former)
	}
}

func TestNewShardsJoinTheFormatsOfTwoPlugins(t *testing.T) {
	t.Parallel()
	s := singlePipeline(spec.ExactlyOnce, 9000)
	s.specs[0] = strings.Replace(s.specs[0], "watermark: {advance_on_silence: 100ms}\n", "", 1)
	keys := strings.Fields("a b c d e f g h")
	for i, key := range keys {
		s.input = slices.Insert(s.input, i, record(time.Duration(i+1)*time.Millisecond, key, key))
	}
	s.startSharded(2)
	sim := s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(2 * time.Second)
		sim.mu.Lock()
		sim.leaveOut = "p/1"
		sim.mu.Unlock()
		sim.setShards(0)
		sleepUntil(4 * time.Second)
		sim.mu.Lock()
		sim.leaveOut = ""
		sim.mu.Unlock()
		sim.apply(func(d *stored.Definition) { d.Plugin = "new-format" })
	})
	wantValues(t, sim, keys...)
}
