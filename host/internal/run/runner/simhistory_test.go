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
func rewind(w *world, seed uint64, streams ...string) {
	random := rand.New(rand.NewPCG(seed, 6))
	at(time.Duration(200+random.IntN(1800)) * time.Millisecond)
	var restores []func()
	for _, name := range streams {
		restores = append(restores, w.BackUp(name))
	}
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
	if random.IntN(2) == 0 {
		w.crash()
	}
	// No broker is back at once. A sink's position has no exact time, so it relies on that.
	for _, name := range streams {
		w.Refuse(name, jetstreamtest.ErrTimeout)
	}
	time.Sleep(50 * time.Millisecond)
	for i, restore := range restores {
		restore()
		w.Refuse(streams[i], nil)
	}
}

// stormOrCalm has every other pair of seeds meet no other fault.
func stormOrCalm(seed uint64) func(int) fault {
	if seed/2%2 == 0 {
		return calm
	}
	return storm(seed, damage)
}

func TestASourceThatGoesBackIsReadWholeOrStopsThePipeline(t *testing.T) {
	t.Parallel()
	stops := 0
	seeds(100, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		s.accountable()
		s.end += simEnd
		var halt *fatal.Error
		w := s.play(t, stormOrCalm(seed), func(w *world) {
			rewind(w, seed, "A")
			at(simEnd)
			if halt = w.halted(); halt != nil {
				w.resume(true)
			}
		})
		if halt == nil {
			s.judge(t, w, label)
			return
		}
		if stops++; halt.Risk != fatal.RiskInput || len(w.halts) > 0 {
			t.Fatalf("%s: it halted with %q, and after force with %v", label, halt, w.halts)
		}
		aggregated, late, rejected := outcomes(t, w, "p")
		for _, m := range slices.Concat(w.History("A"), w.History("B")) {
			if !slices.Contains(slices.Concat(aggregated, late, rejected), idOf(m)) {
				t.Fatalf("%s: after force, record %s was never read", label, idOf(m))
			}
		}
		for _, r := range resultsOf(t, w, "p") {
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
		seeds(100, func(seed uint64, label string) {
			s := newScenario(seed, guarantee, false)
			s.anyOrder = guarantee == spec.AtLeastOnce // a write may go out before the loss is noticed
			w := s.play(t, stormOrCalm(seed), func(w *world) {
				rewind(w, seed, simSink)
				at(simFaults + time.Second)
				w.restart() // a pipeline that is complete looks at its sink only when it is started
			})
			halt := w.halted()
			switch {
			case halt != nil && halt.Risk != fatal.RiskOutput:
				t.Fatalf("%s, %s: halted: %v", guarantee, label, halt)
			case halt != nil:
				stops++
			case slices.ContainsFunc(w.Lost(), func(m jetstream.Message) bool { return strings.HasPrefix(m.Subject, "out.") }):
				resent++
			}
			s.compare(t, w, string(guarantee)+", "+label, halt == nil)
		})
		if t.Logf("%s: %d schedules sent lost results again, and %d stopped", guarantee, resent, stops); resent == 0 {
			t.Errorf("%s: no schedule sent lost results again", guarantee)
		}
	}
}

func TestTheHostsOwnStreamsGoingBackChangesNoResult(t *testing.T) {
	t.Parallel()
	for _, streams := range [][]string{{simControl}, {simObjects}, {simControl, simObjects}, {simControl, simObjects, simSink}} {
		whole, all := 0, 0
		seeds(50, func(seed uint64, label string) {
			s := newScenario(seed, []spec.Guarantee{spec.ExactlyOnce, spec.AtLeastOnce}[seed%2], false)
			s.anyOrder = seed%2 == 1
			w := s.play(t, stormOrCalm(seed), func(w *world) {
				rewind(w, seed, streams...)
				at(simFaults + time.Second)
				w.restart()
			})
			s.compare(t, w, strings.Join(streams, " and ")+", "+label, len(w.halts) == 0)
			if halt := w.halted(); halt != nil && strings.Contains(halt.Cause, "OUT has lost") && !slices.Contains(streams, simSink) {
				t.Fatalf("%v, %s: the sink has lost nothing, but the halt says: %v", streams, label, halt)
			}
			if all++; len(w.halts) == 0 {
				whole++
			}
		})
		if t.Logf("%v: %d of %d schedules ran to the end", streams, whole, all); whole < all*3/4 {
			t.Errorf("%v: too many ended in a halt to show progress", streams)
		}
	}
}

func TestForceMarksAWindowThatLostRecordsAfterTheCheckpoint(t *testing.T) {
	t.Parallel()
	w := single(spec.ExactlyOnce, 100, 800, 810, 850, 860).play(t, calm, func(w *world) {
		at(830 * time.Millisecond)
		restore := w.BackUp("A")
		at(1300 * time.Millisecond)
		w.crash()
		restore()
		at(simEnd)
		w.resume(true)
	})
	wantValues(t, w, "100", "800 810 850 860", "800 810 (partial)")
}

// recreateSink deletes the sink and creates it again, on a server whose clock is ahead.
func recreateSink(w *world, ahead time.Duration) {
	w.Alter(simSink, func(st *jetstreamtest.Stream) {
		*st = jetstreamtest.Stream{Config: st.Config, Created: time.Now().Add(ahead).UnixNano()}
	})
}

func TestASinkThatWasCreatedAgainHasNotGoneBack(t *testing.T) {
	t.Parallel()
	w := single(spec.ExactlyOnce, 100, 400, 700, 3700, 6000).play(t, calm, func(w *world) {
		at(3900 * time.Millisecond)
		recreateSink(w, time.Second)
	})
	wantValues(t, w, "3700", "6000")
}

func TestASinkThatWasCreatedAgainIsStillWatched(t *testing.T) {
	t.Parallel()
	w := single(spec.AtLeastOnce, 100, 400, 700, 1000, 1300, 1600, 5000, 7000, 12000).play(t, calm, func(w *world) {
		at(4 * time.Second)
		recreateSink(w, 0)
		at(6 * time.Second)
		restore := w.BackUp(simSink)
		at(7500 * time.Millisecond)
		restore()
	})
	wantValues(t, w, "5000", "7000", "12000")
}

func TestADeposedLeadersOldStateIsNoLoss(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"A", simSink} {
		w := single(spec.AtLeastOnce, 100, 400, 700, 8000).play(t, calm, func(w *world) {
			at(5 * time.Second)
			w.Describe(name, func(info *jetstream.Info) { info.Replicas, info.Last = 3, info.Last-1 })
			w.restart()
			at(7 * time.Second)
			w.Describe(name, nil)
		})
		wantValues(t, w, "100", "400", "700", "8000")
	}
}
