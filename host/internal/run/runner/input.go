package runner

import (
	"context"
	"sync"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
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
	batch        engine.Batch
	moreToReplay bool       // the recovery goes on after this step
	extracted    chan error // gets one value; nil for a small batch, which is left to drive

	ctx    context.Context // holds the step's span
	traced []tracedRecord
}

// Buffers are pooled across pipelines, so that a quiet one holds none.
var works = sync.Pool{New: func() any { return &work{} }}

// feed sends the merge's steps to out in order, each but the small ones with its extraction under way.
func (e *execution) feed(ctx context.Context, out chan<- *work) error {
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
		if e.steps.readsTraceContext() {
			if span, ok := spanOf(m); ok {
				w.traced = append(w.traced, tracedRecord{w.batch.Len(), span})
			}
		}
		headers = e.add(&w.batch, input, m, headers[:0], false)
		return w.batch.Len() < batchRecords && w.batch.Bytes() < batchBytes
	}
	for ended := e.state.base.Position.Ended(); e.merge.Replaying() || !ended && !e.recoversOnly(); w = nil {
		step, err := e.merge.Next(ctx, take)
		if err != nil {
			return err
		}
		if w == nil {
			w = works.Get().(*work)
		}
		w.Step, w.moreToReplay, w.extracted = step, e.merge.Replaying(), nil
		ended = step.Position.Ended()
		w.ctx = e.steps.startStep(w.batch.Len(), w.traced)
		if next := w; w.batch.Bytes() >= smallBytes {
			w.extracted = make(chan error, 1)
			extractions.Go(func() { next.extracted <- fatal.Guard(func() error { return e.extract(next) }) })
		}
		select {
		case out <- w:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (e *execution) extract(w *work) error {
	return w.batch.Extract(e.observer.observePlugin(e.active.plugin, &w.ctx))
}

// add puts a message into a batch, and returns the buffer that it used for headers.
func (e *execution) add(b *engine.Batch, input int, m *jetstream.Message, headers []byte, redriven bool) []byte {
	for _, f := range m.Header {
		headers = (&abi.Header{Name: []byte(f.Name), Value: []byte(f.Value)}).Append(headers)
	}
	encoded := len(headers)
	headers = append(headers, m.Subject...)
	r := engine.Record{Input: input, Position: m.Seq, Redriven: redriven}
	r.Record = abi.Record{
		HasArrival: true, Arrival: m.Time,
		Source: e.sourceNames[input], Subject: headers[encoded:], Headers: headers[:encoded], Payload: m.Data,
	}
	if e.active.spec.Sources[input].Pipeline != "" {
		if r.Time, r.HasTime = output.TimeOf(m, output.Time); !r.HasTime {
			b.AddWatermark(output.WatermarkOf(m, input))
			return headers
		}
	}
	b.Add(&r)
	return headers
}
