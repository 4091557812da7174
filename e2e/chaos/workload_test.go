package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

type pipeline struct {
	name, key, window string
	disjoint          bool // an event counts in one window only
}

// All read stream IN and share sink OUT, so that their commits share batches.
var pipelines = []pipeline{
	{"tumbling", "k", "{type: tumbling, size: 10s}", true},
	{"sliding", "k", "{type: sliding, size: 30s, slide: 10s}", false},
	{"session", "k", "{type: session, gap: 2s}", true},
	// One of its steps fires more windows than a batch holds.
	{"wide", "id", "{type: tumbling, size: 1m}", true},
}

func pipelinesYAML(until time.Time) string {
	var documents []string
	for _, p := range pipelines {
		documents = append(documents, fmt.Sprintf(`name: %s
sources: [{stream: IN, until: %s}]
plugin:
  ref: builtin:stats
  config: {time: t, time_format: unix_ms, key: %s, aggregates: {n: count, mean: avg(v), latest: last(id)}}
watermark: {lag: 1s}
window: %s
late: {allowed: 5s, subject: out.%[1]s.late}
rejected: {subject: out.%[1]s.rejected}
sink: {stream: OUT, subject: "out.%[1]s.result.{key}"}
`, p.name, until.UTC().Format(time.RFC3339Nano), p.key, p.window))
	}
	return strings.Join(documents, "---\n")
}

// traffic makes records that are mostly in order, with some of every other kind.
type traffic struct {
	random *rand.Rand
	made   int64
}

func (g *traffic) record() string {
	g.made++
	behind := int64(1000)
	switch kind := g.random.IntN(100); {
	case kind < 2:
		return fmt.Sprintf(`{"id":%d,"t":"soon"}`, g.made)
	case kind < 4:
		behind = 120_000
	case kind < 10:
		behind = 8000
	}
	return fmt.Sprintf(`{"id":%d,"t":%d,"k":"k%d","v":%.3f}`,
		g.made, 1_700_000_000_000+50*g.made-g.random.Int64N(behind), g.random.IntN(20), 100*g.random.Float64())
}

// flow sends about a thousand records a second until stop is called.
func (g *traffic) flow(nc *nats.Conn) (stop func()) { return flow(nc, 10, g.record) }

// flow sends so many records every 10 ms until stop is called. It asks for no
// acknowledgements: the input is whatever the stream has stored.
func flow(nc *nats.Conn, records int, record func() string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var sender sync.WaitGroup
	sender.Go(func() {
		for ticks := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-ticks {
			for range records {
				_ = nc.Publish("in", []byte(record())) // the broker may be away
			}
		}
	})
	return func() {
		cancel()
		sender.Wait()
	}
}
