// Package sinkbucket keeps the result of each key's newest window in a key-value bucket.
//
// A write replaces only an older result, by compare-and-set. So results may be offered twice, in any order, and by a run that has
// been replaced. A recovery offers again all those since its checkpoint, which makes the bucket right after any crash.
package sinkbucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
)

// concurrentKeys is how many keys are read and written at once. Each takes two round trips.
const concurrentKeys = 64

// Writer writes to the bucket of one pipeline. A nil Writer has no bucket. It is safe for concurrent use.
type Writer struct {
	broker  jetstream.Broker
	retrier *retry.Retrier
	sink    spec.Sink
}

// New returns the Writer for a sink, or nil if that has no bucket.
func New(broker jetstream.Broker, retrier *retry.Retrier, sink spec.Sink) *Writer {
	if sink.Bucket == "" {
		return nil
	}
	return &Writer{broker, retrier, sink}
}

// Prepare creates the bucket if it is missing.
func (w *Writer) Prepare(ctx context.Context) error {
	if w == nil {
		return nil
	}
	return w.retrier.Do(ctx, "prepare bucket "+w.sink.Bucket, func() error { return w.create(ctx) })
}

func (w *Writer) stream() string { return spec.BucketStream(w.sink.Bucket) }

func (w *Writer) create(ctx context.Context) error {
	if _, err := w.broker.Info(ctx, w.stream()); !errors.Is(err, jetstream.ErrNoStream) {
		return err
	}
	return w.broker.Create(ctx, jetstream.Config{
		Name: w.stream(), Description: "The newest result of each key", Subjects: []string{output.BucketFilter(w.sink.Bucket)},
		Replicas: w.sink.Replicas, PerSubject: 1, AsBucket: true,
	})
}

// rank says where a result stands among those of its key.
type rank struct {
	pipeline             string
	generation, revision uint64
	start, end           int64
}

// replaces reports whether r is newer than old. A session that has absorbed an earlier one keeps its end, and starts earlier.
func (r rank) replaces(old rank) bool {
	if r.pipeline != old.pipeline {
		return r.end >= old.end
	}
	return cmp.Or(cmp.Compare(r.generation, old.generation), cmp.Compare(r.end, old.end), cmp.Compare(old.start, r.start),
		cmp.Compare(r.revision, old.revision)) > 0
}

func rankOf(m *jetstream.Message) rank {
	r := rank{pipeline: m.Header.Get(output.Pipeline), generation: output.GenerationOf(m)}
	r.revision, _ = strconv.ParseUint(m.Header.Get(output.Revision), 10, 64) // an entry that someone else wrote has none of these
	r.start, _ = output.TimeOf(m, output.Start)
	r.end, _ = output.TimeOf(m, output.End)
	return r
}

// entryOf returns a result as a message for the bucket. The rank is in its headers, because a deletion has no body.
func (w *Writer) entryOf(r *output.Result, data []byte) jetstream.Message {
	m := jetstream.Message{Subject: output.BucketSubject(w.sink.Bucket, r.Key), Data: data, Swap: true, Header: jetstream.Header{
		{Name: output.Pipeline, Value: r.Pipeline}, {Name: output.Generation, Value: strconv.FormatUint(r.Generation, 10)},
		{Name: output.Start, Value: humanize.Time(r.Start)}, {Name: output.End, Value: humanize.Time(r.End)},
		{Name: output.Revision, Value: strconv.FormatUint(r.Revision, 10)},
	}}
	if r.Deleted {
		m.Data, m.Header = nil, append(m.Header, jetstream.Field{Name: "KV-Operation", Value: "DEL"})
	}
	return m
}

// Offer takes outputs that the sink has. It returns once the bucket has each result among them, or a newer one.
func (w *Writer) Offer(ctx context.Context, outputs []sinkwriter.Entry) error {
	if w == nil {
		return nil
	}
	newest := map[string]jetstream.Message{}
	for i := range outputs {
		if outputs[i].Results == 0 {
			continue
		}
		for result := range output.Unpack(&outputs[i].Message) {
			r, ok := output.ReadResult(result.Data)
			if !ok {
				return fmt.Errorf("write to bucket %s: %.100q is no result", w.sink.Bucket, result.Data)
			}
			m := w.entryOf(&r, result.Data)
			if old, has := newest[r.Key]; !has || rankOf(&m).replaces(rankOf(&old)) {
				newest[r.Key] = m
			}
		}
	}
	return w.retrier.Do(ctx, "write to bucket "+w.sink.Bucket, func() error {
		var writes errgroup.Group
		writes.SetLimit(concurrentKeys)
		var failed atomic.Bool
		for _, m := range newest {
			if failed.Load() {
				break
			}
			writes.Go(func() error {
				err := fatal.Guard(func() error { return w.put(ctx, m) })
				failed.CompareAndSwap(false, err != nil)
				return err
			})
		}
		err := writes.Wait()
		if errors.Is(err, jetstream.ErrNoStream) {
			return errors.Join(err, w.create(ctx))
		}
		return err
	})
}

func (w *Writer) put(ctx context.Context, m jetstream.Message) error {
	old, err := w.broker.Last(ctx, w.stream(), m.Subject)
	switch {
	case err == nil && !rankOf(&m).replaces(rankOf(&old)):
		return nil
	case err != nil && !errors.Is(err, jetstream.ErrNoMessage):
		return err
	}
	m.After = old.Seq
	_, err = w.broker.Publish(ctx, w.stream(), m)
	return err
}
