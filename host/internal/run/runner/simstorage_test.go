package runner

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/stored"
)

// hoard returns a scenario in which p's state outgrows the storage, while q sends a result twice a second.
func hoard(hideStorage bool) *scenario {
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
	s.prepare = func(w *world) { w.LimitStorage(1700<<10, hideStorage) }
	return s
}

func awaitFullStorage(t *testing.T, w *world) {
	t.Helper()
	at(20 * time.Second)
	if p := w.status(0); p.Phase != Waiting || !strings.Contains(p.Cause, "storage has no room for the checkpoint") {
		t.Errorf("the large pipeline is %s: %s", p.Phase, p.Cause)
	}
	if q, sent := w.status(1), len(resultsOf(t, w, "q")); q.Phase != Running || sent < 38 {
		t.Errorf("its neighbour has sent %d results, and is %s: %s", sent, q.Phase, q.Cause)
	}
}

func TestOnlyThePipelineWhoseCheckpointsDoNotFitWaits(t *testing.T) {
	t.Parallel()
	for _, hideStorage := range []bool{false, true} {
		s := hoard(hideStorage)
		w := s.play(t, calm, func(w *world) {
			awaitFullStorage(t, w)
			w.crash()
			at(30 * time.Second)
			w.LimitStorage(17000<<10, hideStorage)
		})
		if s.judge(t, w, fmt.Sprint("with the limit hidden: ", hideStorage)); len(w.History("A")) != 40 {
			t.Errorf("the source could store only %d records", len(w.History("A")))
		}
	}
}

func TestDeletingThePipelineThatWaitsFreesItsStorage(t *testing.T) {
	t.Parallel()
	s := hoard(true)
	s.end = 25 * time.Second
	s.input = s.input[:80]
	s.play(t, calm, func(w *world) {
		awaitFullStorage(t, w)
		w.apply(func(d *stored.Definition) { d.Deleted = d.Name == "p" })
		at(s.end)
		if info, _ := w.direct().Info(w.ended, simObjects); info.Bytes > 10<<10 {
			t.Errorf("the checkpoints still take %d bytes", info.Bytes)
		}
	})
}
