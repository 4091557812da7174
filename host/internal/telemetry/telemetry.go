// Package telemetry is the only importer of the OpenTelemetry SDK. It sets
// traces and metrics up from the standard OTEL_* variables.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/wasmark/wasmark/host/internal/runner"
)

const scope = "github.com/wasmark/wasmark"

// Telemetry is a host's traces and metrics.
type Telemetry struct {
	runner.Instruments
	// Handler serves the metrics in Prometheus's format.
	Handler http.Handler

	meter     metric.Meter
	shutdowns []func(context.Context) error
	log       *slog.Logger
}

// Options say who is reporting.
type Options struct {
	Version, Host string
	Log           *slog.Logger
}

// Start reads the environment. It sends nothing anywhere unless that names an endpoint or an exporter.
func Start(ctx context.Context, o Options) (*Telemetry, error) {
	t := &Telemetry{log: o.Log}
	if disabled() {
		t.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "there are no metrics, as OTEL_SDK_DISABLED is set", http.StatusNotFound)
		})
		return t, nil
	}
	// A collector that is down fails every export, and once a minute is enough to hear of it.
	sometimes := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		sometimes.Do(func() { o.Log.Warn("telemetry is being dropped", "cause", err) })
	}))
	who, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "wasmark"),
		attribute.String("service.version", o.Version),
		attribute.String("service.instance.id", o.Host),
	), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	if err := errors.Join(t.startTraces(ctx, who), t.startMetrics(ctx, who)); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Telemetry) startTraces(ctx context.Context, who *resource.Resource) error {
	exporters, err := spanExporters(ctx)
	if err != nil || len(exporters) == 0 {
		return err
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(who)}
	for _, exporter := range exporters {
		options = append(options, sdktrace.WithBatcher(exporter)) // which drops spans when its queue is full, and never blocks
	}
	provider := sdktrace.NewTracerProvider(options...)
	t.Tracer, t.shutdowns = provider.Tracer(scope), append(t.shutdowns, provider.Shutdown)
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, who *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo())
	if err != nil {
		return err
	}
	t.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	// By default the SDK lumps together all beyond 2,000 series of an instrument.
	// Ours are bounded by the number of pipelines, and never carry a key.
	options := []sdkmetric.Option{sdkmetric.WithResource(who), sdkmetric.WithCardinalityLimit(0), sdkmetric.WithReader(scraped)}
	exporter, err := metricExporter(ctx)
	if err != nil {
		return err
	}
	if exporter != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.meter, t.shutdowns = provider.Meter(scope), append(t.shutdowns, provider.Shutdown)

	histogram := func(name, description string) metric.Float64Histogram {
		h, failure := t.meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30))
		err = errors.Join(err, failure)
		return h
	}
	t.CommitTime = histogram("wasmark.commit.duration", "How long the host's commits take, waiting included.")
	t.CheckpointTime = histogram("wasmark.checkpoint.duration", "How long the host's checkpoints take to be stored.")
	return err
}

// flushWithin keeps a dead collector from holding up a stop.
const flushWithin = 2 * time.Second

// Close sends what is left.
func (t *Telemetry) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushWithin)
	defer cancel()
	for _, shutdown := range t.shutdowns {
		if err := shutdown(ctx); err != nil {
			t.log.Warn("the last telemetry was not sent", "cause", err)
		}
	}
}
