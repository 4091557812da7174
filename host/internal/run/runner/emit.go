package runner

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// emit receives the engine's outputs. It passes new ones to the committer. Those
// that an earlier run has sent are dropped, and their digest is compared with the marker's.
func (e *execution) emit(o *engine.Output) error {
	if o.Kind == engine.Warning {
		e.pluginLog.WarnContext(e.steps.ctx, "plugin warning", "message", o.Reason)
		return nil
	}
	// Update the digest first. Encoding turns a result that is too large into a
	// rejection, and the sink's size limit may be different in the run that recovers.
	digest := &e.state.digest
	forSink := e.goesToSink(o.Kind)
	if forSink {
		*digest = stored.OutputDigest{Outputs: digest.Outputs + 1, Hash: hashOutput(digest.Hash, o)}
	}
	kind := o.Kind
	m := e.encoder.Encode(o)
	if o.Kind != kind {
		e.state.oversized++
	}
	e.observer.sample(e.steps.ctx, o, e.records.names)

	isResult := o.Kind == engine.Result
	switch {
	case !forSink:
	case digest.Outputs > e.sent.Outputs:
		var span trace.SpanContext
		entry := sinkwriter.Entry{Message: m, Digest: *digest, Path: e.replayPath}
		if isResult {
			entry.Results, span = 1, e.steps.traceResult(o, &entry.Message, e.encoder)
			e.observer.resultQueued()
		}
		return e.send(o, entry, span)
	case digest.Outputs == e.sent.Outputs && digest.Hash != e.sent.Hash:
		return e.diverged("other outputs than were sent")
	case isResult:
		e.observer.countSent(1)
		if e.committer.bucket != nil {
			e.recovered = append(e.recovered, sinkwriter.Entry{Message: m, Results: 1})
		}
	}
	if len(e.recovered) >= sinkwriter.BatchMessages {
		return e.offerRecovered()
	}
	return nil
}

func (e *execution) offerRecovered() error {
	defer func() { e.recovered = nil }()
	return e.committer.bucket.Offer(e.running, e.recovered)
}

// goesToSink reports whether the spec has outputs of a kind published.
func (e *execution) goesToSink(kind engine.OutputKind) bool {
	switch kind {
	case engine.LateRecord:
		return e.active.spec.Late.Subject != ""
	case engine.RejectedRecord, engine.RejectedWindow:
		return e.active.spec.Rejected.Subject != ""
	default:
		return true
	}
}

// endRecovery checks that the recovery has produced every output that earlier runs sent.
func (e *execution) endRecovery() error {
	if outputs := e.state.digest.Outputs; outputs < e.sent.Outputs {
		return e.diverged(fmt.Sprintf("%d outputs where %d had been sent", outputs, e.sent.Outputs))
	}
	if err := e.offerRecovered(); err != nil {
		return err
	}
	e.observer.recovered(e.state)
	return nil
}

// diverged returns the fatal error for a recovery whose outputs differ from those that were sent.
func (e *execution) diverged(how string) error {
	if usesStandby(e.active.plugin) {
		return changeBlocked(e.def.Revision, "the old plugin broke, and the new one gave "+how)
	}
	return fatal.LostInput("reading the input again from the last checkpoint gave %s: "+
		"the plugin is not a pure function of its input, or stored input was changed", how)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// hashOutput adds an output to the digest's hash. The hash is stored in markers,
// so this function must never change. It leaves out the reasons for rejections,
// because the release that recovers may word them differently.
func hashOutput(hash uint32, o *engine.Output) uint32 {
	var number uint64
	switch o.Kind {
	case engine.Result:
		return crc32.Update(hash, castagnoli, o.Body)
	case engine.RejectedWindow:
		hash, number = crc32.Update(hash, castagnoli, []byte(o.Window.Key)), uint64(o.Window.End)
	case engine.WatermarkOutput:
		number = uint64(o.Watermark)
	default:
		number = o.Record.Position
	}
	return crc32.Update(hash, castagnoli, binary.LittleEndian.AppendUint64([]byte{byte(o.Kind)}, number))
}
