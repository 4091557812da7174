package runner

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
)

// openPack is the message that takes the next results of a step under sink.pack. It is empty if it has no results.
//
// Where a message ends depends only on the engine's steps, and never on batches, so a recovery would send the same messages.
type openPack struct {
	sinkwriter.Entry
	span trace.SpanContext
}

// send hands the entry for an output to the committer, or packs it.
func (e *execution) send(o *engine.Output, entry sinkwriter.Entry, span trace.SpanContext) error {
	pack, most := &e.pack, e.active.spec.Sink.Pack
	if entry.Results > 0 && pack.Results > 0 && pack.Results < most && !o.StartsStep && e.encoder.Pack(&pack.Message, entry.Message.Data) {
		pack.Digest, pack.Results = entry.Digest, pack.Results+1
		return nil
	}
	if err := e.closePack(); err != nil {
		return err
	}
	if entry.Results > 0 && most > 1 {
		*pack = openPack{entry, span}
		return nil
	}
	return e.enqueue(entry, span)
}

func (e *execution) closePack() error {
	if e.pack.Results == 0 {
		return nil
	}
	pack := e.pack
	e.pack = openPack{}
	output.MarkPacked(&pack.Message, pack.Results)
	return e.enqueue(pack.Entry, pack.span)
}

// flushOutputs lets the committer send all that the engine has given. No step of the engine goes on after it has returned.
func (e *execution) flushOutputs() error {
	err := e.closePack()
	e.committer.outbox.flush()
	return err
}
