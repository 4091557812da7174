package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	writeSamples = 60
	// Between two samples, so that one does not queue behind the marker of the one before.
	samplePause = 5 * time.Millisecond
	burstKeys   = 5000
	// Bursts go on until their writing has taken this long in all.
	burstsFor = 500 * time.Millisecond
)

// measureWrites prints a table of its own: what each way of writing results costs.
func measureWrites(b *bench) {
	fmt.Println("| Replicas | Sync | Guarantee | Linger | Latency, median | 95th percentile | Results/s |\n| ---: | --- | --- | ---: " +
		"| ---: | ---: | ---: |")
	for _, replicas := range b.replicas {
		for _, sync := range []string{"2m", "always"} {
			url, servers := b.brokers(replicas, sync)
			client := harness.Connect(b, url)
			for i, c := range []struct{ guarantee, linger string }{
				{"exactly_once", "0s"}, {"exactly_once", "20ms"}, {"at_least_once", "0s"}, {"at_most_once", "0s"},
			} {
				w := writer{bench: b, client: client}
				stop := w.start(url, fmt.Sprint("R", i),
					fmt.Sprintf(", guarantee: %s, replicas: %d}\nbatch: {linger: %s", c.guarantee, replicas, c.linger))
				median, tail := w.latency()
				fmt.Printf("| %d | `%s` | `%s` | %s | %.1f ms | %.1f ms | %s |\n",
					replicas, sync, c.guarantee, c.linger, 1e3*median.Seconds(), 1e3*tail.Seconds(), thousands(w.throughput()))
				stop()
			}
			client.NC.Close()
			for _, s := range servers {
				s.Kill()
			}
		}
	}
	fmt.Printf("\nOne run of each, on %s.\n\n", hardware())
}

func (b *bench) brokers(replicas int, sync string) (string, []*harness.Server) {
	setting := fmt.Sprintf("sync_interval: %q", sync)
	if replicas == 1 {
		s := harness.NATS(b, "jetstream {store_dir: data, "+setting+"}")
		return s.URL(), []*harness.Server{s}
	}
	c := harness.StartCluster(b, setting)
	return c.URL(), c.Servers
}

// A writer makes a pipeline write, and reads its sink as a consumer would. The
// broker stamps a message before it copies or syncs it, so stored times would miss both.
type writer struct {
	*bench
	client  *harness.Client
	results *nats.Subscription
	window  int64 // the open one
}

// start keeps the source in memory on one server, so that only the sink differs between rows.
func (w *writer) start(url, sink, settings string) (stop func()) {
	w.client.CreateStream(jetstream.StreamConfig{Name: eventStream, Subjects: []string{"events"}, Storage: jetstream.MemoryStorage})
	host := harness.Serve(w, "--nats", url, "--prefix", "FOR_"+sink, w.hosted(tumbling, sink, settings))
	host.Await("pipeline started")
	inbox := w.client.NC.NewInbox()
	var err error
	w.results, err = w.client.NC.SubscribeSync(inbox)
	harness.Must(w, "subscribe", err)
	_, err = w.client.JS.CreatePushConsumer(w.Context(), sink, jetstream.ConsumerConfig{
		DeliverSubject: inbox, FilterSubject: sink + ".*", AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	})
	harness.Must(w, "read the sink", err)
	w.client.Publish("events", string(w.event(0).json()))
	w.fire(1) // which warms every path
	return func() {
		host.Stop()
		harness.Must(w, "delete the source", w.client.JS.DeleteStream(w.Context(), eventStream))
	}
}

// event falls in the open window, far enough in to fire the one before.
func (w *writer) event(key int) event {
	return event{key: key, ts: firstTime + w.window*tumbling.size + lag, value: 1}
}

// fire closes the open window, which has that many keys, and returns the time
// from sending the record until the last result has come.
func (w *writer) fire(keys int) time.Duration {
	var got, want digest
	start := firstTime + w.window*tumbling.size
	for key := range keys {
		want.add(keyName(key), start, start+tumbling.size, 1, 1)
	}
	w.window++
	msgs, record := make([]*nats.Msg, keys), w.event(0).json()

	began := time.Now()
	err := w.client.NC.Publish("events", record)
	for i := 0; i < keys && err == nil; i++ {
		msgs[i], err = w.results.NextMsg(harness.Timeout)
	}
	took := time.Since(began)

	harness.Must(w, "close a window", err)
	for _, m := range msgs {
		got.addJSON(w, string(m.Data))
	}
	(&input{workload: tumbling, want: want}).check(w, "one window", got)
	return took
}

func (w *writer) latency() (median, tail time.Duration) {
	samples := make([]time.Duration, writeSamples)
	for i := range samples {
		time.Sleep(samplePause)
		samples[i] = w.fire(1)
	}
	slices.Sort(samples)
	return samples[len(samples)/2], samples[len(samples)*95/100]
}

func (w *writer) throughput() float64 {
	var took time.Duration
	results := 0
	for ; took < burstsFor; results += burstKeys {
		publishEvents(w.client, func(yield func(event) bool) {
			for key := 1; key < burstKeys && yield(w.event(key)); {
				key++
			}
		})
		took += w.fire(burstKeys)
	}
	return float64(results) / took.Seconds()
}
