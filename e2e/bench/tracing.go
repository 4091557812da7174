package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureTracing drains one backlog with tracing off and at 1%, in turns. Every
// record has a traceparent, one in a hundred sampled. The receiver only counts
// bytes, as a real collector's work would come out of the same two cores.
func measureTracing(b *bench) {
	in := b.input(tumbling)
	var exported atomic.Int64
	otlp := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body) // what did arrive counts
		exported.Add(n)
	}))
	defer otlp.Close()
	plain := harness.Serve(b)
	client := harness.Connect(b, plain.NATS)
	client.CreateStream(jetstream.StreamConfig{Name: eventStream, Subjects: []string{"events"}})
	client.PublishAll(func(yield func(*nats.Msg) bool) {
		random := rand.New(rand.NewPCG(2, 2))
		for e := range tumbling.events(b.events) {
			parent := fmt.Sprintf("00-%016x%016x-%016x-0%d", random.Uint64(), random.Uint64(), random.Uint64(), random.IntN(100)/99)
			if !yield(&nats.Msg{Subject: "events", Data: e.json(), Header: nats.Header{"traceparent": {parent}}}) {
				return
			}
		}
	})
	until := client.Info(eventStream).State.LastTime.Add(time.Millisecond)
	client.NC.Close()
	plain.Stop()

	traced := harness.NewHost(b, []string{
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + otlp.URL +
			"/v1/traces", "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01",
		"WASMARK_DATA_DIR=" + plain.DataDir,
	})
	// The difference is less than that between two best runs, so all runs count.
	var withoutTracing, withTracing time.Duration
	for run := range b.runs {
		withoutTracing += b.drain(plain, in, "exactly_once", until, fmt.Sprint("off", run))
		withTracing += b.drain(traced, in, "exactly_once", until, fmt.Sprint("on", run))
	}
	off, on := b.rateOf("tracing off", b.runs*in.count, withoutTracing), b.rateOf("tracing at 1%, all runs together", b.runs*in.count, withTracing)
	b.Logf("%d bytes of spans came", exported.Load())
	if exported.Load() == 0 {
		b.Fatalf("nothing was traced")
	}
	b.add("`serve`, tumbling, tracing at 1%", on, "tracing off", off)
}
