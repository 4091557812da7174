package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
)

// BackfillGeneration is the generation of a backfill's outputs. Those of a live
// pipeline count from 1, so a consumer keeps a live result over a backfilled
// one, and neither a downstream pipeline nor a redrive takes them for its own.
const BackfillGeneration = 0

// Messages are published in batches of up to these sizes.
const (
	backfillMessages = 500
	backfillBytes    = 4 << 20
)

// Backfill is a Destination that publishes to a pipeline's sink. It sends no marker and no watermark, so it does not
// disturb a live run of the pipeline.
//
// A message's id is a hash of that message and of all before it. A repeated run therefore has the same ids, and the
// sink drops its messages as duplicates. A run that differs has new ids from the first difference on.
type Backfill struct {
	Published uint64 // messages that the sink has acknowledged
	Oversized uint64 // results too large for it, which became rejected windows

	ctx     context.Context
	broker  jetstream.Broker
	sink    string
	encoder *output.Encoder
	history hash.Hash
	queue   []jetstream.Message
	bytes   int
	err     error
}

// CheckBackfill returns an error if the pipeline has no sink that a backfill could publish to.
func CheckBackfill(p *spec.File) error {
	if p.Sink.Stream == "" {
		return p.Errorf("/sink", "sink: missing, and --publish sends results there; "+
			"add it, as in \"sink: {stream: RESULTS, subject: results.%s}\"", p.Name)
	}
	return p.CheckSubjects()
}

// NewBackfill prepares the sink as a host would. Late and rejected records give input, the file's name, as their
// source.
func NewBackfill(ctx context.Context, b jetstream.Broker, pipeline *spec.Pipeline, input string) (*Backfill, error) {
	p := *pipeline
	p.Sources, p.Sink.Guarantee = []spec.Source{{Stream: output.Escape(input)}}, spec.AtLeastOnce
	need := sinkwriter.RequirementsOf(&p)
	info, err := (&sinkwriter.Sinks{Broker: b}).Get(need.Stream).Prepare(ctx, &need)
	if err == nil {
		err = need.Shortfall(&info)
	}
	if err != nil {
		return nil, fmt.Errorf("prepare sink stream %s: %w", need.Stream, err)
	}
	return &Backfill{
		ctx: ctx, broker: b, sink: need.Stream, encoder: output.NewEncoder(&p, BackfillGeneration, info.MaxSize), history: sha256.New(),
	}, nil
}

func (b *Backfill) Write(out *engine.Output) error {
	kind := out.Kind
	m := b.encoder.Encode(out)
	if out.Kind != kind {
		b.Oversized++
	}
	if m.Subject == "" {
		return nil
	}
	// The source's name is left out, so that it does not matter how the file was named.
	fmt.Fprintf(b.history, "%s %s %q %q %q %d %d\n", m.Subject, m.Header.Get(output.Pipeline), out.Window.Key, out.Reason,
		m.Header.Get(output.Start), out.Record.Position, len(m.Data))
	b.history.Write(m.Data)
	m.ID = "backfill:" + hex.EncodeToString(b.history.Sum(nil)[:16])
	b.queue, b.bytes = append(b.queue, m), b.bytes+m.Size()
	if len(b.queue) < backfillMessages && b.bytes < backfillBytes {
		return nil
	}
	return b.Flush()
}

// Flush returns once the sink has stored all that was written.
func (b *Backfill) Flush() error {
	if b.err != nil || len(b.queue) == 0 {
		return b.err
	}
	if _, err := b.broker.Publish(b.ctx, b.sink, b.queue...); err != nil {
		b.err = fmt.Errorf("publish to stream %s, after %d messages: %w", b.sink, b.Published, err)
		return b.err
	}
	b.Published += uint64(len(b.queue))
	b.queue, b.bytes = b.queue[:0], 0
	return nil
}

// PublishTo sends the replay's results to b, and its late and rejected records there too.
func (r *Replay) PublishTo(b *Backfill) {
	also := func(file Destination) Destination {
		if file == nil {
			return b
		}
		return both{file, b}
	}
	r.Results, r.Late, r.Rejected = b, also(r.Late), also(r.Rejected)
}

type both [2]Destination

func (d both) Write(out *engine.Output) error { return cmp.Or(d[0].Write(out), d[1].Write(out)) }

func (d both) Flush() error { return cmp.Or(d[0].Flush(), d[1].Flush()) }
