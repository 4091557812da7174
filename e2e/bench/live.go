package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	bidStream, packedStream = "BIDS", "PACKED"
	bidsPerMessage          = 100
	resultsPerMessage       = 100
)

// bidsPerAuction is the first pipeline of hot items. It has sliding windows, and gives a result for about every three bids.
var bidsPerAuction = question{name: hotItems.name, tables: bids, chain: hotItems.chain[:1]}

// backlog is a broker in a process of its own, which holds the bids one in a message and also packed.
type backlog struct {
	*bench
	server *harness.Server
	client *harness.Client
	ca     string // the file with the broker's certificate
	bids   int
	until  time.Time
	drains int
}

// measureLive has hosts drain a backlog exactly-once, in turns with the baseline of each row.
func measureLive(b *bench) {
	l := b.startBacklog()
	defer l.server.Kill()
	defer l.client.NC.Close()
	_, highest := b.replayQuestion(highestBid, (*digest).addLine)
	_, perAuction := b.replayQuestion(bidsPerAuction, (*digest).addLine)

	l.compare(fmt.Sprintf("`serve`, %d events a message and packed results, sliding windows", bidsPerMessage), func() time.Duration {
		return l.drain(bidsPerAuction, packedStream, perAuction, false)
	}, "`replay`", func() time.Duration {
		took, got := b.replayQuestion(bidsPerAuction, (*digest).addLine)
		perAuction.check(b, "replay", got)
		return took
	}).goal = "0.5 or more"

	for _, secure := range []bool{false, true} {
		work := "`serve`, one event a message, few results"
		if secure {
			work += ", over TLS"
		}
		l.compare(work, func() time.Duration { return l.drain(highestBid, bidStream, highest, secure) },
			"bare consumer", func() time.Duration { return l.consumeBare(secure) }).goal = "0.75 or more"
	}

	l.compare("`serve`, one event a message, a result for every three events", func() time.Duration {
		return l.drain(bidsPerAuction, bidStream, perAuction, false)
	}, "bare reader and atomic writer", func() time.Duration { return l.copyBare(perAuction.results) }).goal = "0.75 or more"
}

func (b *bench) startBacklog() *backlog {
	cert, key := harness.SelfSigned(b)
	l := &backlog{bench: b, ca: cert, bids: b.auctions().records["bids"]}
	l.server = harness.NATS(b, fmt.Sprintf("tls {cert_file: %q, key_file: %q}", cert, key), "allow_non_tls: true")
	l.client = l.connect(false)
	b.Logf("storing the bids")
	lines := slices.Collect(fileLines(b, b.auctions().file("bids")))
	for stream, each := range map[string]int{bidStream: 1, packedStream: bidsPerMessage} {
		l.client.CreateStream(jetstream.StreamConfig{Name: stream})
		l.client.PublishAll(func(yield func(*nats.Msg) bool) {
			for some := range slices.Chunk(lines, each) {
				if !yield(&nats.Msg{Subject: stream, Data: []byte(strings.Join(some, "\n"))}) {
					return
				}
			}
		})
	}
	l.until = time.Now()
	return l
}

func (l *backlog) connect(secure bool) *harness.Client {
	if secure {
		return harness.Connect(l, "tls://"+l.server.Address, nats.RootCAs(l.ca))
	}
	return harness.Connect(l, l.server.URL())
}

// compare adds a row for alternating runs over all the bids.
func (l *backlog) compare(work string, run func() time.Duration, baseline string, runBaseline func() time.Duration) *row {
	var ours, theirs []figure
	for range l.runs {
		l.settle()
		ours = append(ours, l.rateOf(work, l.bids, run()))
		l.settle()
		theirs = append(theirs, l.rateOf(baseline, l.bids, runBaseline()))
	}
	return l.addPairs(work, ours, baseline, theirs)
}

// drain has a new host run the first pipeline of a question over a stream. It checks the results, and returns how long the pipeline ran.
func (l *backlog) drain(q question, stream string, want digest, secure bool) time.Duration {
	l.drains++
	sink := fmt.Sprint("RESULTS", l.drains)
	pipeline, _, _ := strings.Cut(l.text("nexmark", q.name+".yaml"), "---")
	pipeline += fmt.Sprintf("sources: [{stream: %s, until: %s}]\nsink:\n  stream: %s\n  subject: %[3]s\n", stream, l.until.Format(time.RFC3339Nano), sink)
	if stream == packedStream {
		pipeline = strings.Replace(pipeline, "    time:", "    each: .\n    time:", 1) + fmt.Sprintf("  pack: %d\n", resultsPerMessage)
	}
	args := []string{"--prefix", "FOR_" + sink, harness.File(l, "pipeline.yaml", pipeline), "--nats", l.server.URL()}
	if secure {
		args = append(args[:len(args)-1], "tls://"+l.server.Address, "--tlsca", l.ca)
	}
	brokerBefore := l.server.Usage().CPU
	host := harness.Serve(l, args...)
	took := host.Await("pipeline complete").Time().Sub(host.Await("pipeline started").Time())
	l.Logf("CPU: the host took %s, and the broker %s", host.Usage().CPU, l.server.Usage().CPU-brokerBefore)
	host.Stop()

	var got digest
	for _, m := range l.client.Read(sink, sink) {
		for line := range strings.SplitSeq(m.Data, "\n") {
			got.addRow(strings.Replace(line, `,"partial":true`, "", 1)) // the windows that are open at until say that
		}
	}
	want.check(l, "serve", got)
	l.client.DeleteStream(sink)
	return took
}
