package main

import (
	"crypto/sha256"
	"io"
	"os"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureReplay sets the whole life of a replay process against warm Flink,
// whose time leaves out starting the JVM and the job.
func measureReplay(b *bench) {
	for _, w := range b.workloads {
		in := b.input(w)
		if b.against != "" {
			b.compareReplay("`replay`, "+w.name, in, stats, shortForm)
			continue
		}
		speed, peak := b.replay(in)
		flinkSpeed, flinkPeak := b.flink(in)
		if b.withFlink { // Flink's runs take minutes, in which a shared machine's speed may change
			again, _ := b.replay(in)
			speed = faster(speed, again)
		}
		b.add("`replay`, "+w.name, speed, "warm Flink", flinkSpeed)
		b.add("`replay`, "+w.name+", peak memory", peak, "Flink's JVM", flinkPeak)
	}
}

// compareReplay alternates runs of this build with runs of the binary that -against names. Each has its own plugin.
func (b *bench) compareReplay(work string, in *input, ourPlugin, theirPlugin string) {
	runOurs := b.replayer(harness.Binary(b), in, harness.File(b, "pipeline.yaml", in.pipelineOn(ourPlugin)))
	runTheirs := b.replayer(b.against, in, harness.File(b, "pipeline.yaml", in.pipelineOn(theirPlugin)))
	var ours, theirs []figure
	for range b.runs {
		ours = append(ours, b.rateOf(in.name+": this build", in.count, runOurs().Wall))
		theirs = append(theirs, b.rateOf(in.name+": the other binary", in.count, runTheirs().Wall))
	}
	b.addPairs(work+", medians", ours, "the other binary", theirs)
}

// replay runs a workload on builtin:stats.
func (b *bench) replay(in *input) (speed, peak figure) {
	return b.replayFile(in, harness.File(b, "pipeline.yaml", in.pipeline()))
}

// replayFile gives the best rate, and the greatest peak memory, with the plugin
// already compiled. The pipeline must give the workload's results.
func (b *bench) replayFile(in *input, pipeline string, flags ...string) (speed, peak figure) {
	run := b.replayer(harness.Binary(b), in, pipeline, flags...)
	var rss int64
	for range b.runs {
		u := run()
		speed, rss = faster(speed, b.rateOf(in.name+": replay", in.count, u.Wall)), max(rss, u.PeakRSS)
	}
	return speed, memory(rss)
}

// replayer compiles the plugin, and returns a function that makes one checked run.
func (b *bench) replayer(binary string, in *input, pipeline string, flags ...string) func() usage {
	args := func(events string) []string { return append([]string{"replay", pipeline, events}, flags...) }
	one := harness.File(b, "one.ndjson", string(event{ts: firstTime}.json()))
	if out := harness.Finish(b, harness.Command(b, binary, args(one)...)); out.Code != 0 {
		b.Fatalf("warm the compile cache: %s", out.Stderr)
	}
	var checked string // reading millions of results takes longer than a run, so a run that repeats checked bytes is spared
	return func() usage {
		u, stdout := b.measure(harness.Command(b, binary, args(in.path)...))
		if u.Code != 0 {
			b.Fatalf("replay exited with %d:\n%s", u.Code, u.Stderr)
		}
		if sum := fileSum(b, stdout); sum != checked {
			var got digest
			for line := range fileLines(b, stdout) {
				got.addJSON(b, line)
			}
			in.check(b, "replay", got)
			checked = sum
		}
		harness.Must(b, "remove the results", os.Remove(stdout)) // or the disk would be busy with them during the next run
		return u
	}
}

func fileSum(t harness.T, path string) string {
	f, err := os.Open(path)
	harness.Must(t, "open results", err)
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	harness.Must(t, "read results", err)
	return string(sum.Sum(nil))
}
