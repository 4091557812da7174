package runner

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// redriveBytes bounds the records that one checkpoint carries. A larger redrive takes several rounds.
const redriveBytes = 16 << 20

// collectRejected copies the next records to redrive into c. That makes them part of
// the state, so they are processed exactly once even across crashes. They are not
// published to the source again, where other readers would see them.
func (r *Runner) collectRejected(ctx context.Context, c *stored.Checkpoint) error {
	sink, subject := r.desired.spec.Sink.Stream, r.desired.spec.Rejected.Subject
	sources := Sources(r.def, r.desired.spec, c.Bindings)
	if len(r.desired.spec.Buckets()) > 0 {
		c.PendingAt = r.def.Redrive
	}
	return r.retrier.Do(ctx, "read rejected records", func() error {
		var pending []stored.Pending
		bytes, through := 0, c.Redriven
		var m jetstream.Message
		first, err := r.host.Broker.Since(ctx, sink, time.Unix(0, c.Redriven+1))
		for next := first.Seq; err == nil && subject != ""; next = m.Seq + 1 {
			m, err = r.host.Broker.Next(ctx, sink, subject, next)
			if err != nil || m.Time > r.def.Redrive {
				break
			}
			// Progress is kept as a time, and the messages of a batch can share one. End a round only where the time changes.
			if bytes > redriveBytes && m.Time > through {
				c.Pending, c.Redriven = pending, through
				return nil
			}
			through = max(through, m.Time)
			record, ok, err := r.originalRecord(ctx, sources, &m)
			if err != nil {
				return err
			}
			if ok {
				pending, bytes = append(pending, record), bytes+m.Size()
			}
		}
		if err != nil && !errors.Is(err, jetstream.ErrNoMessage) && !errors.Is(err, jetstream.ErrNoStream) {
			return err
		}
		c.Pending, c.Redriven = pending, r.def.Redrive
		return nil
	})
}

// originalRecord returns the record that a rejected message reports, and false if
// there is none to redrive. It reads the record from the source if that still holds
// it, and otherwise rebuilds it from the message.
func (r *Runner) originalRecord(ctx context.Context, sources []sourcereader.Source, m *jetstream.Message) (stored.Pending, bool, error) {
	input, inputErr := strconv.Atoi(m.Header.Get(output.Input))
	seq, seqErr := strconv.ParseUint(m.Header.Get(output.Position), 10, 64)
	if inputErr != nil || seqErr != nil || input < 0 || input >= len(sources) ||
		m.Header.Get(output.Pipeline) != r.def.Name || output.GenerationOf(m) != r.def.Generation {
		return stored.Pending{}, false, nil //nolint:nilerr // a rejected window, or another pipeline's message
	}
	subject, omitted := output.Unescape(m.Header.Get(output.Subject)), m.Header.Get(output.Omitted) != ""
	// If the host splits the keys, every shard takes the record, because only the plugin can say whose keys it has.
	p := r.desired.spec
	if group, split := p.Sources[input].GroupOf([]byte(subject)); split && !r.def.Groups(p).Has(group) {
		return stored.Pending{}, false, nil
	}
	source, err := r.host.Broker.Next(ctx, sources[input].Stream, ">", seq)
	if err != nil && !errors.Is(err, jetstream.ErrNoMessage) {
		return stored.Pending{}, false, err
	}
	isOneOfPack := p.Sources[input].Pipeline != "" && output.IsPacked(&source)
	if source.Seq != seq || source.Subject != subject || isOneOfPack || !omitted && string(source.Data) != string(m.Data) {
		if omitted {
			r.log.Warn("a rejected record is too big to have been kept, and is no longer a message of its source", "position", seq)
			return stored.Pending{}, false, nil
		}
		source = jetstream.Message{Time: m.Time, Data: m.Data}
		for _, f := range m.Header {
			if !strings.HasPrefix(f.Name, "Nats-") && (!strings.HasPrefix(f.Name, output.Prefix) || f.Name == output.Time) {
				source.Header = append(source.Header, f)
			}
		}
	}
	record := stored.Pending{Input: input, Seq: seq, Arrival: source.Time, Subject: []byte(subject), Data: source.Data}
	for _, f := range source.Header {
		record.Header = append(record.Header, [2][]byte{[]byte(f.Name), []byte(f.Value)})
	}
	return record, true, nil
}
