package runner

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// stateOutgrowsStorage returns a scenario in which p's state outgrows the storage, while q sends a result twice a second.
func stateOutgrowsStorage(hideStorage bool) *scenario {
	s := &scenario{seed: *firstSeed, end: time.Minute}
	for _, p := range []struct{ name, source, size string }{{"p", "A", "40s"}, {"q", "B", "500ms"}} {
		s.specs = append(s.specs, fmt.Sprintf(`name: %s
sources: [{stream: %s}]
plugin: {ref: ./list.wasm}
watermark: {advance_on_silence: 100ms}
window: {type: tumbling, size: %s}
sink: {stream: OUT, subject: "out.%[1]s.results.{key}"}
`, p.name, p.source, p.size))
	}
	noise, random := make([]byte, 10<<10), rand.NewChaCha8([32]byte{})
	for i := range 40 {
		_, _ = random.Read(noise)
		s.input = append(s.input, record(time.Duration(i)*100*time.Millisecond, fmt.Sprint("k", i), fmt.Sprintf("%x", noise)))
	}
	for i := range 60 {
		r := record(time.Duration(i)*500*time.Millisecond, "a", fmt.Sprint(i))
		r.stream, r.Subject = "B", "B.in"
		s.input = append(s.input, r)
	}
	// The input takes 800 kB, and so does a checkpoint of it.
	s.prepare = func(sim *simCluster) { sim.LimitStorage(1700<<10, hideStorage) }
	return s
}

func awaitFullStorage(t *testing.T, sim *simCluster) {
	t.Helper()
	sleepUntil(20 * time.Second)
	if p := sim.status(0); p.Phase != Waiting || !strings.Contains(p.Cause, "storage has no room for the checkpoint") {
		t.Errorf("the large pipeline is %s: %s", p.Phase, p.Cause)
	}
	if q, sent := sim.status(1), len(resultsOf(t, sim, "q")); q.Phase != Running || sent < 38 {
		t.Errorf("its neighbour has sent %d results, and is %s: %s", sent, q.Phase, q.Cause)
	}
}

func TestOnlyThePipelineWhoseCheckpointsDoNotFitWaits(t *testing.T) {
	t.Parallel()
	for _, hideStorage := range []bool{false, true} {
		s := stateOutgrowsStorage(hideStorage)
		sim := s.run(t, noFaults, func(sim *simCluster) {
			awaitFullStorage(t, sim)
			sim.crash()
			sleepUntil(30 * time.Second)
			sim.LimitStorage(17000<<10, hideStorage)
		})
		s.check(t, sim, fmt.Sprint("with the limit hidden: ", hideStorage))
		if len(sim.History("A")) != 40 {
			t.Errorf("the source could store only %d records", len(sim.History("A")))
		}
	}
}

func TestDeletingThePipelineThatWaitsFreesItsStorage(t *testing.T) {
	t.Parallel()
	s := stateOutgrowsStorage(true)
	s.end = 25 * time.Second
	s.input = s.input[:80]
	s.run(t, noFaults, func(sim *simCluster) {
		awaitFullStorage(t, sim)
		sim.apply(func(d *stored.Definition) { d.Deleted = d.Name == "p" })
		sleepUntil(s.end)
		if info, _ := sim.direct().Info(sim.ended, simObjects); info.Bytes > 10<<10 {
			t.Errorf("the checkpoints still take %d bytes", info.Bytes)
		}
	})
}
