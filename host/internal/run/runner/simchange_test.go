package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// startWith makes the pipelines start with a plugin.
func (s *scenario) startWith(digest string) {
	s.prepare = func(sim *simCluster) {
		for _, def := range sim.defs {
			def.Plugin = digest
		}
	}
}

func (sim *simCluster) applyPlugin(digest string) {
	sim.apply(func(d *stored.Definition) { d.Plugin = digest })
}

// poison adds records, halfway through the input, on which a crashing plugin crashes. The last one merges two sessions.
func (s *scenario) poison() {
	for _, offset := range []time.Duration{0, 300 * time.Millisecond, 150 * time.Millisecond} {
		r := record(simInput/2+offset, "z", "poison")
		r.Time = simEpoch.Add(simInput/2).UnixNano() + int64(len(s.input))*int64(time.Millisecond)
		s.input = append(s.input, r)
	}
	slices.SortStableFunc(s.input, func(a, b simRecord) int { return cmp.Compare(a.Time, b.Time) })
}

func TestAFixTakesOverFromAPluginThatCrashesInAnyOperation(t *testing.T) {
	t.Parallel()
	for _, op := range []abi.Op{abi.OpExtract, abi.OpAdd, abi.OpMerge, abi.OpFinish} {
		crashes := 0
		forSeeds(30, func(seed uint64, label string) {
			s := newScenario(seed, spec.ExactlyOnce, false)
			s.poison()
			s.startWith("crashing " + string(op))
			sim := s.run(t, faultsForSomeSeeds(seed), func(sim *simCluster) {
				sleepUntil(simFaults - time.Second)
				if failure := sim.lastFailure(); failure != nil && strings.Contains(failure.Cause, "keeps crashing") {
					crashes++
				}
				sim.applyPlugin("fixed")
			})
			s.check(t, sim, string(op)+", "+label)
		})
		if crashes == 0 {
			t.Errorf("no plugin crashed in %s", op)
		}
	}
}

// At this size, the engine's first round of parallel calls finishes about 2,400 windows. Their
// results fill the outbox, and so start a commit, before the call that crashes has begun.
const keysBeforeCrash, accumulatorBytes = 3000, 128

// crashInMidFiring returns a scenario whose plugin crashes when a part of one window's results has been sent.
func crashInMidFiring() (s *scenario, ids []string) {
	s = &scenario{seed: *firstSeed, end: simEnd}
	s.useOneTraceablePipeline()
	for i := range keysBeforeCrash {
		s.input = append(s.input, record(0, fmt.Sprintf("a%04d", i), fmt.Sprintf("%0*d", accumulatorBytes, i)))
	}
	s.input = append(s.input, record(0, "z", "poison"))
	s.specs[0] = strings.NewReplacer("size: 300ms", "size: 2s", ", idle_timeout: 150ms", "", ", {stream: B}", "").Replace(s.specs[0])
	s.startWith("crashing-slowly " + string(abi.OpFinish))
	for _, r := range s.input {
		ids = append(ids, idOf(r.Message))
	}
	return s, ids
}

func awaitCrashInMidFiring(t *testing.T, sim *simCluster) {
	t.Helper()
	sleepUntil(simFaults)
	sent, status := len(resultsOf(t, sim, "p")), sim.status(0)
	if failure := sim.lastFailure(); failure == nil || sent == 0 || sent > keysBeforeCrash {
		t.Errorf("%d results were sent before the fatal error %v", sent, failure)
	}
	// A commit that was under way at the crash may have landed unseen.
	if unseen := sent - int(status.Counts.Results); unseen < 0 || unseen >= jetstreamtest.MaxBatch {
		t.Errorf("the status counts %d results, and the sink has %d", status.Counts.Results, sent)
	}
}

func TestAFixFinishesAFiringOfWhichAPartWasSent(t *testing.T) {
	t.Parallel()
	s, want := crashInMidFiring()
	sim := s.run(t, noFaults, func(sim *simCluster) {
		awaitCrashInMidFiring(t, sim)
		sim.applyPlugin("fixed")
	})
	aggregated, _, _ := outcomes(t, sim, "p")
	sameIDs(t, s.seed, sim, aggregated, want)
}

