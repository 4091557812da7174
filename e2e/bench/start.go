package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureStart times a new process until its first result, with the plugin in the compile cache and without.
func measureStart(b *bench) {
	in := b.write(tumbling, tumbling.events(1))
	for _, command := range []struct {
		name string
		run  func(in *input, env ...string) time.Duration
	}{{"replay", b.startReplay}, {"serve", b.startServe}} {
		cold := command.run(in, "WASMARK_CACHE_DIR="+b.TempDir())
		var times []time.Duration
		for range b.runs {
			times = append(times, command.run(in))
		}
		b.Logf("start of %s: %v", command.name, times)
		b.add(fmt.Sprintf("Start of `%s` to first result, warm cache, worst run", command.name), millis(slices.Max(times)),
			"empty cache", millis(cold))
	}
}

func (b *bench) startReplay(in *input, env ...string) time.Duration {
	cmd := harness.Command(b, harness.Binary(b), "replay", harness.File(b, "pipeline.yaml", in.pipeline()), in.path)
	cmd.Env = append(cmd.Env, env...)
	began := time.Now()
	out := harness.Finish(b, cmd)
	took := time.Since(began)
	var got digest
	got.addJSON(b, out.Stdout)
	in.check(b, "replay", got)
	return took
}

// startServe has a host start its broker, on files that hold only the records, and apply the pipeline.
func (b *bench) startServe(in *input, env ...string) time.Duration {
	host := harness.NewHost(b, env)
	host.Restart()
	client := harness.Connect(b, host.NATS)
	client.CreateStream(jetstream.StreamConfig{Name: eventStream, Subjects: []string{"events"}})
	publishEvents(client, in.events(in.count))
	client.Publish("events", closer)
	client.NC.Close()
	host.Stop()

	file := b.hosted(in.workload, "RESULTS", "")
	began := time.Now()
	host.Restart(file)
	defer host.Stop()
	client = harness.Connect(b, host.NATS)
	defer client.NC.Close()
	first := client.Await("RESULTS", "RESULTS.*", 1)[0]
	var got digest
	got.addJSON(b, first.Data)
	in.check(b, "serve", got)
	return first.Time.Sub(began)
}
