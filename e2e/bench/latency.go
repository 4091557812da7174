package main

import (
	"fmt"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	latencyRate    = 20_000
	latencyKeys    = 100
	latencySamples = 500 // in each run
)

// measureLatency sets a pipeline's latency against that of the write it ends in.
func measureLatency(b *bench) {
	server := harness.NATS(b)
	defer server.Kill()
	host := harness.Serve(b, "--nats", server.URL())
	defer host.Stop()
	client := harness.Connect(b, server.URL())
	defer client.NC.Close()
	p := probe{bench: b, client: client, keys: latencyKeys, rate: latencyRate}
	p.start(host)
	var ours, theirs []figure
	for range b.runs {
		b.settle()
		windows := p.run(latencySamples)
		b.settle()
		bare := b.bareLatencies(client)
		b.Logf("a window's results: %s\na bare atomic batch: %s", windows, bare)
		ours, theirs = append(ours, windows.percentile(99)), append(theirs, bare.percentile(99))
	}
	b.addPairs(fmt.Sprintf("From a window's closing record to its %d stored results, at %s records/s, p99", latencyKeys, thousands(latencyRate)),
		ours, "bare atomic batch", theirs).goal = "2 or less"
}

// bareLatencies writes as many messages as a window has results, as often as windows close, to a broker with nothing else to do.
// It returns the times from the first being sent to the last being stored.
func (b *bench) bareLatencies(client *harness.Client) (times latencies) {
	w := b.newBareWriter(client)
	defer w.deleteStream()
	var sent []time.Time
	for range latencySamples {
		sent = append(sent, time.Now())
		ack, err := w.send(latencyKeys)
		harness.Must(b, "send a batch", err)
		harness.Must(b, "commit a batch", awaitAck(ack))
		time.Sleep(time.Until(sent[len(sent)-1].Add(probeWindow)))
	}
	stored := client.Await(bareStream, bareStream, latencySamples*latencyKeys)
	for batch, at := range sent {
		times = append(times, stored[(batch+1)*latencyKeys-1].Time.Sub(at))
	}
	return times
}
