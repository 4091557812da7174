package e2e

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	spanpb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/wasmark/wasmark/e2e/internal/collector"
	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const sumOfCounts = `name: sum
sources: [{pipeline: count}]
plugin: {ref: builtin:stats, config: {aggregates: {n: sum(value.n)}}}
window: {type: tumbling, size: 1m}
sink: {stream: OUT, subject: out.sum}
`

func idsOf(trace, span []byte) string {
	return hex.EncodeToString(trace) + "-" + hex.EncodeToString(span)
}

func linksOf(span *spanpb.Span) (ids []string) {
	for _, link := range span.GetLinks() {
		ids = append(ids, idsOf(link.GetTraceId(), link.GetSpanId()))
	}
	return ids
}

// senderOf returns the ids in a message's traceparent.
func senderOf(t *testing.T, m harness.Message) string {
	t.Helper()
	parts := strings.Split(m.Header.Get("traceparent"), "-")
	if len(parts) != 4 {
		t.Fatalf("the message on %s has the headers %v", m.Subject, m.Header)
	}
	return parts[1] + "-" + parts[2]
}

func TestATraceLeadsFromAProducerThroughTwoPipelines(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"grpc", "http/protobuf"} {
		otlp := collector.Start(t)
		endpoint := map[string]string{"grpc": otlp.GRPC, "http/protobuf": otlp.HTTP}[protocol]
		host := harness.NewHost(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol},
			countJob(t), harness.File(t, "sum.yaml", sumOfCounts))
		host.Restart()
		client := inputClient(t, host.NATS)
		producer := func(n int) string { return fmt.Sprintf("%032x-%016x", n, n) }
		var sent []*nats.Msg
		for i, event := range append(eventsAt(1, 2, 3, 11, 61), "not JSON") {
			name, flags := []string{"TraceParent", "traceparent", "TRACEPARENT"}[i%3], []string{"01", "01", "00"}[i%3]
			sent = append(sent, &nats.Msg{Subject: "in.a", Data: []byte(event), Header: nats.Header{name: {"00-" + producer(i+1) + "-" + flags}}})
		}
		client.PublishAll(slices.Values(sent))
		last := senderOf(t, client.Await("OUT", "out.sum", 1)[0])
		counts := client.Await("OUT", "out.count.a", 2)
		logged := host.Await("first rejection of this run").Text("trace_id")
		host.Stop() // which sends what is left

		spans, names, linked := map[string]*spanpb.Span{}, map[string]bool{}, map[string]bool{}
		for _, span := range otlp.Spans() {
			spans[idsOf(span.GetTraceId(), span.GetSpanId())], names[span.GetName()] = span, true
			if span.GetName() == "process IN" {
				linked[hex.EncodeToString(span.GetTraceId())] = true
				for _, id := range linksOf(span) {
					linked[id] = true
				}
			}
		}
		first, second := senderOf(t, counts[0]), senderOf(t, counts[1])
		for from, want := range map[string][]string{last: {first, second}, first: {producer(1), producer(2)}, second: {producer(4)}} {
			got := slices.DeleteFunc(linksOf(spans[from]), func(id string) bool { return spans[id].GetName() == "fire" })
			if !slices.Equal(got, want) {
				t.Errorf("%s: span %q links to %v, want %v", protocol, spans[from].GetName(), got, want)
			}
		}
		if !linked[producer(1)] || !linked[producer(5)] || linked[producer(3)] || !linked[logged] {
			t.Errorf("%s: the batches are and link to %v, and the log names %q", protocol, linked, logged)
		}
		for _, name := range []string{"plugin extract", "plugin add", "plugin finish", "fire", "commit OUT", "checkpoint"} {
			if !names[name] {
				t.Errorf("%s: no span %q among %v", protocol, name, names)
			}
		}
		if !otlp.HasMetric("wasmark.commit.duration") {
			t.Errorf("%s: no metrics came", protocol)
		}
	}
}

func TestNothingIsExportedUnlessAsked(t *testing.T) {
	t.Parallel()
	otlp := collector.Start(t)
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + otlp.HTTP
	for _, env := range [][]string{{}, {endpoint, "OTEL_SDK_DISABLED=TRUE"}, {endpoint, "OTEL_TRACES_EXPORTER=none", "OTEL_METRICS_EXPORTER=none"}} {
		host := harness.NewHost(t, env, countJob(t))
		host.Restart()
		client := inputClient(t, host.NATS)
		client.Publish("in.a", eventsAt(1, 11)...)
		result := client.Await("OUT", "out.count.a", 1)[0]
		host.Stop()
		if result.Header.Get("traceparent") != "" || len(otlp.Spans()) > 0 || otlp.HasMetric("wasmark.commit.duration") {
			t.Errorf("with %v, something was traced or exported", env)
		}
	}
}

