package runner

import (
	"context"
	"fmt"
	"sync"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// A batch is large enough to make a call into Wasm cheap, and small enough to stay in cache.
const (
	batchRecords = 1024
	batchBytes   = 256 << 10
	// A batch below this size is extracted in less time than a goroutine takes to start and grow its stack.
	smallBytes = 2 << 10
)

// work is a step on its way from the merge to the engine.
type work struct {
	sourcereader.Step
	batch     engine.Batch
	routed    bool       // the recovery goes on after this step
	extracted chan error // gets one value; nil for a small batch, which is left to drive

	ctx    context.Context // holds the step's span
	traced []tracedRecord
}

// Buffers are pooled across pipelines, so that a quiet one holds none.
var works = sync.Pool{New: func() any { return &work{} }}

// feed sends the merge's steps to out in order, each but the small ones with its extraction under way.
func (s *execution) feed(ctx context.Context, out chan<- *work) error {
	var extractions sync.WaitGroup
	defer extractions.Wait()
	var (
		w       *work
		headers []byte
	)
	take := func(input int, m *jetstream.Message) bool {
		if w == nil {
			w = works.Get().(*work)
		}
		if s.host.Tracer != nil {
			if span, ok := spanOf(m); ok {
				w.traced = append(w.traced, tracedRecord{w.batch.Len(), span})
			}
		}
		headers = s.add(&w.batch, input, m, headers[:0], false)
		return w.batch.Len() < batchRecords && w.batch.Bytes() < batchBytes
	}
	for ended := s.from.Position.Ended(); s.merge.Replaying() || !ended && !s.switching; w = nil {
		step, err := s.merge.Next(ctx, take)
		if err != nil {
			return err
		}
		if w == nil {
			w = works.Get().(*work)
		}
		w.Step, w.routed, w.extracted = step, s.merge.Replaying(), nil
		ended = step.Position.Ended()
		s.traceStep(w)
		if next := w; w.batch.Bytes() >= smallBytes {
			w.extracted = make(chan error, 1)
			extractions.Go(func() { next.extracted <- fatal.Guard(func() error { return s.extract(next) }) })
		}
		select {
		case out <- w:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s *execution) extract(w *work) error { return w.batch.Extract(watchedPlugin{s, &w.ctx}) }

// add puts a message into a batch, and returns the buffer that it used for headers.
func (s *execution) add(b *engine.Batch, input int, m *jetstream.Message, headers []byte, redriven bool) []byte {
	for _, f := range m.Header {
		headers = (&abi.Header{Name: []byte(f.Name), Value: []byte(f.Value)}).Append(headers)
	}
	encoded := len(headers)
	headers = append(headers, m.Subject...)
	r := engine.Record{Input: input, Position: m.Seq, Redriven: redriven}
	r.Record = abi.Record{
		HasArrival: true, Arrival: m.Time,
		Source: s.sourceNames[input], Subject: headers[encoded:], Headers: headers[:encoded], Payload: m.Data,
	}
	if s.pipeline.Sources[input].Pipeline != "" {
		if r.Time, r.HasTime = output.TimeOf(m, output.Time); !r.HasTime {
			b.AddWatermark(output.WatermarkOf(m, input))
			return headers
		}
	}
	b.Add(&r)
	return headers
}

// upstreamSource reads one generation of another pipeline's results and watermark messages.
func upstreamSource(name string, u stored.Upstream) sourcereader.Source {
	return sourcereader.Source{
		Stream:  u.Stream,
		Filters: []string{u.Results, output.WatermarkSubject(u.Stream, name)},
		Accept: func(m *jetstream.Message) (bool, error) {
			// Other pipelines' outputs, and this one's side outputs, may share the subjects.
			if m.Header.Get(output.Pipeline) != name || m.Header.Get(output.Reason) != "" {
				return false, nil
			}
			generation := output.GenerationOf(m)
			if generation > u.Generation {
				return false, &fatal.Error{
					Cause:  fmt.Sprintf("upstream pipeline %s has started over as generation %d, and this one has been reading generation %d", name, generation, u.Generation),
					Remedy: "start this one over too, with `wasmark apply --reset -f FILE`",
				}
			}
			_, result := output.TimeOf(m, output.Time)
			_, watermark := output.TimeOf(m, output.Watermark)
			_, _, placed := output.ShardOf(m)
			return generation == u.Generation && (result || watermark && placed), nil
		},
	}
}
