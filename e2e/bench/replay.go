package main

import "github.com/wasmark/wasmark/e2e/internal/harness"

// measureReplay sets the whole life of a replay process against warm Flink,
// whose time leaves out starting the JVM and the job.
func measureReplay(b *bench) {
	for _, w := range b.workloads {
		in := b.input(w)
		speed, peak := b.replay(in)
		flinkSpeed, flinkPeak := b.flink(in)
		b.add("`replay`, "+w.name, speed, "warm Flink", flinkSpeed)
		b.add("`replay`, "+w.name+", peak memory", peak, "Flink's JVM", flinkPeak)
	}
}

// replay gives the best rate, and the greatest peak memory, with the plugin
// already compiled.
func (b *bench) replay(in *input) (speed, peak figure) {
	pipeline := harness.File(b, "pipeline.yaml", in.pipeline())
	one := harness.File(b, "one.ndjson", string(event{ts: 1_700_000_000_000}.json()))
	if out := harness.Run(b, "replay", pipeline, one); out.Code != 0 {
		b.Fatalf("warm the compile cache: %s", out.Stderr)
	}
	var rss int64
	for range b.runs {
		u, stdout := b.measure(harness.Command(b, harness.Binary(b), "replay", pipeline, in.path))
		if u.Code != 0 {
			b.Fatalf("replay exited with %d:\n%s", u.Code, u.Stderr)
		}
		var got digest
		for line := range fileLines(b, stdout) {
			got.addJSON(b, line)
		}
		in.check(b, "replay", got)
		speed, rss = faster(speed, b.rate(in.name+": replay", u.Wall)), max(rss, u.PeakRSS)
	}
	return speed, memory(rss)
}