func TestForceMakesAChangeThatCannotFinishItsRecovery(t *testing.T) {
	t.Parallel()
	s, want := crashInMidFiring()
	s.end += simEnd
	sim := s.run(t, noFaults, func(sim *simCluster) {
		awaitCrashInMidFiring(t, sim)
		sim.applyPlugin("new-format") // which cannot stand in for the old one
		time.Sleep(3 * time.Second)
		failure := sim.lastFailure()
		if failure == nil || failure.Risk != fatal.RiskChange || !strings.Contains(failure.Remedy, "may come twice") {
			t.Errorf("the fatal error is %+v", failure)
		}
		sim.resume(true)
	})
	aggregated, _, _ := outcomes(t, sim, "p")
	slices.Sort(aggregated)
	sameIDs(t, s.seed, sim, slices.Compact(aggregated), want)
}

func TestAMigrationChangesNoResultWhetherItWorksOrFails(t *testing.T) {
	t.Parallel()
	for digest, failure := range map[string]string{
		"new-format":                          "",
		"new-format refusing":                 "does not know that format",
		"new-format " + string(abi.OpMigrate): "keeps crashing",
	} {
		failed := 0
		forSeeds(30, func(seed uint64, label string) {
			s := newScenario(seed, spec.ExactlyOnce, false)
			s.poison()
			sim := s.run(t, faultsForSomeSeeds(seed), func(sim *simCluster) {
				sleepUntil(simInput/2 + 200*time.Millisecond)
				sim.applyPlugin(digest)
				sleepUntil(simInput)
				if said := sim.status(0).SwapError; said != "" {
					failed++
					if failure == "" || !strings.Contains(said, failure) {
						t.Errorf("%s, %s: the swap failed: %s", digest, label, said)
					}
				}
			})
			s.check(t, sim, digest+", "+label)
		})
		if failure != "" && failed == 0 {
			t.Errorf("%s: no migration failed", digest)
		}
	}
}

func TestARecoveryThatDivergesStopsBeforeItSendsAnything(t *testing.T) {
	t.Parallel()
	s := &scenario{seed: *firstSeed, end: simEnd, input: []simRecord{record(0, "a", "1"), record(2*time.Second, "a", "2")}}
	s.useOneTraceablePipeline()
	s.startWith("impure")
	sim := s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(650 * time.Millisecond) // the first result is out, and no checkpoint has it
		sim.crash()
		sleepUntil(simFaults)
		failure := sim.lastFailure()
		if failure == nil || !strings.Contains(failure.Cause, "not a pure function") || len(resultsOf(t, sim, "p")) != 1 {
			t.Errorf("the fatal error is %v, and the results are %v", failure, resultsOf(t, sim, "p"))
		}
		sim.resume(true)
	})
	if results := resultsOf(t, sim, "p"); len(sim.failures) > 0 || len(results) != 3 {
		t.Errorf("after force, the fatal errors are %v and the results %v", sim.failures, results)
	}
}

func TestADeletedPipelineLeavesNoCheckpointAndItsNameStartsAfresh(t *testing.T) {
	t.Parallel()
	forSeeds(100, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		want := s.useOneTraceablePipeline()
		s.end += simEnd
		sim := s.run(t, randomFaults(seed, evict), func(sim *simCluster) {
			sleepUntil(time.Duration(seed%30) * simInput / 30)
			sim.apply(func(d *stored.Definition) { d.Deleted = true })
			sleepUntil(simEnd + simFaults)
			// A host that was frozen can upload a checkpoint after the deletion, and the next start removes it.
			sim.endReplacedHosts()
			sim.restart()
			time.Sleep(time.Second)
			if info, _ := sim.direct().Info(sim.ended, simObjects); info.Msgs > 0 || len(sim.state("p").Checkpoints) > 0 {
				t.Errorf("%s: %d chunks are left, and the state is %+v", label, info.Msgs, sim.state("p"))
			}
			sim.apply(func(d *stored.Definition) { d.Deleted, d.Generation = false, 2 })
		})
		var got []string
		for _, m := range sinkMessages(sim, "p") {
			if m.Time > simEpoch.Add(simEnd).UnixNano() && !strings.Contains(m.Subject, ".results.") && !jetstream.IsPrivate(m.Subject) {
				got = append(got, idOf(m))
			}
		}
		for _, r := range resultsOf(t, sim, "p") {
			if r.Generation == 2 {
				got = append(got, strings.Fields(r.Value)...)
			}
		}
		sameIDs(t, seed, sim, got, want)
	})
}
