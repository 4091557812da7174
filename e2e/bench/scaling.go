package main

import (
	"fmt"
	"iter"
	"os"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// simultaneous is openWindows events of one time, which so leave a window open for each key.
func simultaneous(keys int) iter.Seq[event] {
	return func(yield func(event) bool) {
		for i := 0; i < openWindows && yield(event{id: i, key: i % keys, ts: firstTime, value: int64(i % 1000)}); {
			i++
		}
	}
}

// measureWindows takes what a process grows by when the same events fall into a million windows and not into one.
func measureWindows(b *bench) {
	w := workload{name: "windows", keys: openWindows, size: 60_000}
	_, one := b.replayOnce(w, simultaneous(1))
	_, many := b.replayOnce(w, simultaneous(openWindows))
	each := figure{(many.value - one.value) * (1 << 20) / openWindows, "bytes"}
	b.add(fmt.Sprintf("%s open windows of count and sum, peak memory for each", thousands(openWindows)), each, "", figure{}).under(200)
}

// measureScaling replays ten times the events, which leaves as many windows open, and ten times the keys, which does not.
func measureScaling(b *bench) {
	const times = 10
	compare := func(what string, small, large workload, smallCount, largeCount int, memoryGoal float64) {
		smallTime, smallPeak := b.replayOnce(small, small.events(smallCount))
		largeTime, largePeak := b.replayOnce(large, large.events(largeCount))
		b.add("Ten times the "+what+", time", largeTime, "a tenth of them", smallTime).atMost(times)
		b.add("Ten times the "+what+", peak memory", largePeak, "a tenth of them", smallPeak).atMost(memoryGoal)
	}
	// A peak is met by chance between two collections, which a longer run gives more chances.
	const sameMemory = 1.25
	fewest := b.events / 3
	compare("events", tumbling, tumbling, fewest, times*fewest, sameMemory)
	many := workloads["many-keys"]
	fewer := many
	fewer.keys /= times
	compare("keys", fewer, many, b.events, b.events, times)
}

// replayOnce is replay on events that no other measurement needs. It returns the best time.
func (b *bench) replayOnce(w workload, events iter.Seq[event]) (took, peak figure) {
	in := b.write(w, events)
	speed, peak := b.replay(in)
	harness.Must(b, "remove the events", os.Remove(in.path))
	return figure{1e3 * float64(in.count) / speed.value, "ms"}, peak
}
