package runner

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// linksPerSpan is the OpenTelemetry SDK's default limit.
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
	// The last digit of the flags is odd if the span was sampled. Most spans are not, so check that before parsing.
	const flagsEnd = 55
	if len(parent) < flagsEnd || strings.IndexByte("13579bdf", parent[flagsEnd-1]) < 0 {
		return trace.SpanContext{}, false
	}
	headers := &carrier{parent, headerInAnyCase(m.Header, output.TraceState)}
	span := trace.SpanContextFromContext(w3c.Extract(context.Background(), headers))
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

// carrier is a [propagation.TextMapCarrier] for the two trace context headers. It avoids allocating a map.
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

// tracer starts the spans of one run. If tracing is off, they do nothing.
type tracer struct {
	instruments *Instruments
	pipeline    string
	shard       *int
}

func (t tracer) enabled() bool { return t.instruments.Tracer != nil }

func (t tracer) start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !t.enabled() {
		return ctx, trace.SpanFromContext(context.Background())
	}
	if t.shard != nil {
		options = append(options, trace.WithAttributes(attribute.Int("wasmark.shard", *t.shard)))
	}
	options = append(options, trace.WithAttributes(attribute.String("wasmark.pipeline", t.pipeline)))
	return t.instruments.Tracer.Start(ctx, name, options...) //nolint:spancheck // the caller ends it
}

// startChild starts a span only if its parent is being recorded.
func (t tracer) startChild(parent context.Context, name string) trace.Span {
	if !trace.SpanFromContext(parent).IsRecording() {
		return trace.SpanFromContext(context.Background())
	}
	_, span := t.start(parent, name)
	return span
}

// startCommit starts the span of a commit, which links to the spans of its entries.
func (t tracer) startCommit(ctx context.Context, sink string, entries int, links []trace.Link) (context.Context, trace.Span) {
	return t.start(ctx, "commit "+sink, trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(links...), trace.WithAttributes(
		natsSystem,
		attribute.String("messaging.operation.type", "send"),
		attribute.String("messaging.operation.name", "commit"),
		attribute.String("messaging.destination.name", sink),
		attribute.Int("messaging.batch.message_count", entries),
	))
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
	return "_OTHER" // OpenTelemetry's name for any other error
}
