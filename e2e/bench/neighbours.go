package main

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	neighbourWindows = 500
	// floodBacklog is more than the flooded pipeline gets through in one of the probe's runs.
	floodBacklog = 4_000_000
	// One record in this many spins. With many more, the plugin would count as broken and be stopped.
	spinEvery = 10
)

// measureNeighbours times a pipeline alone on a host, and then beside two that each want all of it.
func measureNeighbours(b *bench) {
	host := harness.Serve(b)
	defer host.Kill()
	client := harness.Connect(b, host.NATS)
	defer client.NC.Close()

	flooded, spinning := tumbling, tumbling
	flooded.name, flooded.size, spinning.name = "flooded", 1000, "spinning"
	client.CreateStream(jetstream.StreamConfig{Name: eventStream, Subjects: []string{"events"}})
	publishEvents(client, flooded.events(b.runs*floodBacklog))
	client.CreateStream(jetstream.StreamConfig{Name: "SPINS", Subjects: []string{"spins"}})
	var spins []string
	for i := range 10_000 {
		spins = append(spins, string(event{ts: firstTime, value: int64(i%spinEvery - 1)}.json()))
	}
	client.Publish("spins", spins...)

	p := probe{bench: b, client: client, keys: 10, rate: 1000}
	p.start(host)
	alone := p.typical(neighbourWindows)

	b.apply(host, spinning.pipelineOn(b.goPlugin())+route("SPINS", "OTHERS", spinning.name))
	b.apply(host, flooded.pipeline()+route(eventStream, "OTHERS", flooded.name))
	began, spun := time.Now(), len(host.Logged("plugin output"))
	var crowded latencies
	busy := b.cores(host, func() { crowded = p.typical(neighbourWindows) })
	spun = len(host.Logged("plugin output")) - spun
	flood := client.Info("OTHERS").State
	b.Logf("crowded: %s\nmeanwhile: %s, %d spins, %d results of the flood in %s", crowded, busy, spun, flood.Msgs, time.Since(began))
	if spun == 0 || flood.LastTime.Before(began.Add(time.Duration(b.runs)*neighbourWindows*probeWindow)) {
		b.Fatalf("the neighbours were not busy to the end")
	}
	// A bad spell of the disk would flatter the ratio, so the better of before and after counts.
	b.command(host, "pause", flooded.name, spinning.name)
	again := p.typical(neighbourWindows)
	b.Logf("alone, before: %s\nand after: %s", alone, again)
	ours, theirs := crowded.percentile(99), alone.percentile(99)
	theirs.value = min(theirs.value, again.percentile(99).value)
	b.add("A pipeline beside a flooded one and a spinning one, p99 latency", ours, "alone", theirs)
}

// goPlugin builds the plugin in testdata/sum.
func (b *bench) goPlugin() string { return module(harness.GoPlugin(b, "./e2e/bench/testdata/sum")) }
