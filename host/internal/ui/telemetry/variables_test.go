package telemetry

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
)

type capturedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *capturedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *capturedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// startWith starts telemetry with only the given OTEL_ variables, each as NAME=VALUE.
func startWith(t *testing.T, variables ...string) (*Telemetry, *capturedLog) {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range variables {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	log := &capturedLog{}
	telemetry, err := Start(t.Context(), Options{Log: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(telemetry.Close)
	return telemetry, log
}

func acceptingEndpoint(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	return "OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL
}

func TestAnUnusableVariableGetsAWarningAndStopsNothing(t *testing.T) {
	endpoint := acceptingEndpoint(t)
	cases := []string{
		"OTEL_TRACES_EXPORTER=zipkin", "OTEL_METRICS_EXPORTER=otlp,logging", "OTEL_PROPAGATORS=b3", "OTEL_RESOURCE_ATTRIBUTES=team=a,",
		"OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=http/json", "OTEL_EXPORTER_OTLP_HEADERS=Bearer hunter2",
		"OTEL_BSP_MAX_QUEUE_SIZE=-1", "OTEL_BSP_MAX_QUEUE_SIZE=1000001", "OTEL_BSP_SCHEDULE_DELAY=0", "OTEL_TRACES_SAMPLER=jaeger_remote",
	}
	for name := range checks() {
		cases = append(cases, name+"=user:hunter2@nowhere")
	}
	for _, pair := range cases {
		t.Run(pair, func(t *testing.T) {
			telemetry, log := startWith(t, endpoint, "OTEL_TRACES_SAMPLER=traceidratio", pair)
			name, _, _ := strings.Cut(pair, "=")
			if !strings.Contains(log.String(), name) || strings.Contains(log.String(), "hunter2") {
				t.Errorf("the log has %q", log)
			}
			if traces := telemetry.Tracer != nil; traces != (name != "OTEL_EXPORTER_OTLP_ENDPOINT") || telemetry.NoPropagation {
				t.Errorf("the defaults do not hold: %+v", telemetry.Instruments)
			}
		})
	}
}

func TestUsableVariablesGetNoWarning(t *testing.T) {
	_, log := startWith(t, acceptingEndpoint(t), "OTEL_SDK_DISABLED=False", "OTEL_METRICS_EXPORTER=OTLP, console,prometheus",
		"OTEL_LOGS_EXPORTER=none",
		"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/json", "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.25",
		"OTEL_BSP_MAX_QUEUE_SIZE=1000000", "OTEL_EXPORTER_OTLP_TIMEOUT=0", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip",
		"OTEL_RESOURCE_ATTRIBUTES=team=a")
	if log.String() != "" {
		t.Errorf("the log has %q", log)
	}
}

func TestPropagators(t *testing.T) {
	endpoint := acceptingEndpoint(t)
	for list, want := range map[string]bool{"": true, "baggage,TraceContext": true, "b3,tracecontext": true, "baggage": false,
		"none": false} {
		if telemetry, _ := startWith(t, endpoint, "OTEL_PROPAGATORS="+list); telemetry.NoPropagation == want {
			t.Errorf("with %q, propagation is not %v", list, want)
		}
	}
}
