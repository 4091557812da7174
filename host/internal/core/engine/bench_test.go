package engine_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// workload returns batches of events, 10,000 to a second and up to 2 s out of order.
func workload(t testing.TB, events, keys, partitions int) (batches []*engine.Batch) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := 0; i < events; {
		b := new(engine.Batch)
		for ; i < events && b.Len() < 2048; i++ {
			now := int64(1_700_000_000_000+i/10) * 1e6
			r := record(abi.Output{
				Time: now - random.Int64N(2000)*1e6, Key: fmt.Appendf(nil, "sensor-%04d", random.IntN(keys)),
				Partition: fmt.Append(nil, random.IntN(partitions)), Value: make([]byte, 9),
			})
			r.Arrival, r.HasArrival = now, true
			b.Add(r)
		}
		must(t, b.Extract(counter))
		batches = append(batches, b)
	}
	return batches
}

func discard(*engine.Output) error { return nil }

// BenchmarkProcess reports the engine's time for an event, without the plugin's.
func BenchmarkProcess(b *testing.B) {
	const events = 1_200_000
	const tumbling, lag = "window: {type: tumbling, size: 10s}\n", "watermark: {lag: 2s}\n"
	for _, w := range []struct {
		name, yaml       string
		keys, partitions int
	}{
		{"tumbling", tumbling + lag, 1000, 1},
		{"many-keys", "window: {type: tumbling, size: 60s}\n" + lag, 1_000_000, 1},
		{"sessions", "window: {type: session, gap: 300ms}\n" + lag, 1000, 1},
		{"sliding", "window: {type: sliding, size: 60s, slide: 1s}\n" + lag, 1000, 1},
		{"timers", tumbling + "watermark: {lag: 2s, interval: 200ms, advance_on_silence: 1m, idle_timeout: 1m}\nemit: {early: 1s}",
			1000, 1},
		{"partitions", tumbling + "watermark: {lag: 2s, partition_by: plugin, idle_timeout: 1m}", 1000, 100_000},
		{"adaptive", tumbling + "watermark: {strategy: adaptive, completeness: 99%, max_lag: 1m, partition_by: plugin}", 1000, 100_000},
	} {
		b.Run(w.name, func(b *testing.B) {
			p, batches := pipeline(b, w.yaml), workload(b, events, w.keys, w.partitions)
			var inPlugin time.Duration
			timed := pluginFunc(func(op abi.Op, request, reply []byte) ([]byte, error) {
				defer func(start time.Time) { inPlugin += time.Since(start) }(time.Now())
				return counter.Call(op, request, reply)
			})
			b.ReportAllocs()
			for b.Loop() {
				e, err := engine.New(p, timed, engine.Options{Arrival: true, Emit: discard})
				must(b, err)
				for _, batch := range batches {
					must(b, e.Process(batch))
				}
				must(b, e.Finish())
			}
			b.ReportMetric(float64(b.Elapsed()-inPlugin)/float64(b.N*events), "ns/event")
		})
	}
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// openWindows gives each of n keys an event at a time.
func openWindows(t testing.TB, e *engine.Engine, n int, at time.Duration) {
	var b engine.Batch
	for i := range n {
		b.Add(record(event(int64(at), fmt.Sprintf("sensor-%06d", i))))
		if b.Len() == 2048 || i == n-1 {
			must(t, e.Process(&b))
			b.Reset()
		}
	}
}

func BenchmarkMillionWindows(b *testing.B) {
	const windows = 1_000_000
	for _, w := range [][2]string{{"tumbling", "window: {type: tumbling, size: 1m}"}, {"sessions", "window: {type: session, gap: 1m}"}} {
		p, o := pipeline(b, w[1]), engine.Options{Emit: discard}
		b.Run(w[0], func(b *testing.B) {
			before := liveHeap()
			e, err := engine.New(p, counter, o)
			must(b, err)
			openWindows(b, e, windows, 0)
			held := liveHeap() - before
			var snapshot []byte
			var saving time.Duration
			for b.Loop() {
				start := time.Now()
				snapshot, err = e.Snapshot(nil)
				must(b, err)
				saving += time.Since(start)
				e, err = engine.Restore(p, counter, o, snapshot)
				must(b, err)
			}
			b.ReportMetric(float64(held)/windows, "heap-B/window")
			b.ReportMetric(float64(e.StateBytes())/windows, "estimate-B/window")
			b.ReportMetric(float64(len(snapshot))/windows, "snapshot-B/window")
			b.ReportMetric(saving.Seconds()*1000/float64(b.N), "snapshot-ms")
			b.ReportMetric((b.Elapsed()-saving).Seconds()*1000/float64(b.N), "restore-ms")
		})
	}
}
