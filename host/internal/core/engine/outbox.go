package engine

import (
	"fmt"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// outbox emits outputs in the order in which the engine decided on them, although the plugin may compute the
// results among them in another order.
type outbox struct {
	emit     func(*Output) error
	counts   *Counts
	coverage *coverage
	format   formatter

	firstRevision uint64
	showsWithheld bool // a window for which the plugin has no result is emitted as a result without a body

	queue []queuedOutput
	done  int       // how many of queue have been delivered
	text  []byte    // the keys, accumulators, values and reasons of the queued outputs
	spare []*Output // delivered outputs, for reuse

	step, resultStep uint64 // the number of the step that is being queued, counted from 0, and 1 more than that of the last result

	sent     bool // a result has gone out since the last watermark message
	output   Output
	replaces []window.Span
}

// queuedOutput is either a firing that waits for the plugin, or an output that is complete.
type queuedOutput struct {
	window.Firing[accumulator]
	output   *Output
	step     uint64
	keyAt    int // in text
	from, to int // in text: at first any copy of the accumulator, later the value or the reason
	state    outputState
	partial  bool // judged when the window fires, since more may be missing by the time of delivery
}

type outputState uint8

const (
	unanswered outputState = iota
	answered
	withheld
	failed
	ready
	readyIfSent // a watermark message that goes out only if its step sent a result
)

// reserve keeps a place for the result of a firing.
func (o *outbox) reserve(f *window.Firing[accumulator], acc []byte) uint32 {
	n, at := len(o.queue), len(o.text)
	o.text = append(append(o.text, f.Key...), acc...)
	o.queue = slices.Grow(o.queue, 1)[:n+1] // reset has cleared it
	p := &o.queue[n]
	p.Firing, p.keyAt, p.from, p.to = *f, at, at+len(f.Key), len(o.text)
	p.step, p.partial = o.step, o.coverage.partial(f.Span, f.Final)
	return uint32(n)
}

// key returns the outbox's copy of p's key, which is more likely to be in the cache than the store's.
func (o *outbox) key(p *queuedOutput) []byte { return o.text[p.keyAt:][:len(p.Key)] }

func (o *outbox) answer(p *queuedOutput, reply *abi.Reply) {
	switch reply.Status {
	case abi.StatusOK:
		from := len(o.text)
		text, err := appendOneLine(o.text, reply.Body)
		if err != nil {
			o.fail(p, clip("finish: the result is not valid JSON: "+err.Error()))
			return
		}
		o.text, p.state, p.from, p.to = text, answered, from, len(text)
	case abi.StatusNone:
		p.state = withheld
	default:
		o.fail(p, failureOf(abi.OpFinish, reply))
	}
}

func (o *outbox) fail(p *queuedOutput, reason string) {
	p.state, p.from = failed, len(o.text)
	o.text = append(o.text, reason...)
	p.to = len(o.text)
}

// newOutput returns an output to fill in and pass to enqueue.
func (o *outbox) newOutput() *Output {
	n := len(o.spare) - 1
	if n < 0 {
		return new(Output)
	}
	output := o.spare[n]
	o.spare = o.spare[:n]
	return output
}

// enqueue queues an output that needs nothing from the plugin.
func (o *outbox) enqueue(enqueue *Output) {
	o.queue = append(o.queue, queuedOutput{output: enqueue, state: ready})
}

// queueWatermark queues the watermark message that ends a step.
func (o *outbox) queueWatermark(w, partialUntil int64, crossed bool) {
	output := o.newOutput()
	output.Kind, output.Watermark, output.HasWatermark = WatermarkOutput, w, w != watermark.None
	if partialUntil != watermark.None {
		output.PartialUntil, output.HasPartialUntil = partialUntil, true
	}
	o.enqueue(output)
	if !crossed {
		o.queue[len(o.queue)-1].state = readyIfSent
	}
}

// deliver emits the queued outputs, up to the first that still waits for the plugin.
func (o *outbox) deliver() error {
	for ; o.done < len(o.queue); o.done++ {
		p := &o.queue[o.done]
		if p.state == unanswered {
			return nil
		}
		if out := o.complete(p); out != nil {
			if err := o.emit(out); err != nil {
				return fmt.Errorf("emit: %w", err)
			}
		}
		if p.output != nil {
			*p.output = Output{Events: p.output.Events[:0]}
			o.spare = append(o.spare, p.output)
		}
	}
	return nil
}

// complete returns the output for p, if it gives one.
func (o *outbox) complete(p *queuedOutput) *Output {
	if p.output != nil {
		if p.state == readyIfSent && !o.sent {
			return nil
		}
		o.sent = o.sent && p.output.Kind != WatermarkOutput
		return p.output
	}
	out := &o.output
	*out = Output{Window: Window{p.Key, p.Start, p.End}, Timing: p.Timing} // emit may have changed any field
	if p.state == answered {
		o.counts.Results++
		o.sent = true
		out.StartsStep, o.resultStep = p.step >= o.resultStep, p.step+1
		out.Revision, o.replaces = p.Send(o.replaces[:0])
		out.Revision += o.firstRevision
		out.Kind, out.Body = Result, o.format.result(p, o.key(p), out.Revision, o.replaces, o.text[p.from:p.to])
		return out
	}
	p.Withhold()
	if p.state == withheld {
		if o.showsWithheld {
			return out
		}
		return nil
	}
	o.counts.RejectedWindows++
	out.Kind, out.Reason = RejectedWindow, string(o.text[p.from:p.to])
	return out
}

func (o *outbox) reset() {
	clear(o.queue)
	o.queue, o.done, o.text = o.queue[:0], 0, o.text[:0]
}

// shrink frees the buffers of an empty outbox.
func (o *outbox) shrink() {
	*o = outbox{emit: o.emit, counts: o.counts, coverage: o.coverage, format: o.format, firstRevision: o.firstRevision}
	o.format.line = nil
}
