package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	probeStream, probeSubject = "ORDERS", "orders"
	probeSink                 = "RESULTS"
	probeWindow               = 20 * time.Millisecond
)

// A probe is an exactly-once pipeline whose records come in order and at a
// steady rate, with event time keeping pace with the clock.
type probe struct {
	*bench
	client *harness.Client
	keys   int
	rate   int // records a second
	// silentStream, if set, is a second source, which gets no record.
	silentStream string

	sent, closed int // records and windows so far
}

// start applies the pipeline, and returns once it has given results.
func (p *probe) start(host *harness.Host) {
	p.settle()
	p.client.CreateStream(jetstream.StreamConfig{Name: probeStream, Subjects: []string{probeSubject}})
	w := workload{name: "orders", size: probeWindow.Milliseconds()}
	pipeline := w.pipeline() + route(probeStream, probeSink, w.name)
	if p.silentStream != "" {
		p.client.CreateStream(jetstream.StreamConfig{Name: p.silentStream})
		pipeline = strings.NewReplacer("}]", "}, {stream: "+p.silentStream+"}]", "{lag:", "{idle_timeout: 100ms, lag:").Replace(pipeline)
	}
	p.apply(host, pipeline)
	for ; p.sent < p.closer(-1); p.sent++ {
		harness.Must(p, "publish", p.client.NC.Publish(probeSubject, p.event(p.sent).json()))
	}
	p.run(25)
}

// route is the sources and the sink of a pipeline file.
func route(source, sink, name string) string {
	return fmt.Sprintf("sources: [{stream: %s}]\nsink: {stream: %s, subject: \"%[2]s.%s.{key}\"}\n", source, sink, name)
}

func (b *bench) apply(host *harness.Host, pipelines string) {
	b.command(host, "apply", "--wait", "-f", harness.File(b, "pipelines.yaml", pipelines))
}

// command runs one of wasmark's against a host, and fails unless it succeeds.
func (b *bench) command(host *harness.Host, args ...string) {
	if out := harness.Run(b, append(args, "--host", host.Listen)...); out.Code != 0 {
		b.Fatalf("%s: %+v", args[0], out)
	}
}

func (p *probe) event(i int) event {
	return event{id: i, key: i % p.keys, ts: firstTime + int64(i*1000/p.rate), value: int64(i % 997)}
}

func (p *probe) perWindow() int { return p.rate * int(probeWindow.Milliseconds()) / 1000 }

// closer is the number of the record that closes a window.
func (p *probe) closer(window int) int { return (window+1)*p.perWindow() + lag*p.rate/1000 }

// run sends records until that many more windows have closed. For each it returns
// the time from the closing record being stored to the window's last result being stored.
func (p *probe) run(windows int) latencies {
	last := p.closed + windows
	return p.runUntil(func() bool { return p.closed == last })
}

// runUntil is like run, and stops once done reports true. It asks after each window.
func (p *probe) runUntil(done func() bool) (times latencies) {
	first, began, from := p.closed, time.Now(), p.sent
	for p.closed == first || !done() {
		for ; p.sent <= p.closer(p.closed); p.sent++ {
			time.Sleep(time.Until(began.Add(time.Duration(p.sent-from) * time.Second / time.Duration(p.rate))))
			harness.Must(p, "publish", p.client.NC.Publish(probeSubject, p.event(p.sent).json()))
		}
		p.closed++
	}
	time.Sleep(probeWindow) // reading the sink would delay the last window's commit

	results := p.client.Await(probeSink, probeSink+".orders.*", p.closed*p.keys)
	if len(results) != p.closed*p.keys {
		p.Fatalf("%d results for %d windows of %d keys", len(results), p.closed, p.keys)
	}
	source, err := p.client.JS.Stream(p.Context(), probeStream)
	harness.Must(p, "look up the source", err)
	for window := first; window < p.closed; window++ {
		own := results[window*p.keys:][:p.keys]
		p.check(window, own)
		closer, err := source.GetMsg(p.Context(), uint64(p.closer(window)+1))
		harness.Must(p, "read a closing record", err)
		took := own[len(own)-1].Time.Sub(closer.Time)
		if !slices.Equal(closer.Data, p.event(p.closer(window)).json()) || took <= 0 {
			p.Fatalf("window %d was not closed by %s", window, closer.Data)
		}
		times = append(times, took)
	}
	return times
}

// typical makes the benchmark's number of runs, and returns the one whose p99 is in the middle.
func (p *probe) typical(windows int) latencies {
	runs := make([]latencies, p.runs)
	for i := range runs {
		runs[i] = p.run(windows)
		p.Logf("run %d: %s", i+1, runs[i])
	}
	slices.SortFunc(runs, func(a, b latencies) int { return cmp.Compare(a.percentile(99).value, b.percentile(99).value) })
	return runs[len(runs)/2]
}

func (p *probe) check(window int, results []harness.Message) {
	var got, want digest
	for _, m := range results {
		got.addJSON(p, m.Data)
	}
	byKey, w := make([][]event, p.keys), workload{name: "orders", size: probeWindow.Milliseconds()}
	for i := range p.perWindow() {
		e := p.event(window*p.perWindow() + i)
		byKey[e.key] = append(byKey[e.key], e)
	}
	for key, events := range byKey {
		for _, r := range w.gridWindows(events) {
			want.add(keyName(key), r.start, r.end, r.n, r.total)
		}
	}
	(&input{workload: w, want: want}).check(p, fmt.Sprint("window ", window), got)
}

type latencies []time.Duration

// percentile is the least time that so many in a hundred do not exceed.
func (l latencies) percentile(p int) figure {
	return millis(slices.Sorted(slices.Values(l))[(len(l)*p-1)/100])
}

func (l latencies) String() string {
	return fmt.Sprintf("median %.1f ms, p90 %.1f ms, p99 %.1f ms, worst of %d %.1f ms",
		l.percentile(50).value, l.percentile(90).value, l.percentile(99).value, len(l), l.percentile(100).value)
}
