package runner

import (
	"context"
	"io"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/driver"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// step is what the runner keeps with each of the driver's batches. A step
// without records moves the clock or ends a source.
type step struct {
	sourcereader.Step
	moreToReplay bool // the recovery goes on after this step

	tables       table.Set
	journalFirst *stored.InputPosition // if set, the position before this step, which has to go into the journal

	ctx    context.Context // holds the step's span
	traced []tracedRecord
}

type job = driver.Job[step]

// readerState belongs to whichever of the driver's goroutines is in read.
type readerState struct {
	ctx   context.Context // ends when the reading should stop
	ended bool            // every source has reached its end
}

// read waits for the next step of the source reader.
func (e *execution) read(j *job) error {
	r := &e.reader
	replayed := e.merge.Replaying()
	if !replayed && (r.ended || e.recoversOnly() && e.ending.readThrough == nil) {
		return io.EOF
	}
	next, err := e.merge.Next(r.ctx, func(input int, m *jetstream.Message) bool {
		batch := j.Batch()
		if e.steps.readsTraceContext() {
			if span, ok := spanOf(m); ok {
				j.Data.traced = append(j.Data.traced, tracedRecord{batch.Len(), span})
			}
		}
		e.records.Add(batch, input, m, false)
		return !driver.Full(batch)
	})
	if err != nil {
		return err
	}
	r.ended = next.Position.Ended()
	j.Data.Step, j.Data.moreToReplay = next, e.merge.Replaying()
	if e.state.tables != nil {
		if err := e.chooseTables(j, replayed); err != nil {
			return err
		}
	}
	j.Data.ctx = e.steps.startStep(j.Batch().Len(), j.Data.traced)
	return nil
}

func (e *execution) extract(j *job) error {
	err := e.extractWith(j.Data.tables, j.Batch(), &j.Data.ctx)
	if err != nil {
		endSpan(trace.SpanFromContext(j.Data.ctx), err) // the step will not be processed
	}
	return err
}
