package telemetry

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/trace"
	metricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

type pointCounter struct {
	metricspb.UnimplementedMetricsServiceServer
	points atomic.Int64
}

func (c *pointCounter) Export(_ context.Context, in *metricspb.ExportMetricsServiceRequest) (*metricspb.ExportMetricsServiceResponse,
	error) {
	for _, scope := range in.GetResourceMetrics()[0].GetScopeMetrics() {
		for _, metric := range scope.GetMetrics() {
			c.points.Add(int64(len(metric.GetSum().GetDataPoints())))
		}
	}
	return &metricspb.ExportMetricsServiceResponse{}, nil
}

type spanCounter struct {
	tracepb.UnimplementedTraceServiceServer
	spans atomic.Int64
}

func (c *spanCounter) Export(_ context.Context, in *tracepb.ExportTraceServiceRequest) (*tracepb.ExportTraceServiceResponse, error) {
	c.spans.Add(int64(len(in.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans())))
	return &tracepb.ExportTraceServiceResponse{}, nil
}

func TestLargeExportsFitAGRPCReceiversDefaultLimit(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, metrics, traces := grpc.NewServer(), &pointCounter{}, &spanCounter{}
	metricspb.RegisterMetricsServiceServer(server, metrics)
	tracepb.RegisterTraceServiceServer(server, traces)
	go server.Serve(listener) //nolint:errcheck // it fails only once stopped
	t.Cleanup(server.Stop)
	telemetry, _ := startWith(t, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
		"OTEL_EXPORTER_OTLP_TIMEOUT=0", "OTEL_METRIC_EXPORT_INTERVAL=3600000", "OTEL_BSP_SCHEDULE_DELAY=3600000")

	shards := make([]runner.Metrics, 2000)
	for i := range shards {
		shards[i] = runner.Metrics{Name: fmt.Sprintf("%0*d", limit.NameBytes, i), Shard: new(i), Phase: runner.Recovering}
	}
	telemetry.Observe(func() []runner.Metrics { return shards }, nil)
	state, err := trace.ParseTraceState("a=" + strings.Repeat("x", 250) + ",b=" + strings.Repeat("x", 250))
	if err != nil {
		t.Fatal(err)
	}
	links := make([]trace.Link, 128)
	for i := range links {
		links[i].SpanContext = trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceState: state,
		})
	}
	const spans = 100
	for range spans {
		_, span := telemetry.Tracer.Start(t.Context(), "process", trace.WithLinks(links...))
		span.End()
	}

	// Close would give up after two seconds, which a busy machine can take.
	for _, shutdown := range telemetry.shutdowns {
		if err := shutdown(t.Context()); err != nil {
			t.Error(err)
		}
	}
	if got, want := metrics.points.Load(), len(shards)*len(counterSeries); got != int64(want) || traces.spans.Load() != spans {
		t.Errorf("%d of %d points came, and %d of %d spans", got, want, traces.spans.Load(), spans)
	}
}
