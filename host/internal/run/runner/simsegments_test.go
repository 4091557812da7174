package runner

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/run/checkpoint"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// tinySizes put every few entries into a segment.
var tinySizes = checkpoint.Sizes{Slice: 40, Tail: 30, Block: 40, Segment: 80, SmallSegments: 2}

// segmentsIn returns the names of the segments that some messages are chunks of.
func segmentsIn(msgs []jetstream.Message) (names []string) {
	for _, m := range msgs {
		if strings.Contains(m.Subject, ".segment.") {
			names = append(names, strings.TrimPrefix(m.Subject[:strings.LastIndex(m.Subject, ".")], jetstream.Private(simObjects, "")))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// wantOnlyNamedSegments fails unless the stored segments are exactly those that the kept checkpoints name. It returns how many they are.
func (sim *simCluster) wantOnlyNamedSegments(t *testing.T, label string) int {
	t.Helper()
	var held, named []string
	sim.Alter(simObjects, func(st *jetstreamtest.Stream) { held = segmentsIn(st.Messages) })
	for _, def := range sim.defs {
		for _, ref := range sim.state(def.Name).Checkpoints {
			named = append(named, sim.segmentsOf(ref)...)
		}
	}
	slices.Sort(named)
	named = slices.Compact(named)
	if !slices.Equal(held, named) {
		t.Errorf("%s: the stream holds the segments\n%v, and the checkpoints name\n%v", label, held, named)
	}
	return len(held)
}

// hasHeadlessSegment reports whether a frozen host has gone on with a segment whose first chunks had been removed. No listing
// finds that, so it stays until the next compaction.
func (sim *simCluster) hasHeadlessSegment() (found bool) {
	sim.Alter(simObjects, func(st *jetstreamtest.Stream) {
		heads := slices.DeleteFunc(slices.Clone(st.Messages), func(m jetstream.Message) bool { return !strings.HasSuffix(m.Subject, ".0") })
		found = len(segmentsIn(heads)) < len(segmentsIn(st.Messages))
	})
	return found
}

func (sim *simCluster) hasMetFaults() bool {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	return sim.injected[none] < sim.steps
}

func (sim *simCluster) checkpointNow() {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	for _, r := range sim.current.runners {
		r.CheckpointNow()
	}
}

// keepWindowsOpen makes the windows of the first pipeline stay open, so that their entries do not expire.
func (s *scenario) keepWindowsOpen() {
	s.useOneTraceablePipeline()
	s.specs[0] = strings.Replace(s.specs[0], "{type: tumbling, size: 300ms}", "{type: tumbling, size: 20s}", 1)
	s.end += 2 * simEnd
}

func TestNoSegmentIsLeftThatNoCheckpointNames(t *testing.T) {
	t.Parallel()
	kept, removed := 0, 0
	forSeeds(60, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		if seed%3 > 0 {
			s.keepWindowsOpen()
		}
		s.end = max(s.end, 2*simEnd)
		s.clockLag = time.Second
		sim := s.run(t, faultsForSomeSeeds(seed), func(sim *simCluster) {
			sleepUntil(simEnd)
			sim.endReplacedHosts()
			if sim.hasMetFaults() { // a frozen host may have uploaded a segment since the last checkpoint
				sim.apply(func(d *stored.Definition) { d.Spec += "\n" })
			}
			time.Sleep(2 * time.Second)
			if sim.hasHeadlessSegment() {
				sim.checkpointNow()
			}
			time.Sleep(3 * time.Second)
			sim.apply(func(d *stored.Definition) { d.Paused = true })
			time.Sleep(2 * time.Second)
			held := sim.wantOnlyNamedSegments(t, label)
			if held > 0 {
				kept++
				removed += len(segmentsIn(sim.History(simObjects))) - held
			}
			sim.apply(func(d *stored.Definition) { d.Paused = false })
		})
		s.check(t, sim, label)
	})
	if kept == 0 || removed == 0 {
		t.Errorf("%d schedules ended with segments, and had removed %d", kept, removed)
	}
}

// busyKeys returns a scenario in which so many keys get a record in turn, one at each tick until a time, in one long window.
func busyKeys(keys int, tick, until time.Duration) *scenario {
	s := &scenario{seed: *firstSeed, end: simEnd, sizes: tinySizes}
	s.keepWindowsOpen()
	s.specs[0] = strings.Replace(s.specs[0], ", {stream: B}", "", 1)
	s.clockLag = time.Second
	for i := range int(until / tick) {
		s.input = append(s.input, record(time.Duration(i)*tick, fmt.Sprint("k", i%keys), fmt.Sprint(i%10)))
	}
	return s
}

func TestCompactionBoundsTheSegmentsOfAStateThatKeepsChanging(t *testing.T) {
	t.Parallel()
	s := busyKeys(10, 50*time.Millisecond, 15*time.Second)
	s.sizes.SmallSegments = 1000
	s.check(t, s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(18 * time.Second)
		held, uploaded := sim.wantOnlyNamedSegments(t, "at the end"), len(segmentsIn(sim.History(simObjects)))
		if held == 0 || held > uploaded/3 {
			t.Errorf("%d of %d segments are kept", held, uploaded)
		}
	}), "undisturbed")
}

