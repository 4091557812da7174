package runner

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
)

// rewind takes streams back to an earlier moment, while the input goes on. In half of the seeds the host crashes then too.
func rewind(sim *simCluster, seed uint64, streams ...string) {
	random := rand.New(rand.NewPCG(seed, 6))
	sleepUntil(time.Duration(200+random.IntN(1800)) * time.Millisecond)
	var restores []func()
	for _, name := range streams {
		restores = append(restores, sim.BackUp(name))
	}
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
	if random.IntN(2) == 0 {
		sim.crash()
	}
	// A real broker takes time to come back. Detecting the loss relies on that, because the time in a stream position is not exact.
	for _, name := range streams {
		sim.Refuse(name, jetstreamtest.ErrTimeout)
	}
	time.Sleep(50 * time.Millisecond)
	for i, restore := range restores {
		restore()
		sim.Refuse(streams[i], nil)
	}
}

// faultsForSomeSeeds returns random faults for half of the seeds, and none for the rest.
func faultsForSomeSeeds(seed uint64) func(int) fault {
	if seed/2%2 == 0 {
		return noFaults
	}
	return randomFaults(seed, damage)
}

func TestASourceThatGoesBackIsReadWholeOrStopsThePipeline(t *testing.T) {
	t.Parallel()
	stops := 0
	forSeeds(100, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		s.useOneTraceablePipeline()
		s.end += simEnd
		var failure *fatal.Error
		sim := s.run(t, faultsForSomeSeeds(seed), func(sim *simCluster) {
			rewind(sim, seed, "A")
			sleepUntil(simEnd)
			failure = sim.lastFailure()
			if failure != nil {
				sim.resume(true)
			}
		})
		if failure == nil {
			s.check(t, sim, label)
			return
		}
		stops++
		if failure.Risk != fatal.RiskInput || len(sim.failures) > 0 {
			t.Fatalf("%s: it stopped with %q, and after force with %v", label, failure, sim.failures)
		}
		aggregated, late, rejected := outcomes(t, sim, "p")
		for _, m := range slices.Concat(sim.History("A"), sim.History("B")) {
			if !slices.Contains(slices.Concat(aggregated, late, rejected), idOf(m)) {
				t.Fatalf("%s: after force, record %s was never read", label, idOf(m))
			}
		}
		for _, r := range resultsOf(t, sim, "p") {
			if ids := strings.Fields(r.Value); len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
				t.Fatalf("%s: after force, a window has a record twice: %v", label, ids)
			}
		}
	})
	if stops == 0 {
		t.Error("no schedule lost a record that had been read")
	}
}

func TestASinkThatGoesBackGetsItsResultsAgainOrStopsThePipeline(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []spec.Guarantee{spec.ExactlyOnce, spec.AtLeastOnce} {
		resent, stops := 0, 0
		forSeeds(100, func(seed uint64, label string) {
			s := newScenario(seed, guarantee, false)
			s.anyOrder = guarantee == spec.AtLeastOnce // a write may go out before the loss is noticed
			sim := s.run(t, faultsForSomeSeeds(seed), func(sim *simCluster) {
				rewind(sim, seed, simSink)
				sleepUntil(simFaults + time.Second)
				sim.restart() // a pipeline that is complete looks at its sink only when it is started
			})
			failure := sim.lastFailure()
			switch {
			case failure != nil && failure.Risk != fatal.RiskOutput:
				t.Fatalf("%s, %s: fatal error: %v", guarantee, label, failure)
			case failure != nil:
				stops++
			case slices.ContainsFunc(sim.Lost(), func(m jetstream.Message) bool { return strings.HasPrefix(m.Subject, "out.") }):
				resent++
			}
			s.compare(t, sim, string(guarantee)+", "+label, failure == nil)
		})
		t.Logf("%s: %d schedules sent lost results again, and %d stopped", guarantee, resent, stops)
		if resent == 0 {
			t.Errorf("%s: no schedule sent lost results again", guarantee)
		}
	}
}

