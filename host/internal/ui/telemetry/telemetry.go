// Package telemetry exports a host's traces and metrics, as the standard OTEL_* variables configure them. It is the only package
// that imports the OpenTelemetry SDK.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

const scope = "github.com/wasmark/wasmark"

// Telemetry is a host's traces and metrics.
type Telemetry struct {
	runner.Instruments

	registry     *prometheus.Registry // nil if the SDK is disabled
	totals       totals
	lastSequence func(ctx context.Context, stream string) (uint64, error)

	shutdowns []func(context.Context) error
	log       *slog.Logger
}

// Options identify the host in its telemetry.
type Options struct {
	Version, Host string
	Log           *slog.Logger
}

// Start reads the environment. It sends nothing anywhere unless that names an endpoint or an exporter.
// A variable that it cannot use gets a warning, and counts as not set.
func Start(ctx context.Context, o Options) (*Telemetry, error) {
	t := &Telemetry{log: o.Log}
	if err := dropUnusableVariables(o.Log); err != nil {
		return nil, err
	}
	if variable("OTEL_SDK_DISABLED") == "true" {
		return t, nil
	}
	otel.SetLogger(funcr.New(func(_, line string) { o.Log.Warn("the OpenTelemetry SDK warns", "cause", line) },
		funcr.Options{Verbosity: sdkWarnings}))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { o.Log.Warn("an OpenTelemetry setting is not understood", "cause", err) }))
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "wasmark"),
		attribute.String("service.version", o.Version),
		attribute.String("service.instance.id", o.Host),
	), resource.WithFromEnv())
	if err != nil {
		warnIgnored(o.Log, "OTEL_RESOURCE_ATTRIBUTES", "an entry is not KEY=VALUE; the other entries are used")
	}
	if err := errors.Join(t.startTraces(ctx, service), t.startMetrics(ctx, service)); err != nil {
		t.Close()
		return nil, err
	}
	// A collector that is down fails every export, and once a minute is enough to hear of it.
	sometimes := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		sometimes.Do(func() { o.Log.Warn("telemetry is being dropped", "cause", err) })
	}))
	return t, nil
}

// sdkWarnings is the verbosity at which the SDK logs its errors and warnings, and nothing else.
const sdkWarnings = 1

func (t *Telemetry) startTraces(ctx context.Context, service *resource.Resource) error {
	exporters, err := spanExporters(ctx, t.log)
	if err != nil || len(exporters) == 0 {
		return err
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(service)}
	for _, exporter := range exporters {
		options = append(options, sdktrace.WithBatcher(exporter)) // which drops spans when its queue is full, and never blocks
	}
	provider := sdktrace.NewTracerProvider(options...)
	t.Tracer, t.shutdowns = provider.Tracer(scope), append(t.shutdowns, provider.Shutdown)
	t.NoPropagation = !propagatesContext(t.log)
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, service *resource.Resource) error {
	t.startTotals()
	t.registry = prometheus.NewRegistry()
	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprom.New(otelprom.WithRegisterer(t.registry), otelprom.WithoutScopeInfo(),
		otelprom.WithProducer(&producer{Telemetry: t, temporality: metricdata.CumulativeTemporality}))
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped)}
	exporters, err := metricExporters(ctx, t.log)
	if err != nil {
		return err
	}
	for _, exporter := range exporters {
		pipelines := &producer{Telemetry: t, temporality: exporter.Temporality(sdkmetric.InstrumentKindObservableCounter)}
		reader := sdkmetric.NewPeriodicReader(exporter, append(periodicReaderOptions(), sdkmetric.WithProducer(pipelines))...)
		options = append(options, sdkmetric.WithReader(reader))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)

	meter := provider.Meter(scope)
	histogram := func(name, description string) metric.Float64Histogram {
		h, failure := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30))
		err = errors.Join(err, failure)
		return h
	}
	t.CommitTime = histogram("wasmark.commit.duration", "How long the host's commits take, waiting included.")
	t.CheckpointTime = histogram("wasmark.checkpoint.duration", "How long the host's checkpoints take to be stored.")
	return err
}

// keepCountersFor is how long, beyond one interval of export, a host reports the counters of a pipeline that has left it.
const keepCountersFor = 10 * time.Minute

func (t *Telemetry) startTotals() {
	interval := time.Minute // the specification's default
	if milliseconds, err := strconv.Atoi(variable("OTEL_METRIC_EXPORT_INTERVAL")); err == nil {
		interval = time.Duration(milliseconds) * time.Millisecond
	}
	t.totals.keepFor, t.totals.byKey = keepCountersFor+interval, map[pipelineKey]*pipelineTotals{}
	t.RunEnded = t.totals.runEnded

	// A collection also forgets the pipelines that have left, which has to happen even if nobody asks for metrics.
	background, stop := context.WithCancel(context.Background())
	t.shutdowns = append(t.shutdowns, func(context.Context) error { stop(); return nil })
	go func() {
		for retry.Sleep(background, keepCountersFor) == nil {
			if err := fatal.Guard(func() error { t.totals.collect(); return nil }); err != nil {
				t.log.Error("the pipelines' counters could not be collected; pipelines go on", "cause", err)
			}
		}
	}()
}

// flushTimeout keeps an unreachable collector from delaying the host's shutdown.
const flushTimeout = 2 * time.Second

// Close exports the remaining spans and metrics, and stops the exporters.
func (t *Telemetry) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for _, shutdown := range t.shutdowns {
		if err := shutdown(ctx); err != nil {
			t.log.Warn("the last telemetry was not sent", "cause", err)
		}
	}
}
