package runner

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
)

// stepTracer traces the steps of one execution, and links each result to records of its window.
type stepTracer struct {
	tracer tracer
	spec   *spec.Pipeline

	// The rest belongs to the goroutine that drives the engine.
	ctx    context.Context // holds the span of the current step
	firing trace.Span      // covers the current step from its first result on
	links  windowLinks
}

func newStepTracer(t tracer, p *spec.Pipeline) *stepTracer {
	return &stepTracer{tracer: t, spec: p, ctx: context.Background(), links: newWindowLinks(p)}
}

// readsTraceContext reports whether the trace context in the headers of records is used.
func (t *stepTracer) readsTraceContext() bool {
	return t.tracer.enabled() && !t.tracer.instruments.NoPropagation
}

// startStep starts the span of a batch of records, with links to the traced ones.
// A step without records moves the clock. Any goroutine may call startStep.
func (t *stepTracer) startStep(records int, traced []tracedRecord) context.Context {
	if !t.tracer.enabled() {
		return context.Background()
	}
	if records == 0 {
		ctx, _ := t.tracer.start(context.Background(), "tick")
		return ctx
	}
	name, sources := "process", t.spec.Sources
	if len(sources) == 1 {
		name += " " + sources[0].Origin()
	}
	ctx, span := t.tracer.start(context.Background(), name, trace.WithSpanKind(trace.SpanKindConsumer))
	if !span.IsRecording() {
		return ctx
	}
	for _, record := range traced[:min(len(traced), linksPerSpan)] {
		span.AddLink(trace.Link{SpanContext: record.span})
	}
	span.SetAttributes(
		natsSystem,
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.operation.name", "process"),
		attribute.Int("messaging.batch.message_count", records),
	)
	if len(sources) == 1 {
		span.SetAttributes(attribute.String("messaging.destination.name", sources[0].Origin()))
	}
	return ctx
}

// rememberLinks notes the keys and event times of the traced records in a batch that has been extracted.
func (t *stepTracer) rememberLinks(batch *engine.Batch, traced []tracedRecord, watermark int64) {
	for _, record := range traced {
		for key, eventTime := range batch.Events(record.index) {
			t.links.add(key, eventTime, record.span, watermark)
		}
	}
}

// traceResult puts a span's context into the headers of a result's message, and returns that context.
//
// A result whose window holds sampled records gets a span that links to them.
// That span is also a child of the first record's, so that a parent-based sampler
// keeps it and the trace from producer to consumer has no gap. Any other result
// carries the span of its firing, if that is recorded.
func (t *stepTracer) traceResult(o *engine.Output, m *jetstream.Message, encoder *output.Encoder) trace.SpanContext {
	if !t.tracer.enabled() {
		return trace.SpanContext{}
	}
	if t.firing == nil {
		t.firing = t.tracer.startChild(t.ctx, "fire")
	}
	sent := t.firing.SpanContext()
	if links := t.links.of(o.Window); len(links) > 0 {
		parent := trace.ContextWithRemoteSpanContext(context.Background(), links[0].SpanContext)
		if sent.IsValid() {
			links = append(links, trace.Link{SpanContext: sent})
		}
		_, span := t.tracer.start(parent, "create "+t.spec.Sink.Subject,
			trace.WithSpanKind(trace.SpanKindProducer), trace.WithLinks(links...), trace.WithAttributes(
				natsSystem,
				attribute.String("messaging.operation.type", "create"),
				attribute.String("messaging.operation.name", "create"),
				attribute.String("messaging.destination.name", m.Subject),
				attribute.String("wasmark.event_time", m.Header.Get(output.Time)),
			))
		span.End()
		sent = span.SpanContext()
	}
	if !sent.IsSampled() {
		return trace.SpanContext{}
	}
	if t.tracer.instruments.NoPropagation {
		return sent
	}
	var c carrier
	w3c.Inject(trace.ContextWithSpanContext(context.Background(), sent), &c)
	// The encoder always leaves room for this header, so tracing cannot make a result too large for the sink.
	m.Header = append(slices.Clip(m.Header), jetstream.Field{Name: output.TraceParent, Value: c.parent})
	if c.state != "" && encoder.Fits(m, len(output.TraceState)+len(c.state)) {
		m.Header = append(m.Header, jetstream.Field{Name: output.TraceState, Value: c.state})
	}
	return sent
}

// endFiring ends the span of the current step's firing, if there was one, and leaves the step.
func (t *stepTracer) endFiring() {
	if t.firing != nil {
		t.firing.End()
	}
	t.ctx, t.firing = context.Background(), nil
}