func TestWithoutPropagatorsSpansStayInTheHost(t *testing.T) {
	t.Parallel()
	otlp := collector.Start(t)
	host := harness.NewHost(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + otlp.HTTP, "OTEL_PROPAGATORS=none", "OTEL_EXPORTER_OTLP_PROTOCOL=thrift", "OTEL_BSP_SCHEDULE_DELAY=50"}, countJob(t))
	host.Restart()
	host.Await("an OpenTelemetry setting is ignored", "variable", "OTEL_EXPORTER_OTLP_PROTOCOL")
	client := inputClient(t, host.NATS)
	parent := nats.Header{"traceparent": {fmt.Sprintf("00-%032x-%016x-01", 1, 1)}}
	client.PublishAll(slices.Values([]*nats.Msg{{Subject: "in.a", Data: []byte(eventsAt(1)[0]), Header: parent}}))
	client.Publish("in.a", eventsAt(11)...)
	if header := client.Await("OUT", "out.count.a", 1)[0].Header; header.Get("traceparent") != "" {
		t.Errorf("the result has the headers %v", header)
	}
	harness.Eventually(t, func() error {
		if !slices.ContainsFunc(otlp.Spans(), func(span *spanpb.Span) bool { return span.GetName() == "commit OUT" }) {
			return errors.New("the span of the commit has not come")
		}
		return nil
	})
	for _, span := range otlp.Spans() {
		if slices.Contains(linksOf(span), fmt.Sprintf("%032x-%016x", 1, 1)) {
			t.Errorf("span %q links to the producer's", span.GetName())
		}
	}
}

// metricsWith waits until /metrics has each of the lines, and returns the page.
func metricsWith(t *testing.T, host *harness.Host, lines ...string) (page string) {
	t.Helper()
	harness.Eventually(t, func() error {
		reply, err := http.Get("http://" + host.Listen + "/metrics")
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		page = string(body)
		for _, want := range lines {
			if !strings.Contains(page, "\n"+want+"\n") {
				return fmt.Errorf("no %s in\n%s", want, page)
			}
		}
		return err
	})
	return page
}

func TestCountersGoOnThroughPauseApplyAndReset(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, countJob(t))
	client := inputClient(t, host.NATS)
	run := func(args ...string) {
		t.Helper()
		harness.Must(t, "run", lacking(t, host, 0, args))
	}
	want := func(records, results int) {
		t.Helper()
		metricsWith(t, host, fmt.Sprint(`wasmark_records_total{outcome="aggregated",pipeline="count"} `, records), fmt.Sprint(`wasmark_results_total{pipeline="count"} `, results))
	}
	// Nothing asks for metrics during the first two runs.
	client.Publish("in.a", eventsAt(1, 2, 11)...)
	client.Await("OUT", "out.count.a", 1)
	run("pause", "count")
	run("resume", "count")
	client.Publish("in.a", eventsAt(21)...)
	client.Await("OUT", "out.count.a", 2)
	run("apply", "-f", countJob(t, "owner: me"))
	client.Publish("in.a", eventsAt(31)...)
	want(5, 3)
	run("apply", "--reset", "-f", countJob(t))
	want(10, 6)
}

func TestACollectorThatNeverAnswersHoldsNothingUp(t *testing.T) {
	t.Parallel()
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, "listen", err)
	defer deaf.Close()
	host := harness.NewHost(t, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + deaf.Addr().String(), "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
		"OTEL_BSP_MAX_QUEUE_SIZE=2", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1",
	}, countJob(t))
	host.Restart()
	client := inputClient(t, host.NATS)
	client.Publish("in.a", eventsAt(1)...)
	for n := 1; n <= 5; n++ {
		client.Publish("in.a", eventsAt(10*n)...)
		client.Await("OUT", "out.count.a", n)
	}
	host.Stop()
}

func TestMetricsCountRecordsAndServeTheAlertRules(t *testing.T) {
	t.Parallel()
	keyed := harness.File(t, "keyed.yaml", fmt.Sprintf(`name: keyed
sources: [{stream: IN}]
tables: [{name: owners, file: %q, key: id}]
plugin: {ref: builtin:stats, config: {time: t, key: k, id: k, select: {n: count(*)}}}
dedupe: {within: 1s}
watermark: {scope: key, max_wait: 36500d}
window: {type: tumbling, size: 1h}
sink: {stream: KEYED, subject: keyed}
`, harness.File(t, "owners.csv", "id,name\na,ann\n")))
	host := harness.Serve(t, countJob(t, "sla: {freshness: 2m}"), keyed)
	client := inputClient(t, host.NATS)
	client.Publish("in.a", append(eventsAt(1, 2, 11, 3), "{")...)
	wantWindows(t, client, "[0,10)=2")
	page := metricsWith(t, host,
		`wasmark_records_total{outcome="aggregated",pipeline="count"} 3`,
		`wasmark_records_total{outcome="late",pipeline="count"} 1`,
		`wasmark_records_total{outcome="rejected",pipeline="count"} 1`,
		`wasmark_results_total{pipeline="count"} 1`,
		`wasmark_open_windows{pipeline="count"} 1`,
		`wasmark_duplicates_total{pipeline="keyed"} 2`,
		`wasmark_watermark_keys{pipeline="keyed"} 1`,
		`wasmark_table_rows{pipeline="keyed",table="owners"} 1`,
		`wasmark_backlog{pipeline="count"} 0`,
		`wasmark_sla_freshness_seconds{pipeline="count"} 120`,
		`wasmark_pipeline_state{pipeline="count",state="running"} 1`,
	)
	for _, file := range []string{"configs/alerts.yaml", "docs/telemetry.md"} {
		names := regexp.MustCompile(`wasmark_[a-z_]+`).FindAllString(readText(t, filepath.Join(harness.Root(t), file)), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			// This one appears with the first checkpoint.
			if !regexp.MustCompile(`\n`+name+`(_bucket)?\{`).MatchString(page) && name != "wasmark_checkpoint_duration_seconds" {
				t.Errorf("%s names %s, which /metrics lacks", file, name)
			}
		}
	}
}
