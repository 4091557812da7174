package runner

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// linksPerSpan is the SDK's default limit.
const linksPerSpan = 128

var (
	w3c        propagation.TraceContext
	natsSystem = attribute.String("messaging.system", "nats")
)

// tracedRecord is a record of a batch whose producer's span was sampled.
type tracedRecord struct {
	index int
	span  trace.SpanContext
}

// spanOf returns the sampled span that sent m, if there is one.
func spanOf(m *jetstream.Message) (trace.SpanContext, bool) {
	parent := headerInAnyCase(m.Header, output.TraceParent)
	// The last digit of the flags is odd if it was sampled. Most are not, and need no parsing.
	const flagsEnd = 55
	if len(parent) < flagsEnd || strings.IndexByte("13579bdf", parent[flagsEnd-1]) < 0 {
		return trace.SpanContext{}, false
	}
	span := trace.SpanContextFromContext(w3c.Extract(context.Background(), &carrier{parent, headerInAnyCase(m.Header, output.TraceState)}))
	return span, span.IsValid()
}

func headerInAnyCase(h jetstream.Header, name string) string {
	for i := range h {
		if f := &h[i]; len(f.Name) == len(name) && (f.Name == name || strings.EqualFold(f.Name, name)) {
			return f.Value
		}
	}
	return ""
}

// carrier holds the two headers of a trace context, without the cost of a map.
type carrier struct{ parent, state string }

func (c *carrier) field(name string) *string {
	if name == output.TraceParent {
		return &c.parent
	}
	return &c.state
}

func (c *carrier) Get(name string) string { return *c.field(name) }
func (c *carrier) Set(name, value string) { *c.field(name) = value }
func (c *carrier) Keys() []string         { return w3c.Fields() }

func (r *Runner) startSpan(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if r.host.Tracer == nil {
		return ctx, trace.SpanFromContext(context.Background())
	}
	if r.def.Shard != nil {
		options = append(options, trace.WithAttributes(attribute.Int("wasmark.shard", *r.def.Shard)))
	}
	return r.host.Tracer.Start(ctx, name, append(options, trace.WithAttributes(attribute.String("wasmark.pipeline", r.def.Name)))...) //nolint:spancheck // the caller ends it
}

// childSpan starts a span only under one that is being recorded.
func (r *Runner) childSpan(ctx context.Context, name string) (context.Context, trace.Span) {
	if !trace.SpanFromContext(ctx).IsRecording() {
		return ctx, trace.SpanFromContext(context.Background())
	}
	return r.startSpan(ctx, name)
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
		span.SetAttributes(attribute.String("error.type", errorType(err)))
	}
	span.End()
}

// errorType gives a failure one of a few names, by which spans can be grouped.
func errorType(err error) string {
	_, broken := errors.AsType[*sandbox.BrokenError](err)
	switch {
	case broken:
		return "plugin_broken"
	case errors.Is(err, fatal.ErrFenced):
		return "fenced"
	case fatal.As(err) != nil:
		return "pipeline_stopped"
	case errors.Is(err, context.Canceled), errors.Is(err, errStopped):
		return "canceled"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return "_OTHER" // the semantic conventions' name for the rest
}

// traceStep starts the span of a batch, with links to its messages, or of a move of the clock.
func (s *execution) traceStep(w *work) {
	w.ctx = context.Background()
	if s.host.Tracer == nil {
		return
	}
	if s.host.NoPropagation {
		w.traced = w.traced[:0]
	}
	if w.batch.Len() == 0 {
		w.ctx, _ = s.startSpan(w.ctx, "tick")
		return
	}
	name, sources := "process", s.pipeline.Sources
	if len(sources) == 1 {
		name += " " + sources[0].Name()
	}
	var span trace.Span
	if w.ctx, span = s.startSpan(w.ctx, name, trace.WithSpanKind(trace.SpanKindConsumer)); !span.IsRecording() {
		return
	}
	for _, record := range w.traced[:min(len(w.traced), linksPerSpan)] {
		span.AddLink(trace.Link{SpanContext: record.span})
	}
	span.SetAttributes(
		natsSystem,
		attribute.String("messaging.operation.type", "process"),
		attribute.String("messaging.operation.name", "process"),
		attribute.Int("messaging.batch.message_count", w.batch.Len()),
	)
	if len(sources) == 1 {
		span.SetAttributes(attribute.String("messaging.destination.name", sources[0].Name()))
	}
}

// noteLinks remembers which windows the traced records of a batch go to.
func (s *execution) noteLinks(w *work) {
	for _, record := range w.traced {
		for key, t := range w.batch.Events(record.index) {
			s.links.add(key, t, record.span, s.engine.Watermark())
		}
	}
}

// traceResult puts a span's context into a result's headers, and returns it.
//
// A result whose window holds sampled records gets a span that links to them.
// It is also the child of the first, so that a parent-based sampler keeps it
// and the way from a producer to a consumer has no gap. Any other result
// carries the span of its firing, if that is recorded.
func (s *execution) traceResult(o *engine.Output, m *jetstream.Message) trace.SpanContext {
	if s.firing == nil {
		_, s.firing = s.childSpan(s.stepCtx, "fire")
	}
	sent := s.firing.SpanContext()
	if links := s.links.of(o.Window); len(links) > 0 {
		parent := trace.ContextWithRemoteSpanContext(context.Background(), links[0].SpanContext)
		if sent.IsValid() {
			links = append(links, trace.Link{SpanContext: sent})
		}
		_, span := s.startSpan(parent, "create "+s.pipeline.Sink.Subject, trace.WithSpanKind(trace.SpanKindProducer), trace.WithLinks(links...), trace.WithAttributes(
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
	if s.host.NoPropagation {
		return sent
	}
	var c carrier
	w3c.Inject(trace.ContextWithSpanContext(context.Background(), sent), &c)
	// Whether a result fits the sink must not depend on tracing, so this goes into room that is always left.
	m.Header = append(slices.Clip(m.Header), jetstream.Field{Name: output.TraceParent, Value: c.parent})
	if c.state != "" && s.encoder.Fits(m, len(output.TraceState)+len(c.state)) {
		m.Header = append(m.Header, jetstream.Field{Name: output.TraceState, Value: c.state})
	}
	return sent
}

func (s *execution) endFiring() {
	if s.firing != nil {
		s.firing.End()
	}
	s.stepCtx, s.firing = context.Background(), nil
}

// traceCommit starts the span of a commit, which links to those of its entries.
func (s *execution) traceCommit(ctx context.Context, entries int, links []trace.Link) (context.Context, trace.Span) {
	sink := s.pipeline.Sink.Stream
	return s.startSpan(ctx, "commit "+sink, trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(links...), trace.WithAttributes(
		natsSystem,
		attribute.String("messaging.operation.type", "send"),
		attribute.String("messaging.operation.name", "commit"),
		attribute.String("messaging.destination.name", sink),
		attribute.Int("messaging.batch.message_count", entries),
	))
}
