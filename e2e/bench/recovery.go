package main

import (
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	// takeoverEvents is what the tumbling workload brings between two checkpoints
	// at the default interval, and so the most that a new owner reads again.
	takeoverEvents = 300_000
	openWindows    = 1_000_000
)

// hosted returns the workload as a pipeline file for `serve`.
func (b *bench) hosted(w workload, sink, more string) string {
	return harness.File(b, "pipeline.yaml", w.pipeline()+fmt.Sprintf("sources: [{stream: %s}]\nsink: {stream: %s, subject: "+
		"\"%[2]s.{key}\"%s}\n", eventStream, sink, more))
}

func (b *bench) eventServer() (*harness.Server, *harness.Client) {
	server := harness.NATS(b)
	client := harness.Connect(b, server.URL())
	client.CreateStream(jetstream.StreamConfig{Name: eventStream, Subjects: []string{"events"}})
	return server, client
}

// A record of closerTime, such as closer, fires every window of the workloads.
const closerTime = firstTime + 24*60*60*1000

var closer = string(event{ts: closerTime}.json())

func measureTakeover(b *bench) { b.takeover("`kill -9`", (*harness.Process).Kill) }
func measureHandover(b *bench) { b.takeover("a clean stop", (*harness.Process).Stop) }

// takeover times the gap in results when the owner of a pipeline goes, at default settings.
func (b *bench) takeover(how string, end func(*harness.Process)) {
	want := tumbling.expected(tumbling.events(takeoverEvents))
	b.addWorst("Takeover after "+how, func() time.Duration {
		server, client := b.eventServer()
		defer server.Kill()
		defer client.NC.Close()
		publishEvents(client, tumbling.events(takeoverEvents))
		owner := harness.Serve(b, "--nats", server.URL(), b.hosted(tumbling, "RESULTS", ""))
		before := len(client.Await("RESULTS", "RESULTS.*", want.results-tumbling.keys))
		heir := harness.Serve(b, "--nats", server.URL())
		defer heir.Stop()
		if len(heir.Logged("pipeline started")) > 0 || before == want.results {
			b.Fatalf("the second host has nothing to take over")
		}

		b.awaitHeartbeat(client, owner) // so that the whole lease is still to run
		began := time.Now()
		end(owner.Process)
		client.Publish("events", closer)
		heir.Await("pipeline started")
		results := client.Await("RESULTS", "RESULTS.*", want.results)
		var got digest
		for _, m := range results {
			got.addJSON(b, m.Data)
		}
		(&input{workload: tumbling, want: want}).check(b, "the takeover", got)
		return results[len(results)-1].Time.Sub(began)
	})
}

func (b *bench) awaitHeartbeat(client *harness.Client, host *harness.Host) {
	beats, err := client.NC.SubscribeSync("_wasmark.WASMARK_CONTROL.host." + host.Await("host ready").Text("host"))
	harness.Must(b, "listen for heartbeats", err)
	_, err = beats.NextMsg(harness.Timeout)
	harness.Must(b, "wait for a heartbeat", err)
}

// measureRestore times a new process from its start until it runs a pipeline with a large checkpoint.
func measureRestore(b *bench) {
	server, client := b.eventServer()
	defer server.Kill()
	defer client.NC.Close()
	publishEvents(client, simultaneous(openWindows))
	// Its rejection shows that all before it has been read.
	client.Publish("events", "not JSON")
	host := harness.Serve(b, "--nats", server.URL(), b.hosted(tumbling, "RESULTS", ""))
	host.Await("first rejection of this run")
	host.Stop()

	b.addWorst(fmt.Sprintf("Restoring %s open windows", thousands(openWindows)), func() time.Duration {
		began := time.Now()
		host.Start("--nats", server.URL())
		defer host.Stop()
		e := host.Await("pipeline started")
		if e.Text("open_windows") != fmt.Sprint(openWindows) || e.Text("to_recover") != "0" {
			b.Fatalf("the checkpoint is not whole: %v", e)
		}
		return e.Time().Sub(began)
	})
}

// addWorst adds a row for the longest of the runs, which is what a time limit has to hold.
func (b *bench) addWorst(work string, run func() time.Duration) {
	var worst time.Duration
	for range b.runs {
		took := run()
		b.Logf("%s: %s", work, took.Round(time.Millisecond))
		worst = max(worst, took)
	}
	b.add(work+", worst run", millis(worst), "", figure{})
}

func publishEvents(client *harness.Client, events iter.Seq[event]) {
	client.PublishAll(func(yield func(*nats.Msg) bool) {
		for e := range events {
			if !yield(&nats.Msg{Subject: "events", Data: e.json()}) {
				return
			}
		}
	})
}