func TestTheHostsOwnStreamsGoingBackChangesNoResult(t *testing.T) {
	t.Parallel()
	for _, streams := range [][]string{{simControl}, {simObjects}, {simControl, simObjects}, {simControl, simObjects, simSink}} {
		complete, all := 0, 0
		forSeeds(50, func(seed uint64, label string) {
			s := newScenario(seed, []spec.Guarantee{spec.ExactlyOnce, spec.AtLeastOnce}[seed%2], false)
			s.anyOrder = seed%2 == 1
			sim := s.run(t, faultsForSomeSeeds(seed), func(sim *simCluster) {
				rewind(sim, seed, streams...)
				sleepUntil(simFaults + time.Second)
				sim.restart()
			})
			s.compare(t, sim, strings.Join(streams, " and ")+", "+label, len(sim.failures) == 0)
			failure := sim.lastFailure()
			if failure != nil && strings.Contains(failure.Cause, "OUT has lost") && !slices.Contains(streams, simSink) {
				t.Fatalf("%v, %s: the sink has lost nothing, but the fatal error says: %v", streams, label, failure)
			}
			all++
			if len(sim.failures) == 0 {
				complete++
			}
		})
		t.Logf("%v: %d of %d schedules ran to the end", streams, complete, all)
		if complete < all*3/4 {
			t.Errorf("%v: too many ended in a fatal error to show progress", streams)
		}
	}
}

func TestForceMarksAWindowThatLostRecordsAfterTheCheckpoint(t *testing.T) {
	t.Parallel()
	sim := singlePipeline(spec.ExactlyOnce, 100, 800, 810, 850, 860).run(t, noFaults, func(sim *simCluster) {
		sleepUntil(830 * time.Millisecond)
		restore := sim.BackUp("A")
		sleepUntil(1300 * time.Millisecond)
		sim.crash()
		restore()
		sleepUntil(simEnd)
		sim.resume(true)
	})
	wantValues(t, sim, "100", "800 810 850 860", "800 810 (partial)")
}

// recreateSink deletes the sink and creates it again, on a server whose clock is ahead.
func recreateSink(sim *simCluster, ahead time.Duration) {
	sim.Alter(simSink, func(st *jetstreamtest.Stream) {
		*st = jetstreamtest.Stream{Config: st.Config, Created: time.Now().Add(ahead).UnixNano()}
	})
}

func TestASinkThatWasCreatedAgainHasNotGoneBack(t *testing.T) {
	t.Parallel()
	sim := singlePipeline(spec.ExactlyOnce, 100, 400, 700, 3700, 6000).run(t, noFaults, func(sim *simCluster) {
		sleepUntil(3900 * time.Millisecond)
		recreateSink(sim, time.Second)
	})
	wantValues(t, sim, "3700", "6000")
}

func TestASinkThatWasCreatedAgainIsStillWatched(t *testing.T) {
	t.Parallel()
	sim := singlePipeline(spec.AtLeastOnce, 100, 400, 700, 1000, 1300, 1600, 5000, 7000, 12000).run(t, noFaults, func(sim *simCluster) {
		sleepUntil(4 * time.Second)
		recreateSink(sim, 0)
		sleepUntil(6 * time.Second)
		restore := sim.BackUp(simSink)
		sleepUntil(7500 * time.Millisecond)
		restore()
	})
	wantValues(t, sim, "5000", "7000", "12000")
}

func TestADeposedLeadersOldStateIsNoLoss(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"A", simSink} {
		sim := singlePipeline(spec.AtLeastOnce, 100, 400, 700, 8000).run(t, noFaults, func(sim *simCluster) {
			sleepUntil(5 * time.Second)
			sim.Describe(name, func(info *jetstream.Info) { info.Replicas, info.Last = 3, info.Last-1 })
			sim.restart()
			sleepUntil(7 * time.Second)
			sim.Describe(name, nil)
		})
		wantValues(t, sim, "100", "400", "700", "8000")
	}
}
