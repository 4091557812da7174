package runner

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
)

// rewind takes streams back to an earlier moment, while the input goes on. In half of the seeds the host crashes then too.
func rewind(w *world, seed uint64, streams ...string) {
	random := rand.New(rand.NewPCG(seed, 6))
	at(time.Duration(200+random.IntN(1800)) * time.Millisecond)
	var restores []func()
	for _, name := range streams {
		restores = append(restores, w.backUp(name))
	}
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
	if random.IntN(2) == 0 {
		w.crash()
	}
	for _, restore := range restores {
		restore()
	}
}

// stormOrCalm has every other pair of seeds meet no other fault.
func stormOrCalm(seed uint64) func(int) fault {
	if seed/2%2 == 0 {
		return calm
	}
	return storm(seed, damage)
}

// A reader takes this long to be sure that a stream which ends too early is not a deposed leader's view.
const afterDeposed = simFaults + 12*time.Second

func TestASourceThatGoesBackIsReadWholeOrStopsThePipeline(t *testing.T) {
	t.Parallel()
	stops := 0
	seeds(100, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		s.accountable()
		s.end = afterDeposed + simEnd
		var halt *stream.Halt
		w := s.play(t, stormOrCalm(seed), func(w *world) {
			rewind(w, seed, "A")
			at(afterDeposed)
			if halt = w.halted(); halt != nil {
				w.resume(true)
			}
		})
		if halt == nil {
			s.judge(t, w, label)
			return
		}
		if stops++; halt.Risk != stream.RiskInput || len(w.halts) > 0 {
			t.Fatalf("%s: it halted with %q, and after force with %v", label, halt, w.halts)
		}
		aggregated, late, rejected := outcomes(t, w, "p")
		for _, m := range slices.Concat(w.ever("A"), w.ever("B")) {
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
			case halt != nil && halt.Risk != stream.RiskOutput:
				t.Fatalf("%s, %s: halted: %v", guarantee, label, halt)
			case halt != nil:
				stops++
			case slices.ContainsFunc(w.lost, func(m stream.Message) bool { return strings.HasPrefix(m.Subject, "out.") }):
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
			s := newScenario(seed, spec.ExactlyOnce, false)
			w := s.play(t, stormOrCalm(seed), func(w *world) {
				rewind(w, seed, streams...)
				at(simFaults + time.Second)
				w.restart()
			})
			s.compare(t, w, strings.Join(streams, " and ")+", "+label, len(w.halts) == 0)
			if all++; len(w.halts) == 0 {
				whole++
			}
		})
		if t.Logf("%v: %d of %d schedules ran to the end", streams, whole, all); whole < all*3/4 {
			t.Errorf("%v: too many ended in a halt to show progress", streams)
		}
	}
}
