package telemetry

import (
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// runAt returns the figures of a run whose counters all stand at n.
func runAt(run, n uint64) runner.Metrics {
	effort := runner.Effort{Count: n, Time: time.Duration(n) * time.Second}
	return runner.Metrics{
		Name: "p", Run: run, Plugin: effort, Commit: effort, Checkpoint: effort, Traps: n,
		Counts: engine.Counts{Aggregated: n, Skipped: n, Late: n, Rejected: n, Events: n, Results: n, RejectedWindows: n, Stragglers: n, Duplicates: n},
	}
}

// sumsOf collects, and returns each distinct value and start time of the counters' points.
func sumsOf(t *testing.T, p *producer) map[float64]time.Time {
	t.Helper()
	scopes, err := p.Produce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	values := map[float64]time.Time{}
	for _, scope := range scopes {
		for _, metric := range scope.Metrics {
			sum, _ := metric.Data.(metricdata.Sum[float64])
			for _, point := range sum.DataPoints {
				values[point.Value] = point.StartTime
			}
		}
	}
	return values
}

func TestCountersNeverFall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		telemetry, _ := startWith(t)
		hold := func(held ...runner.Metrics) { telemetry.Observe(func() []runner.Metrics { return held }, nil) }
		cumulative := &producer{Telemetry: telemetry, temporality: metricdata.CumulativeTemporality}
		delta := &producer{Telemetry: telemetry, temporality: metricdata.DeltaTemporality}
		start, before := time.Now(), 0.0
		want := func(step string, total float64, holds ...runner.Metrics) {
			t.Helper()
			hold(holds...)
			if got := sumsOf(t, cumulative); !maps.EqualFunc(got, map[float64]time.Time{total: start}, time.Time.Equal) {
				t.Errorf("%s: the counters are %v, want %v since %v", step, got, total, start)
			}
			if got := sumsOf(t, delta); len(got) != 1 || got[total-before].IsZero() {
				t.Errorf("%s: the deltas are %v, want %v", step, got, total-before)
			}
			before = total
			time.Sleep(time.Minute) // of the bubble's clock
		}

		want("the first run", 100, runAt(1, 100))
		want("back at its checkpoint", 100, runAt(1, 60))
		want("recovered", 110, runAt(1, 110))
		telemetry.RunEnded(runAt(1, 120))
		want("stopped, and still held", 120, runAt(1, 120))
		want("between two runs", 120)
		telemetry.RunEnded(runAt(2, 5))
		want("after a run that no collection saw", 132, runAt(3, 7))
		telemetry.RunEnded(runAt(3, 8))
		want("moved to another host", 133)
		want("moved back", 135, runAt(4, 2))

		hold()
		time.Sleep(3 * keepCountersFor)
		synctest.Wait()
		if len(telemetry.totals.byKey) > 0 {
			t.Error("a pipeline that left long ago is still kept")
		}
		start, before = time.Now(), 0
		want("back after a long time", 1, runAt(5, 1))
	})
}

func TestAPanicInACollectionCostsOnlyThatCollection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		telemetry, log := startWith(t)
		telemetry.Observe(func() []runner.Metrics { panic("a bug") }, nil)
		p := &producer{Telemetry: telemetry}
		if _, err := p.Produce(t.Context()); err == nil || !strings.Contains(err.Error(), "a bug") {
			t.Errorf("a reader's collection gave %v", err)
		}
		time.Sleep(keepCountersFor + time.Second) // of the bubble's clock
		if !strings.Contains(log.String(), "a bug") {
			t.Errorf("after the host's own collection, the log has %q", log)
		}
		telemetry.Observe(func() []runner.Metrics { return []runner.Metrics{runAt(1, 7)} }, nil)
		if got := sumsOf(t, p); got[7].IsZero() {
			t.Errorf("the next collection gave %v", got)
		}
	})
}
