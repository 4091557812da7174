package telemetry

import (
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// OpenTelemetry's specification says that a value which is not understood gets
// a warning and then counts as not set. The Go SDK does that for only some of
// its variables, so they are checked here before it reads them.

func variable(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

// A check returns why a value cannot be used, or "". It never quotes the value, which may be a secret.
type check func(value string) (problem string)

func oneOf(values ...string) check {
	return func(value string) string {
		if slices.Contains(values, strings.ToLower(value)) {
			return ""
		}
		return "use " + strings.Join(values, ", ")
	}
}

func between(least, most int) check {
	return func(value string) string {
		if n, err := strconv.Atoi(value); err == nil && n >= least && n <= most {
			return ""
		}
		return fmt.Sprintf("use a whole number from %d to %d", least, most)
	}
}

func unsupported(why string) check { return func(string) string { return why } }

func samplerRatio(value string) string {
	ratio, err := strconv.ParseFloat(value, 64)
	if !strings.HasSuffix(variable("OTEL_TRACES_SAMPLER"), "traceidratio") || err == nil && ratio >= 0 && ratio <= 1 {
		return ""
	}
	return "use a number from 0 to 1"
}

// existingFile rejects a value that is not the path of a file. A user may have pasted a private key there, and the SDK's error
// would quote it.
func existingFile(value string) string {
	if _, err := os.Stat(value); err != nil {
		return "give the path of a file that can be read"
	}
	return ""
}

// endpoint rejects credentials in a target that is not an HTTP URL, because gRPC's errors would quote the password.
func endpoint(value string) string {
	if strings.Contains(value, "@") && !strings.HasPrefix(strings.ToLower(value), "http") {
		return "write http://HOST:PORT, and put credentials in OTEL_EXPORTER_OTLP_HEADERS"
	}
	return ""
}

// maxQueuedSpans bounds the queue of spans, for which the SDK takes memory at the start.
const maxQueuedSpans = 1_000_000

func checks() map[string]check {
	var (
		boolean  = oneOf("true", "false")
		count    = between(0, math.MaxInt32)
		positive = between(1, math.MaxInt32)
		onTheAPI = unsupported("/metrics is served on the address of the HTTP API, which --listen sets")
		noFile   = unsupported("a configuration file is not supported, so use variables")
	)
	all := map[string]check{
		"OTEL_SDK_DISABLED":             boolean,
		"OTEL_LOG_LEVEL":                unsupported("the SDK's warnings go to the host's log, whose level --log-level sets"),
		"OTEL_LOGS_EXPORTER":            oneOf("none"),
		"OTEL_CONFIG_FILE":              noFile,
		"OTEL_EXPERIMENTAL_CONFIG_FILE": noFile,
		"OTEL_EXPORTER_PROMETHEUS_HOST": onTheAPI,
		"OTEL_EXPORTER_PROMETHEUS_PORT": onTheAPI,

		"OTEL_TRACES_SAMPLER": oneOf("always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off",
			"parentbased_traceidratio"),
		"OTEL_TRACES_SAMPLER_ARG": samplerRatio,

		"OTEL_BSP_SCHEDULE_DELAY":        positive,
		"OTEL_BSP_EXPORT_TIMEOUT":        count,
		"OTEL_BSP_MAX_QUEUE_SIZE":        between(1, maxQueuedSpans),
		"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": between(1, maxQueuedSpans),

		"OTEL_ATTRIBUTE_COUNT_LIMIT":             count,
		"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT":      count,
		"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT":        count,
		"OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT": count,
		"OTEL_SPAN_EVENT_COUNT_LIMIT":            count,
		"OTEL_SPAN_LINK_COUNT_LIMIT":             count,
		"OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT":       count,
		"OTEL_LINK_ATTRIBUTE_COUNT_LIMIT":        count,

		"OTEL_METRICS_EXEMPLAR_FILTER":      oneOf("always_on", "always_off", "trace_based"),
		"OTEL_METRIC_EXPORT_INTERVAL":       positive,
		"OTEL_METRIC_EXPORT_TIMEOUT":        count,
		"OTEL_METRIC_EXPORT_MAX_BATCH_SIZE": positive,

		"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": oneOf("cumulative", "delta", "lowmemory"),
		"OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION": oneOf("explicit_bucket_histogram",
			"base2_exponential_bucket_histogram"),
	}
	for _, prefix := range []string{"OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_METRICS_"} {
		all[prefix+"ENDPOINT"] = endpoint
		all[prefix+"PROTOCOL"] = oneOf("grpc", "http/protobuf", "http/json")
		all[prefix+"INSECURE"] = boolean
		all[prefix+"COMPRESSION"] = oneOf("gzip", "none")
		all[prefix+"TIMEOUT"] = count
		all[prefix+"CERTIFICATE"] = existingFile
		all[prefix+"CLIENT_CERTIFICATE"] = existingFile
		all[prefix+"CLIENT_KEY"] = existingFile
	}
	return all
}

// dropUnusableVariables removes them from the environment, which is the only way to keep the SDK from reading them.
func dropUnusableVariables(log *slog.Logger) error {
	all := checks()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" {
			continue
		}
		if problem := all[name](value); problem != "" {
			warnIgnored(log, name, problem)
			if err := os.Unsetenv(name); err != nil {
				return fmt.Errorf("ignore %s: %w", name, err)
			}
		}
	}
	return nil
}

func warnIgnored(log *slog.Logger, name, problem string) {
	log.Warn("an OpenTelemetry setting is ignored", "variable", name, "cause", problem)
}

// listOf returns the known values of a variable that holds a list, each once, and warns of any others.
func listOf(log *slog.Logger, name string, known ...string) (values []string) {
	for _, value := range strings.FieldsFunc(variable(name), func(r rune) bool { return r == ',' || r == ' ' }) {
		if !slices.Contains(known, value) {
			warnIgnored(log, name, fmt.Sprintf("%.40q is not supported: use %s", value, strings.Join(known, ", ")))
		} else if !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// propagatesContext reports whether OTEL_PROPAGATORS leaves W3C Trace Context on.
// A host has no baggage to pass on, so naming that propagator changes nothing.
func propagatesContext(log *slog.Logger) bool {
	chosen := listOf(log, "OTEL_PROPAGATORS", "tracecontext", "baggage", "none")
	return len(chosen) == 0 || slices.Contains(chosen, "tracecontext") && !slices.Contains(chosen, "none")
}
