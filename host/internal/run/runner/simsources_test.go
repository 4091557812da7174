package runner

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// chain makes q read the results of p, which has a number of shards or none.
func (s *scenario) chain(shards int) {
	source, setting := "{stream: A}", ""
	if shards > 0 {
		source, setting = `{stream: A, subjects: ["A.{shard}"]}`, fmt.Sprintf("shards: %d\n", shards)
	}
	s.specs[0] = strings.NewReplacer("{stream: A}, {stream: B}", source, "size: 300ms", "size: 500ms").Replace(s.specs[0]) + setting
	s.specs = append(s.specs, `name: q
sources: [{pipeline: p}]
plugin: {ref: ./list.wasm}
window: {type: tumbling, size: 1s}
late: {subject: out.q.late}
sink: {stream: OUT, subject: "out.q.results.{key}"}
`)
	for i := range s.input {
		r := &s.input[i]
		key := strings.TrimPrefix(string(r.Data), "!")[0]
		r.stream, r.Subject = "A", fmt.Sprint("A.", int(key)%max(shards, 1))
	}
	s.prepare = func(sim *simCluster) {
		sim.defs[0].Shards, sim.defs[0].Began = shards, simEpoch
		sim.defs[1].Upstreams = map[string]stored.Upstream{"p": {Stream: simSink, Results: "out.p.results.*", Generation: 1}}
	}
}

func TestAPipelineGetsEachResultOfItsUpstreamOnceWithOrWithoutShards(t *testing.T) {
	t.Parallel()
	for _, shards := range []int{0, 3} {
		forSeeds(60, func(seed uint64, _ string) {
			s := newScenario(seed, spec.ExactlyOnce, false)
			want := s.useOneTraceablePipeline()
			s.chain(shards)
			sim := s.run(t, randomFaults(seed, evict), nil)
			aggregated, late, rejected := outcomes(t, sim, "p")
			sameIDs(t, seed, sim, slices.Concat(aggregated, late, rejected), want)
			downstream, _, _ := outcomes(t, sim, "q")
			sameIDs(t, seed, sim, downstream, aggregated)
		})
	}
}

// mirror makes B a mirror that trails by half a second, and whose link is down for a while.
func (s *scenario) mirror(downFrom, downFor time.Duration) {
	const trail = 500 * time.Millisecond
	upAgain := downFrom + downFor
	for i := range s.input {
		if r, sent := &s.input[i], time.Unix(0, s.input[i].Time).Sub(simEpoch); r.stream == "B" {
			// The records that the mirror missed arrive a little after its link is back. Until then it reports no lag.
			r.storeDelay = trail
			if sent+trail >= downFrom && sent+trail < upAgain+300*time.Millisecond {
				r.storeDelay = upAgain + 300*time.Millisecond - sent
			}
		}
	}
	s.end, s.clockLag = simEnd+downFor+3*time.Second, 3*time.Second
	s.prepare = func(sim *simCluster) {
		sim.Describe("B", func(info *jetstream.Info) {
			now := time.Since(simEpoch)
			silence := now % time.Second // an origin sends a heartbeat each second
			if now >= downFrom && now < upAgain {
				silence = now - downFrom.Truncate(time.Second)
			} else if now >= upAgain {
				silence = (now - upAgain) % time.Second
			}
			info.Sparse, info.Indirect, info.Mirror = true, true, &jetstream.Mirror{Origin: "FAR", Silence: silence}
		})
	}
}

func TestAMirrorThatTrailsOrLosesItsLinkChangesNoResult(t *testing.T) {
	t.Parallel()
	forSeeds(60, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		s.mirror(time.Duration(seed%20)*100*time.Millisecond, time.Duration(seed%3)*2*time.Second)
		s.check(t, s.run(t, faultsForSomeSeeds(seed), nil), label)
	})
}

func TestAPipelineSaysThatItsMirrorHasLostItsLink(t *testing.T) {
	t.Parallel()
	s := newScenario(*firstSeed, spec.ExactlyOnce, false)
	s.useOneTraceablePipeline()
	s.mirror(time.Second, 8*time.Second)
	s.run(t, noFaults, func(sim *simCluster) {
		sleepUntil(8 * time.Second)
		if status := sim.status(0); status.Phase != Waiting || !strings.Contains(status.Cause, "does not hear from its origin FAR") {
			t.Errorf("it is %s: %s", status.Phase, status.Cause)
		}
		sleepUntil(15 * time.Second)
		if status := sim.status(0); status.Phase != Running {
			t.Errorf("with the link up again, it is %s: %s", status.Phase, status.Cause)
		}
	})
}

func TestMessagesThatAStreamSourcesFromOthersAreNoGap(t *testing.T) {
	t.Parallel()
	s := singlePipeline(spec.ExactlyOnce, 100, 800, 1500)
	s.specs[0] = strings.Replace(s.specs[0], "{stream: A}", `{stream: A, subjects: ["A.>"]}`, 1)
	s.input[1].Subject = "remote.in"
	s.prepare = func(sim *simCluster) {
		sim.Describe("A", func(info *jetstream.Info) { info.Indirect = true })
	}
	wantValues(t, s.run(t, noFaults, nil), "100", "1500")
}

func TestAStartOverAGapSaysPartial(t *testing.T) {
	t.Parallel()
	s := singlePipeline(spec.ExactlyOnce, 1000)
	s.prepare = func(sim *simCluster) {
		for _, r := range singlePipeline(spec.ExactlyOnce, 10, 20, 30).input {
			_, _ = sim.Append("A", r.Message)
		}
		sim.Remove("A", func(m jetstream.Message) bool { return m.Seq == 2 })
	}
	wantValues(t, s.run(t, noFaults, nil), "10 30 (partial)", "1000")
}

func TestAMessageKeepsAStreamsNameThatHoldsNAME(t *testing.T) {
	t.Parallel()
	o := &observer{name: "orders"}
	got := o.withName("read NAMES: stream NAME is gone; run `wasmark resume NAME --force`")
	if got != "read NAMES: stream NAME is gone; run `wasmark resume orders --force`" {
		t.Error(got)
	}
}
