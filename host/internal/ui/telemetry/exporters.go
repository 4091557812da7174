package telemetry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The Go SDK reads endpoints, headers, samplers and limits by itself. It leaves the choice of exporters to the program.

// chosenExporters returns the names of the exporters that are configured for a signal. The specification's default is otlp, but we
// apply that default only if an endpoint is set.
func chosenExporters(log *slog.Logger, signal string, known ...string) []string {
	names := listOf(log, "OTEL_"+signal+"_EXPORTER", append(known, "none")...)
	if slices.Contains(names, "none") {
		return nil
	}
	if len(names) == 0 && otlpVariable(signal, "ENDPOINT") != "" {
		return []string{"otlp"}
	}
	return names
}

// otlpVariable returns a setting of the OTLP exporter for one signal, or else that for all of them.
func otlpVariable(signal, setting string) string {
	return cmp.Or(variable("OTEL_EXPORTER_OTLP_"+signal+"_"+setting), variable("OTEL_EXPORTER_OTLP_"+setting))
}

func spanExporters(ctx context.Context, log *slog.Logger) (exporters []sdktrace.SpanExporter, err error) {
	for _, name := range chosenExporters(log, "TRACES", "otlp", "console") {
		var exporter sdktrace.SpanExporter
		switch {
		case name == "console":
			exporter, err = stdouttrace.New()
		case otlpVariable("TRACES", "PROTOCOL") == "grpc":
			exporter, err = otlptracegrpc.New(ctx)
		default:
			exporter, err = otlptracehttp.New(ctx)
		}
		if err != nil {
			return nil, err
		}
		exporters = append(exporters, splittingExporter{exporter})
	}
	return exporters, nil
}

// metricExporters returns the exporters that push metrics. /metrics is served whether or not there are any.
func metricExporters(ctx context.Context, log *slog.Logger) (exporters []sdkmetric.Exporter, err error) {
	for _, name := range chosenExporters(log, "METRICS", "otlp", "console", "prometheus") {
		var exporter sdkmetric.Exporter
		switch protocol := otlpVariable("METRICS", "PROTOCOL"); {
		case name == "prometheus":
			continue
		case name == "console":
			exporter, err = stdoutmetric.New()
		case protocol == "grpc":
			exporter, err = otlpmetricgrpc.New(ctx)
		default:
			if protocol == "http/json" {
				warnIgnored(log, "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "metrics cannot be sent as http/json, so they go as http/protobuf")
			}
			exporter, err = otlpmetrichttp.New(ctx)
		}
		if err != nil {
			return nil, err
		}
		exporters = append(exporters, exporter)
	}
	return exporters, nil
}

// By default a gRPC receiver rejects any request larger than 4 MiB. These limits keep a request at about half of that.
const (
	pointsPerRequest    = 8192 // one takes up to 250 bytes, with the longest name of a pipeline
	spanBytesPerRequest = 2 << 20
)

func periodicReaderOptions() (options []sdkmetric.PeriodicReaderOption) {
	if variable("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE") == "" {
		options = append(options, sdkmetric.WithMaxExportBatchSize(pointsPerRequest))
	}
	if variable("OTEL_METRIC_EXPORT_TIMEOUT") == "0" { // 0 means no limit, but the SDK does not implement that
		options = append(options, sdkmetric.WithTimeout(math.MaxInt32*time.Millisecond))
	}
	return options
}

// splittingExporter splits a batch of spans by their size in bytes. The SDK limits only their number, and one span may have 128
// links, each with a trace state.
type splittingExporter struct{ sdktrace.SpanExporter }

func (e splittingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) (err error) {
	first, size := 0, 0
	for i, span := range spans {
		size += estimatedBytes(span)
		if size >= spanBytesPerRequest || i == len(spans)-1 {
			err = errors.Join(err, e.SpanExporter.ExportSpans(ctx, spans[first:i+1]))
			first, size = i+1, 0
		}
	}
	return err
}

func estimatedBytes(span sdktrace.ReadOnlySpan) int {
	const spanBytes, linkBytes = 1 << 10, 40
	size := spanBytes + len(span.Status().Description)
	for _, link := range span.Links() {
		size += linkBytes + len(link.SpanContext.TraceState().String())
	}
	return size
}
