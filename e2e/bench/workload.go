package main

import (
	"bufio"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// lag covers all the disorder, so no event is late whenever watermarks are sent.
const lag = 2000

const firstTime = 1_700_000_000_000

// A workload counts and sums events by key and window. Times are in milliseconds.
type workload struct {
	name             string
	keys             int
	size, slide, gap int64
}

var (
	tumbling  = workload{name: "tumbling", keys: 1000, size: 10_000}
	sliding   = workload{name: "sliding", keys: 1000, size: 60_000, slide: 1000}
	workloads = map[string]workload{
		"tumbling":  tumbling,
		"sliding":   sliding,
		"many-keys": {name: "many-keys", keys: 1_000_000, size: 60_000},
		"sessions":  {name: "sessions", keys: 1000, gap: 300},
	}
)

type event struct {
	id, key   int
	ts, value int64
}

// events are the same in every run: 10,000 to a second of event time, out of order.
func (w workload) events(n int) iter.Seq[event] {
	return func(yield func(event) bool) {
		r := rand.New(rand.NewPCG(1, 1))
		for i := range n {
			if !yield(event{i, r.IntN(w.keys), firstTime + int64(i/10) - r.Int64N(lag), r.Int64N(1000)}) {
				return
			}
		}
	}
}

func keyName(key int) string { return fmt.Sprintf("sensor-%04d", key) }

func (e event) json() []byte {
	return fmt.Appendf(nil, `{"id":%d,"key":"%s","ts":%d,"value":%d,"site":"seoul-2","status":"ok"}`, e.id, keyName(e.key), e.ts, e.value)
}

// These and module are values for the key `plugin`. All count and sum. Every release reads shortForm.
const (
	stats     = `{ref: "builtin:stats", config: {time: ts, key: key, select: {n: count(*), total: sum(value)}}}`
	shortForm = `{ref: "builtin:stats", config: {time: ts, key: key, aggregates: {n: count, total: sum(value)}}}`
)

func module(path string) string { return fmt.Sprintf("{ref: %q}", path) }

// pipeline is the workload as a pipeline file, without sources or a sink.
func (w workload) pipeline() string { return w.pipelineOn(stats) }

func (w workload) pipelineOn(plugin string) string {
	window := fmt.Sprintf("type: tumbling, size: %dms", w.size)
	if w.gap > 0 {
		window = fmt.Sprintf("type: session, gap: %dms", w.gap)
	} else if w.slide > 0 {
		window = fmt.Sprintf("type: sliding, size: %dms, slide: %dms", w.size, w.slide)
	}
	return fmt.Sprintf(`name: %s
plugin: %s
watermark: {lag: %dms}
window: {%s}
`, w.name, plugin, lag, window)
}

// An input is a workload made ready: its events in a file, and the right results.
type input struct {
	workload
	count int
	path  string
	want  digest

	flinkSpeed, flinkPeak figure // once measured
}

func (b *bench) input(w workload) *input {
	if b.inputs[w.name] == nil {
		b.inputs[w.name] = b.write(w, w.events(b.events))
	}
	return b.inputs[w.name]
}

func (b *bench) write(w workload, events iter.Seq[event]) *input {
	b.Logf("%s: writing the events", w.name)
	in := &input{workload: w, path: filepath.Join(b.TempDir(), "events.ndjson"), want: w.expected(events)}
	f, err := os.Create(in.path)
	harness.Must(b, "create the events", err)
	defer f.Close()
	out := bufio.NewWriterSize(f, 1<<20)
	for e := range events {
		in.count++
		fmt.Fprintf(out, "%s\n", e.json())
	}
	harness.Must(b, "write the events", out.Flush())
	harness.Must(b, "sync the events", f.Sync()) // or the disk would be busy during a run
	return in
}
