package main

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	swapWindows = 10_000
	// A record this often corrects a window that has fired, and so gives a result at once.
	swapPulse = 2 * time.Millisecond
)

// measureSwap finds the longest gap between two results while a pipeline with
// many open windows goes from one module to another, and the same without a swap.
func measureSwap(b *bench) {
	server, client := b.eventServer()
	module, err := os.ReadFile(harness.Root(b) + "/plugins/stats.wasm")
	harness.Must(b, "read the built-in plugin", err)
	text := tumbling.pipeline() + "late: {allowed: 1h}\nsources: [{stream: EVENTS}]\nsink: {stream: OUT, subject: \"OUT.{key}\"}\n"
	var files []string
	for _, section := range []string{"\x00\x02\x01a", "\x00\x02\x01b"} { // which gives the same code another digest
		files = append(files, harness.File(b, "pipeline.yaml",
			strings.Replace(text, "builtin:stats", harness.File(b, "stats.wasm", string(module)+section), 1)))
		harness.Run(b, "validate", files[len(files)-1]) // compiling would take a core from the run
	}
	host := harness.Serve(b, "--nats", server.URL(), files[0])
	publishEvents(client, func(yield func(event) bool) {
		for key := 0; key < swapWindows && yield(event{key: key, ts: firstTime + 10*tumbling.size}); {
			key++
		}
	})
	results, err := client.NC.SubscribeSync("OUT.*")
	harness.Must(b, "subscribe", err)
	longestGap(b, client.NC, results, func() {})

	var plain, swapping []time.Duration
	for run := range b.runs {
		plain = append(plain, longestGap(b, client.NC, results, func() { time.Sleep(300 * time.Millisecond) }))
		swapping = append(swapping, longestGap(b, client.NC, results, func() {
			if out := harness.Run(b, "apply", "--wait", "--host", host.Listen, "-f", files[1-run%2]); out.Code != 0 ||
				!strings.Contains(out.Stdout, "configured") {
				b.Fatalf("swap: %+v", out)
			}
		}))
	}
	b.Logf("longest gaps: %v with a swap, %v without", swapping, plain)
	median := func(gaps []time.Duration) figure {
		slices.Sort(gaps)
		return figure{1e3 * gaps[len(gaps)/2].Seconds(), "ms"}
	}
	b.add("Longest gap between results in a plugin swap, 10,000 open windows (median)", median(swapping), "without a swap", median(plain))
	host.Stop()
}

// longestGap asks for one result after another for as long as during runs.
func longestGap(b *bench, nc *nats.Conn, results *nats.Subscription, during func()) (longest time.Duration) {
	stop, done := make(chan struct{}), make(chan error)
	go func() {
		for record := (event{ts: firstTime}).json(); ; time.Sleep(swapPulse) {
			began := time.Now()
			err := nc.Publish("events", record)
			if err == nil {
				_, err = results.NextMsg(harness.Timeout)
			}
			longest = max(longest, time.Since(began))
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			done <- err
			return
		}
	}()
	during()
	close(stop)
	harness.Must(b, "wait for a result", <-done)
	return longest
}
