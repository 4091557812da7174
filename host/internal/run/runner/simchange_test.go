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

// startWith has the pipelines start with a plugin.
func (s *scenario) startWith(digest string) {
	s.prepare = func(w *world) {
		for _, def := range w.defs {
			def.Plugin = digest
		}
	}
}

func (w *world) applyPlugin(digest string) {
	w.apply(func(d *stored.Definition) { d.Plugin = digest })
}

// poison adds records halfway through the input that a crashing plugin cannot take. The last joins two sessions.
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
		seeds(30, func(seed uint64, label string) {
			s := newScenario(seed, spec.ExactlyOnce, false)
			s.poison()
			s.startWith("crashing " + string(op))
			w := s.play(t, stormOrCalm(seed), func(w *world) {
				at(simFaults - time.Second)
				if halt := w.halted(); halt != nil && strings.Contains(halt.Cause, "keeps crashing") {
					crashes++
				}
				w.applyPlugin("fixed")
			})
			s.judge(t, w, string(op)+", "+label)
		})
		if crashes == 0 {
			t.Errorf("no plugin crashed in %s", op)
		}
	}
}

// crashInMidFiring returns a scenario whose plugin crashes when a part of one window's results has been sent.
func crashInMidFiring() (s *scenario, ids []string) {
	s = &scenario{seed: *firstSeed, end: simEnd}
	s.accountable()
	for i := range 3000 {
		s.input = append(s.input, record(0, fmt.Sprintf("a%04d", i), fmt.Sprintf("%080d", i)))
	}
	s.input = append(s.input, record(0, "z", "poison"))
	s.specs[0] = strings.NewReplacer("size: 300ms", "size: 2s", ", idle_timeout: 150ms", "", ", {stream: B}", "").Replace(s.specs[0])
	s.startWith("crashing-slowly " + string(abi.OpFinish))
	for _, r := range s.input {
		ids = append(ids, idOf(r.Message))
	}
	return s, ids
}

func awaitCrashInMidFiring(t *testing.T, w *world) {
	t.Helper()
	at(simFaults)
	sent, status := len(resultsOf(t, w, "p")), w.status(0)
	if halt := w.halted(); halt == nil || sent == 0 || sent > 3000 {
		t.Errorf("%d results were sent before the halt %v", sent, halt)
	}
	// A commit that was under way at the crash may have landed unseen.
	if unseen := sent - int(status.Counts.Results); unseen < 0 || unseen >= jetstreamtest.MaxBatch {
		t.Errorf("the status counts %d results, and the sink has %d", status.Counts.Results, sent)
	}
}

func TestAFixFinishesAFiringOfWhichAPartWasSent(t *testing.T) {
	t.Parallel()
	s, want := crashInMidFiring()
	w := s.play(t, calm, func(w *world) {
		awaitCrashInMidFiring(t, w)
		w.applyPlugin("fixed")
	})
	aggregated, _, _ := outcomes(t, w, "p")
	sameIDs(t, s.seed, w, aggregated, want)
}

func TestForceMakesAChangeThatCannotFinishItsRecovery(t *testing.T) {
	t.Parallel()
	s, want := crashInMidFiring()
	s.end += simEnd
	w := s.play(t, calm, func(w *world) {
		awaitCrashInMidFiring(t, w)
		w.applyPlugin("new-format") // which cannot stand in for the old one
		time.Sleep(3 * time.Second)
		if halt := w.halted(); halt == nil || halt.Risk != fatal.RiskChange || !strings.Contains(halt.Remedy, "may come twice") {
			t.Errorf("the halt is %+v", halt)
		}
		w.resume(true)
	})
	aggregated, _, _ := outcomes(t, w, "p")
	slices.Sort(aggregated)
	sameIDs(t, s.seed, w, slices.Compact(aggregated), want)
}

func TestAMigrationChangesNoResultWhetherItWorksOrFails(t *testing.T) {
	t.Parallel()
	for digest, failure := range map[string]string{
		"new-format":                          "",
		"new-format refusing":                 "does not know that format",
		"new-format " + string(abi.OpMigrate): "keeps crashing",
	} {
		failed := 0
		seeds(30, func(seed uint64, label string) {
			s := newScenario(seed, spec.ExactlyOnce, false)
			s.poison()
			w := s.play(t, stormOrCalm(seed), func(w *world) {
				at(simInput/2 + 200*time.Millisecond)
				w.applyPlugin(digest)
				at(simInput)
				if said := w.status(0).SwapError; said != "" {
					if failed++; failure == "" || !strings.Contains(said, failure) {
						t.Errorf("%s, %s: the swap failed: %s", digest, label, said)
					}
				}
			})
			s.judge(t, w, digest+", "+label)
		})
		if failure != "" && failed == 0 {
			t.Errorf("%s: no migration failed", digest)
		}
	}
}

func TestARecoveryThatDivergesStopsBeforeItSendsAnything(t *testing.T) {
	t.Parallel()
	s := &scenario{seed: *firstSeed, end: simEnd, input: []simRecord{record(0, "a", "1"), record(2*time.Second, "a", "2")}}
	s.accountable()
	s.startWith("impure")
	w := s.play(t, calm, func(w *world) {
		at(650 * time.Millisecond) // the first result is out, and no checkpoint has it
		w.crash()
		at(simFaults)
		if halt := w.halted(); halt == nil || !strings.Contains(halt.Cause, "not a pure function") || len(resultsOf(t, w, "p")) != 1 {
			t.Errorf("the halt is %v, and the results are %v", halt, resultsOf(t, w, "p"))
		}
		w.resume(true)
	})
	if results := resultsOf(t, w, "p"); len(w.halts) > 0 || len(results) != 3 {
		t.Errorf("after force, the halts are %v and the results %v", w.halts, results)
	}
}

func TestADeletedPipelineLeavesNoCheckpointAndItsNameStartsAfresh(t *testing.T) {
	t.Parallel()
	seeds(100, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		want := s.accountable()
		s.end += simEnd
		w := s.play(t, storm(seed, evict), func(w *world) {
			at(time.Duration(seed%30) * simInput / 30)
			w.apply(func(d *stored.Definition) { d.Deleted = true })
			at(simEnd + simFaults)
			// A host that was frozen can upload a checkpoint after the deletion, and the next start removes it.
			w.endReplacedHosts()
			w.restart()
			time.Sleep(time.Second)
			if info, _ := w.direct().Info(w.ended, simObjects); info.Msgs > 0 || len(w.state("p").Checkpoints) > 0 {
				t.Errorf("%s: %d chunks are left, and the state is %+v", label, info.Msgs, w.state("p"))
			}
			w.apply(func(d *stored.Definition) { d.Deleted, d.Generation = false, 2 })
		})
		var got []string
		for _, m := range sunk(w, "p") {
			if m.Time > simEpoch.Add(simEnd).UnixNano() && !strings.Contains(m.Subject, ".results.") && !jetstream.IsPrivate(m.Subject) {
				got = append(got, idOf(m))
			}
		}
		for _, r := range resultsOf(t, w, "p") {
			if r.Generation == 2 {
				got = append(got, strings.Fields(r.Value)...)
			}
		}
		sameIDs(t, seed, w, got, want)
	})
}
