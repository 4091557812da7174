package main

import (
	"fmt"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	quietRate    = 50 // records a second, each of which closes a window
	quietWindows = 50 // that are timed in each run before the backlog starts
)

// measureBeside compares a backlog's rate beside a quiet pipeline with its rate alone, in alternating
// runs on the embedded broker. It also reports the quiet pipeline's latency over all runs.
func measureBeside(b *bench) {
	in := b.input(tumbling)
	host := harness.Serve(b)
	until := b.fill(host, tumbling)
	var alone, beside []figure
	var idle, busy latencies
	for run := range b.runs {
		alone = append(alone, b.rate("backlog alone", b.drain(host, in, "exactly_once", until, fmt.Sprint("alone", run))))

		id := fmt.Sprint("beside", run)
		host.Restart("--prefix", id)
		client := harness.Connect(b, host.NATS)
		if run > 0 {
			harness.Must(b, "delete the last run's records", client.JS.DeleteStream(b.Context(), probeStream))
			harness.Must(b, "delete the last run's results", client.JS.DeleteStream(b.Context(), probeSink))
		}
		p := probe{bench: b, client: client, keys: 1, rate: quietRate}
		p.start(host)
		idle = append(idle, p.run(quietWindows)...)
		b.command(host, "apply", "-f", b.backlogFile(in, "exactly_once", until, id))
		giveUp := time.Now().Add(harness.Timeout)
		busy = append(busy, p.runUntil(func() bool {
			return len(host.Logged("pipeline complete", "pipeline", in.name)) > 0 || time.Now().After(giveUp)
		})...)
		client.NC.Close()
		beside = append(beside, b.rate("backlog beside a quiet pipeline", b.finishDrain(host, in, "exactly_once", id)))
	}
	b.Logf("the quiet pipeline alone: %s\nand beside the backlog: %s", idle, busy)
	b.addPairs(fmt.Sprintf("A backlog beside a pipeline with %d records/s, medians", quietRate), beside, "the backlog alone", alone)
	b.add("That pipeline's median latency", busy.percentile(50), "without the backlog", idle.percentile(50))
	b.add("That pipeline's p99 latency", busy.percentile(99), "without the backlog", idle.percentile(99))
}