func TestInputGoesOnWhileTheObjectStreamIsAway(t *testing.T) {
	t.Parallel()
	s := busyKeys(10, 50*time.Millisecond, 5*time.Second)
	s.check(t, s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(time.Second)
		sim.Refuse(simObjects, jetstreamtest.ErrTimeout)
		sleepUntil(6 * time.Second)
		if status := sim.status(0); status.Counts.Records != uint64(len(s.input)) || !strings.Contains(status.Cause, "write a checkpoint") {
			t.Errorf("it has read %d of %d records, and waits for: %s", status.Counts.Records, len(s.input), status.Cause)
		}
		sim.Refuse(simObjects, nil)
	}), "undisturbed")
}

func TestACheckpointHoldsAnInputThatItCannotCatchUpWith(t *testing.T) {
	t.Parallel()
	s := busyKeys(10, 4*time.Millisecond, 6*time.Second)
	s.check(t, s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(5500 * time.Millisecond)
		if sim.state("p").Checkpoints[0].Position.Handled() == 0 {
			t.Error("no checkpoint has been stored while the input flows")
		}
	}), "undisturbed")
}

func TestAChangeAndAPauseUploadNoSegmentAndCheckpointNowUploadsAll(t *testing.T) {
	t.Parallel()
	s := busyKeys(20, 10*time.Millisecond, 200*time.Millisecond)
	s.check(t, s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(3 * time.Second)
		before := segmentsIn(sim.History(simObjects))
		sim.apply(func(d *stored.Definition) { d.Spec += "\n" })
		sleepUntil(4 * time.Second)
		sim.apply(func(d *stored.Definition) { d.Paused = true })
		sleepUntil(5 * time.Second)
		if status := sim.status(0); status.Phase != Paused || status.OpenWindows != 20 {
			t.Errorf("it is %s with %d open windows", status.Phase, status.OpenWindows)
		}
		sim.apply(func(d *stored.Definition) { d.Paused = false })
		sleepUntil(6 * time.Second)
		if after := segmentsIn(sim.History(simObjects)); len(before) == 0 || len(after) != len(before) {
			t.Errorf("%d segments had been uploaded, and now %d have", len(before), len(after))
		}

		sim.checkpointNow()
		sleepUntil(7 * time.Second)
		fresh := sim.segmentsOf(sim.state("p").Checkpoints[0])
		if len(fresh) == 0 || slices.ContainsFunc(fresh, func(name string) bool { return slices.Contains(before, name) }) {
			t.Errorf("the new checkpoint names %v, and the earlier segments are %v", fresh, before)
		}
	}), "undisturbed")
}

func TestASegmentThatBothCheckpointsNeedStopsThePipelineIfItIsLost(t *testing.T) {
	t.Parallel()
	busyKeys(20, 10*time.Millisecond, 200*time.Millisecond).run(t, noFaults, func(sim *simCluster) {
		sleepUntil(3 * time.Second)
		lost := sim.segmentsOf(sim.state("p").Checkpoints[0])[1]
		sim.Remove(simObjects, func(m jetstream.Message) bool { return strings.Contains(m.Subject, lost) })
		sim.crash()
		sleepUntil(6 * time.Second)
		if failure := sim.lastFailure(); failure == nil || !strings.Contains(failure.Cause, "no checkpoint can be read") ||
			!strings.Contains(failure.Cause, lost) {
			t.Errorf("the fatal error is %v", failure)
		}
	})
}
