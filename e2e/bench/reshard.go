package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

var reshardWindows = flag.Int("reshard-windows", 1_000_000, "for reshard: the open windows")

// The load is a record for each of loadKeys keys in every loadPeriod. Each corrects a window that has fired, and so gives a result.
const (
	loadKeys   = 50
	loadPeriod = 25 * time.Millisecond
)

// measureReshard finds the longest pause in the results of any key while a pipeline on two hosts goes from 2 shards to 4.
func measureReshard(b *bench) {
	var pauses, quiet []time.Duration
	for range b.runs {
		during, before := b.reshardOnce()
		b.Logf("longest pause: %v in the resharding, %v before it", during, before)
		pauses, quiet = append(pauses, during), append(quiet, before)
	}
	b.add(fmt.Sprintf("Longest pause in a key's results, from 2 shards to 4 with %s open windows, worst run",
		thousands(float64(*reshardWindows))), millis(slices.Max(pauses)), "before the change", millis(slices.Max(quiet)))
}

func (b *bench) reshardOnce() (during, before time.Duration) {
	server, client := b.eventServer()
	defer server.Kill()
	defer client.NC.Close()
	host, other := harness.Serve(b, "--nats", server.URL()), harness.Serve(b, "--nats", server.URL())
	defer host.Stop()
	defer other.Stop()
	w := workload{name: "reshard", keys: *reshardWindows, size: tumbling.size}
	const results = probeSink + ".reshard.all"
	text := w.pipeline() + "late: {allowed: 1h}\n" + strings.Replace(route(eventStream, probeSink, w.name), "{key}", "all", 1)
	b.apply(host, text+"shards: 2\n")

	open := func(yield func(event) bool) {
		for key := 0; key < w.keys && yield(event{key: key, ts: firstTime + 10*w.size, value: int64(key)}); {
			key++
		}
	}
	publishEvents(client, open)
	awaitResults := func(n int) {
		b.awaitLong(fmt.Sprint(n, " results"), func() bool { return client.Count(probeSink, results) >= n })
	}
	harness.Must(b, "send the load", publishLoad(client.NC))
	awaitResults(loadKeys)

	began := time.Now()
	stop := b.keepLoad(client.NC)
	time.Sleep(3 * time.Second)
	changed := time.Now()
	b.apply(host, text+"shards: 4\n")
	time.Sleep(3 * time.Second)
	rounds := 1 + stop()
	awaitResults(rounds * loadKeys)
	corrections := client.Read(probeSink, results)
	during, before = longestPauses(b, corrections, rounds, began, changed)

	client.Publish("events", closer)
	awaitResults(len(corrections) + w.keys)
	var got digest
	for _, m := range client.Read(probeSink, results)[len(corrections):] {
		got.addJSON(b, m.Data)
	}
	(&input{workload: w, want: w.expected(open)}).check(b, "4 shards", got)
	return during, before
}

func publishLoad(nc *nats.Conn) (err error) {
	for key := 0; key < loadKeys && err == nil; key++ {
		err = nc.Publish("events", event{key: key, ts: firstTime}.json())
	}
	return err
}

// keepLoad sends the load until stop is called, which returns how many records each key has got.
func (b *bench) keepLoad(nc *nats.Conn) (stop func() int) {
	ctx, cancel := context.WithCancel(b.Context())
	var sender errgroup.Group
	rounds := 0
	sender.Go(func() (err error) {
		for ticks := time.Tick(loadPeriod); ctx.Err() == nil && err == nil; <-ticks {
			err = publishLoad(nc)
			rounds++
		}
		return err
	})
	return func() int {
		cancel()
		harness.Must(b, "send the load", sender.Wait())
		return rounds
	}
}

// longestPauses checks that the results of each key count its records one by one. It returns the longest time between two
// results of a key, after the change and from the start of the load until then.
func longestPauses(b *bench, results []harness.Message, rounds int, began, changed time.Time) (during, before time.Duration) {
	counts, last := map[string]int{}, map[string]time.Time{}
	for _, m := range results {
		var r struct {
			Key   string
			Value struct{ N int }
		}
		harness.Must(b, "read a result", json.Unmarshal([]byte(m.Data), &r))
		counts[r.Key]++
		if r.Value.N != counts[r.Key] || r.Value.N > rounds {
			b.Fatalf("result %d of its key is %s", counts[r.Key], m.Data)
		}
		switch pause := m.Time.Sub(last[r.Key]); {
		case m.Time.After(changed):
			during = max(during, pause)
		case last[r.Key].After(began):
			before = max(before, pause)
		}
		last[r.Key] = m.Time
	}
	return during, before
}
