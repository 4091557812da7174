// Package collector receives OTLP on loopback, over gRPC and HTTP, and keeps what it gets.
package collector

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	metricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spanpb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// Collector is a running receiver.
type Collector struct {
	GRPC, HTTP string // endpoints

	mu      sync.Mutex
	spans   []*spanpb.Span
	metrics map[string]bool
}

// Start runs a Collector until the test ends.
func Start(t harness.T) *Collector {
	c := &Collector{metrics: map[string]bool{}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, "listen for OTLP", err)
	server := grpc.NewServer(grpc.MaxRecvMsgSize(64 << 20))
	tracepb.RegisterTraceServiceServer(server, traces{c: c})
	metricspb.RegisterMetricsServiceServer(server, metrics{c: c})
	go server.Serve(listener) //nolint:errcheck // it fails only once stopped
	t.Cleanup(server.Stop)

	mux := http.NewServeMux()
	mux.Handle("POST /v1/traces", overHTTP(traces{c: c}.Export))
	mux.Handle("POST /v1/metrics", overHTTP(metrics{c: c}.Export))
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	c.GRPC, c.HTTP = "http://"+listener.Addr().String(), web.URL
	return c
}

// Spans returns all that have come.
func (c *Collector) Spans() []*spanpb.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// HasMetric reports whether a metric has come.
func (c *Collector) HasMetric(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metrics[name]
}

func overHTTP[In, Out any](export func(context.Context, *In) (*Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		in := new(In)
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = proto.Unmarshal(body, any(in).(proto.Message))
		}
		if err == nil {
			_, err = export(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

type traces struct {
	tracepb.UnimplementedTraceServiceServer
	c *Collector
}

func (s traces) Export(_ context.Context, in *tracepb.ExportTraceServiceRequest) (*tracepb.ExportTraceServiceResponse, error) {
	s.c.mu.Lock()
	defer s.c.mu.Unlock()
	for _, resource := range in.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			s.c.spans = append(s.c.spans, scope.GetSpans()...)
		}
	}
	return &tracepb.ExportTraceServiceResponse{}, nil
}

type metrics struct {
	metricspb.UnimplementedMetricsServiceServer
	c *Collector
}

func (s metrics) Export(_ context.Context, in *metricspb.ExportMetricsServiceRequest) (*metricspb.ExportMetricsServiceResponse, error) {
	s.c.mu.Lock()
	defer s.c.mu.Unlock()
	for _, resource := range in.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				s.c.metrics[metric.GetName()] = true
			}
		}
	}
	return &metricspb.ExportMetricsServiceResponse{}, nil
}
