package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The Go SDK reads endpoints, headers, samplers and limits by itself. It leaves these variables to the program.

func variable(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

func disabled() bool { return variable("OTEL_SDK_DISABLED") == "true" }

// chosen returns the exporters asked for. The specification's default is otlp,
// which here counts only once an endpoint is set.
func chosen(signal string, known ...string) ([]string, error) {
	name := "OTEL_" + signal + "_EXPORTER"
	list := variable(name)
	if list == "" && cmp.Or(variable("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT"), variable("OTEL_EXPORTER_OTLP_ENDPOINT")) != "" {
		list = "otlp"
	}
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	for _, exporter := range names {
		if exporter != "none" && !slices.Contains(known, exporter) {
			return nil, fmt.Errorf("%s names %q: use %s or none", name, exporter, strings.Join(known, ", "))
		}
	}
	if slices.Contains(names, "none") {
		return nil, nil
	}
	return names, nil
}

func overGRPC(signal string, protocols ...string) (bool, error) {
	for _, name := range []string{"OTEL_EXPORTER_OTLP_" + signal + "_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"} {
		switch protocol := variable(name); {
		case slices.Contains(protocols, protocol):
			return protocol == "grpc", nil
		case protocol != "":
			return false, fmt.Errorf("%s is %q: for %s, use %s", name, protocol, strings.ToLower(signal), strings.Join(protocols, " or "))
		}
	}
	return false, nil
}

func spanExporters(ctx context.Context) (exporters []sdktrace.SpanExporter, err error) {
	names, err := chosen("TRACES", "otlp", "console")
	for _, name := range names {
		var exporter sdktrace.SpanExporter
		var grpc bool
		if name == "console" {
			exporter, err = stdouttrace.New()
		} else if grpc, err = overGRPC("TRACES", "grpc", "http/protobuf", "http/json"); grpc {
			exporter, err = otlptracegrpc.New(ctx)
		} else if err == nil {
			exporter, err = otlptracehttp.New(ctx)
		}
		if err != nil {
			return nil, err
		}
		exporters = append(exporters, exporter)
	}
	return exporters, err
}

// metricExporter returns nil unless metrics are to be pushed. /metrics is served in any case.
func metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	names, err := chosen("METRICS", "otlp", "prometheus")
	if !slices.Contains(names, "otlp") {
		return nil, err
	}
	switch grpc, err := overGRPC("METRICS", "grpc", "http/protobuf"); {
	case err != nil:
		return nil, err
	case grpc:
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}
