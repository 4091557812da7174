package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	latencyRate    = 20_000
	latencyKeys    = 100
	latencyWindows = 1000
	bareBatches    = 500
)

// measureLatency sets a pipeline's latency against that of the write it ends in.
func measureLatency(b *bench) {
	host := harness.Serve(b)
	defer host.Stop()
	client := harness.Connect(b, host.NATS)
	defer client.NC.Close()
	p := probe{bench: b, client: client, keys: latencyKeys, rate: latencyRate}
	p.start(host)
	ours := p.typical(latencyWindows)
	bare := b.bareBatches(client, client.Read(probeSink, probeSink+".orders."+keyName(0))[0])
	b.Logf("a window's results: %s\na bare atomic batch: %s", ours, bare)
	b.add(fmt.Sprintf("From a window's closing record to its %d results, at %s records/s, p99", latencyKeys, thousands(latencyRate)),
		ours.percentile(99), "bare atomic batch", bare.percentile(99))
}

// bareBatches writes as many copies of a result as a window has, again and
// again, to a broker with nothing else to do. It returns the times from the
// first being sent to the last being stored.
func (b *bench) bareBatches(client *harness.Client, result harness.Message) (times latencies) {
	const name = "BARE"
	client.CreateStream(jetstream.StreamConfig{Name: name, Subjects: []string{name}, AllowAtomicPublish: true})
	var sent []time.Time
	for batch := range bareBatches {
		time.Sleep(samplePause)
		sent = append(sent, time.Now())
		m := &nats.Msg{Subject: name, Header: result.Header, Data: []byte(result.Data)}
		m.Header.Set("Nats-Batch-Id", strconv.Itoa(batch))
		m.Header.Del("Nats-Batch-Commit")
		for i := 1; i < latencyKeys; i++ {
			m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i))
			harness.Must(b, "send a batch", client.NC.PublishMsg(m))
		}
		m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(latencyKeys))
		m.Header.Set("Nats-Batch-Commit", "1")
		_, err := client.JS.PublishMsg(b.Context(), m)
		harness.Must(b, "commit a batch", err)
	}
	stored := client.Await(name, name, bareBatches*latencyKeys)
	for batch, at := range sent {
		times = append(times, stored[(batch+1)*latencyKeys-1].Time.Sub(at))
	}
	return times
}
