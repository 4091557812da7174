package main

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"time"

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
	one, many := b.peakOf(w, simultaneous(1)), b.peakOf(w, simultaneous(openWindows))
	each := figure{(many.value - one.value) * (1 << 20) / openWindows, "bytes"}
	b.add(fmt.Sprintf("%s open windows of count and sum, peak memory for each", thousands(openWindows)), each, "", figure{})
}

// measureScaling replays ten times the events, which leaves as many windows open, and ten times the keys, which does not.
func measureScaling(b *bench) {
	const times = 10
	compare := func(what string, small, large workload, smallCount, largeCount int) {
		few, many := b.series(small, smallCount), b.series(large, largeCount)
		// The best of short runs would beat the best of long ones by luck alone. So both get as long, in turns, and the means count.
		around := max(largeCount/smallCount/2, 1)
		for range b.runs {
			few.repeat(around)
			many.repeat(1)
			few.repeat(around)
		}
		b.add("Ten times the "+what+", time", many.mean(), "a tenth of them", few.mean())
		b.add("Ten times the "+what+", peak memory", memory(many.peak), "a tenth of them", memory(few.peak))
		harness.Must(b, "remove the events", errors.Join(os.Remove(few.path), os.Remove(many.path)))
	}
	fewest := b.events / 3
	compare("events", tumbling, tumbling, fewest, times*fewest)
	many := workloads["many-keys"]
	fewer := many
	fewer.keys /= times
	compare("keys", fewer, many, b.events, b.events)
}

// series is runs of replay on one input.
type series struct {
	path  string
	run   func() usage
	runs  int
	total time.Duration
	peak  int64
}

func (b *bench) series(w workload, count int) *series {
	in := b.write(w, w.events(count))
	return &series{path: in.path, run: b.replayer(harness.Binary(b), in, harness.File(b, "pipeline.yaml", in.pipeline()))}
}

func (s *series) repeat(times int) {
	for range times {
		u := s.run()
		s.runs, s.total, s.peak = s.runs+1, s.total+u.Wall, max(s.peak, u.PeakRSS)
	}
}

func (s *series) mean() figure { return millis(s.total / time.Duration(s.runs)) }

// peakOf is the peak memory of replay on events that no other measurement needs.
func (b *bench) peakOf(w workload, events iter.Seq[event]) figure {
	in := b.write(w, events)
	_, peak := b.replay(in)
	harness.Must(b, "remove the events", os.Remove(in.path))
	return peak
}
