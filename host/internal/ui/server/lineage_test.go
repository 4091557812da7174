package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func system(text string) *spec.System { return must(spec.ParseSystems("s", []byte(text)))[0] }

// chains returns a dbt project of n models in chains of three, each of which starts at a pipeline.
func chains(n int, description string) *graph.Manifest {
	nodes := map[string]any{}
	for i := range n {
		node := map[string]any{
			"description": description, "meta": map[string]any{"owner": fmt.Sprint("Équipe ", i%200),
				"wasmark": fmt.Sprint("pipeline:p", i/3)},
		}
		if i%3 > 0 {
			node["meta"], node["depends_on"] = nil, map[string]any{"nodes": []string{fmt.Sprint("model.dw.m", i-1)}}
		}
		nodes[fmt.Sprint("model.dw.m", i)] = node
	}
	return must(graph.ParseManifest(store.Encode(map[string]any{"metadata": map[string]string{"dbt_schema_version": "/manifest/",
		"project_name": "dw"}, "nodes": nodes})))
}

// currentGraph asks again while a busy host says that it could not read its records in time.
func currentGraph(t *testing.T, client *api.Client) *api.LineageView {
	t.Helper()
	for tries := 1; ; tries++ {
		view := must(client.Lineage(t.Context(), "", "type:unknown"))
		if tries == 30 || !strings.Contains(strings.Join(view.Notes, ""), context.DeadlineExceeded.Error()) {
			return view
		}
	}
}

func TestEveryHostHasTheSameGraph(t *testing.T) {
	conn, ctx := startBroker(t), t.Context()
	host, client := startHost(t, conn)
	_, other := startHost(t, conn)
	const systems, models = 50, 200 // more than are read one by one, and more than fit in a message
	for i := range systems {
		must(client.Declare(ctx, system(fmt.Sprintf("{system: s%d, type: job}", i)), false))
	}
	want := func(nodes, notes int) {
		t.Helper()
		ours, theirs := currentGraph(t, client), currentGraph(t, other)
		if len(ours.Nodes) != nodes || len(ours.Notes) != notes || string(store.Encode(ours)) != string(store.Encode(theirs)) {
			t.Fatalf("the hosts have %d and %d nodes, want %d; notes %q", len(ours.Nodes), len(theirs.Nodes), nodes, ours.Notes)
		}
	}
	must(client.ImportManifest(ctx, chains(models, strings.Repeat("x", limit.LineageTextBytes))))
	want(systems+models, 21)
	must(other.ImportManifest(ctx, chains(3, "")))
	want(systems+3, 1)
	_, err := client.Forget(ctx, "m1")
	wantProblem(t, err, http.StatusConflict, "dbt:PROJECT")
	must(client.Forget(ctx, "dbt:dw"))
	must(client.Forget(ctx, "s0"))
	want(systems-1, 0)
	if left := must(conn.Info(ctx, host.Plugins.Objects.Stream)).Msgs; left != 0 {
		t.Errorf("%d chunks are left", left)
	}
	_, err = client.Forget(ctx, "dbt:dw")
	wantProblem(t, err, http.StatusNotFound, "not in the lineage graph")

	must(host.Definitions.Table.Swap(ctx, "lineage.system.x", 0, map[string]int{"version": 2}))
	want(systems-1, 1)
	large := func(n int) error {
		_, err := client.Declare(ctx, system("{system: l, type: job, logic: "+strings.Repeat("x", n)+"}"), false)
		return err
	}
	// The text is stored twice: as a field, and in the YAML.
	if err := large(limit.LineageRecordBytes/2 - 100); err != nil {
		t.Error(err)
	}
	wantProblem(t, large(limit.LineageRecordBytes/2), http.StatusConflict, "the limit is 256KiB")
}

func TestFiguresAndEventsDecideHealth(t *testing.T) {
	ctx := t.Context()
	_, client := startHost(t, startBroker(t))
	must(client.Declare(ctx, system("{system: t, cluster: dw, type: table, sla: {freshness: 1h}, reads: {stream: OUT}}"), false))
	post := func(path, body string) error {
		_, err := api.Call[api.Accepted](ctx, client, http.MethodPost, path, json.RawMessage(body))
		return err
	}
	want := func(err error, name, state string) {
		t.Helper()
		if n := must(client.Lineage(ctx, name, "")).Nodes[0]; err != nil || n.Health+"/"+n.SLA != state {
			t.Errorf("%s is %+v, want %s; %v", name, n.LineageCondition, state, err)
		}
	}
	event := func(kind string, age time.Duration) error {
		const format = `{"eventType":%q,"eventTime":%q,"job":{"namespace":"n","name":"j"},"outputs":[{"namespace":"dw","name":"t"}]}`
		return post("/api/v1/lineage", fmt.Sprintf(format, kind, humanize.Time(time.Now().Add(-age))))
	}
	want(nil, "t", "/")
	want(nil, "OUT", "warning/")
	want(event("COMPLETE", 2*time.Hour), "t", "warning/missed")
	want(event("FAIL", time.Minute), "j", "failing/")
	want(event("COMPLETE", 0), "t", "ok/met")
	want(post("/v1/lineage/figures", `{"system":"t","latency":"2h"}`), "t", "warning/missed")
	want(post("/v1/lineage/figures", `{"system":"t@dw","from":"OUT","throughput":7}`), "j", "ok/")
	if e := must(client.Lineage(ctx, "OUT+", "")).Edges[0]; e.Throughput == nil || *e.Throughput != 7 {
		t.Errorf("the edge has %+v", e.LineageFigures)
	}
	wantProblem(t, post("/v1/lineage/figures", `{"system":"u"}`), http.StatusNotFound, `"u" is not in`)
	wantProblem(t, post("/v1/lineage/figures", `{"system":"t","latency":"5"}`), http.StatusUnprocessableEntity, "latency")
	wantProblem(t, post("/api/v1/lineage", `{}`), http.StatusUnprocessableEntity, "a job or a dataset")
}

func TestABatchStoresItsGoodEventsAndNamesTheOthers(t *testing.T) {
	_, client := startHost(t, startBroker(t))
	post := func(body string) (*batchReport, error) {
		return api.Call[batchReport](t.Context(), client, http.MethodPost, "/api/v1/lineage/batch", json.RawMessage(body))
	}
	const event = `{"eventTime":"2026-03-01T10:00:00Z","job":{"namespace":"n","name":%q}}`
	report := must(post("[" + fmt.Sprintf(event, "a") + ",{}," + fmt.Sprintf(event, "b") + "]"))
	if report.Status != "partial_success" || report.Summary.Successful != 2 || len(report.Failed) != 1 ||
		report.Failed[0].Index != 1 || !strings.Contains(report.Failed[0].Reason, "a job or a dataset") {
		t.Errorf("got %+v", report)
	}
	if nodes := must(client.Lineage(t.Context(), "type:job", "")).Nodes; len(nodes) != 2 {
		t.Errorf("the graph has %+v", nodes)
	}
	_, err := post(fmt.Sprintf(event, "a"))
	wantProblem(t, err, http.StatusUnprocessableEntity, "a JSON array")
	atLimit := "[{}" + strings.Repeat(",{}", limit.LineageBatchEvents-1)
	must(post(atLimit + "]"))
	_, err = post(atLimit + ",{}]")
	wantProblem(t, err, http.StatusUnprocessableEntity, "the limit is 10000")
}

// BenchmarkLineage asks over HTTP about 5,000 paused pipelines, which all read one stream and write to another, and 15,000 dbt models.
func BenchmarkLineage(b *testing.B) {
	host, client := startHost(b, startBroker(b))
	storePaused(b, host, client, 5000)
	must(client.ImportManifest(b.Context(), chains(15000, "")))
	if n := must(client.Affected(b.Context(), []string{"stream:IN"})).Total; n != 20000 {
		b.Fatalf("%d nodes are downstream", n)
	}
	get := func(path string) func(int) {
		return func(int) {
			must(api.Call[json.RawMessage](b.Context(), client, http.MethodGet, "/v1/lineage/"+path, nil))
		}
	}
	get("search")(0)
	for _, c := range []struct {
		name string
		do   func(int)
	}{
		{"search-few", get("search?q=p4217")},
		{"search-all", get("search?q=m")},
		{"search-owner", get("search?q=equipe+17")},
		{"around-pipeline", get("graph?node=pipeline:p7")},
		{"around-stream", get("graph?node=stream:IN")},
		{"detail-stream", get("node?id=stream:IN")},
		{"change-and-search", func(i int) {
			must(client.Declare(b.Context(), system(fmt.Sprintf("{system: s, type: job, owner: o%d}", i)), false))
			get("search?q=p4217")(i)
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var worst time.Duration
			for i := 0; b.Loop(); i++ {
				began := time.Now()
				c.do(i)
				worst = max(worst, time.Since(began))
			}
			b.ReportMetric(worst.Seconds()*1000, "ms-worst")
		})
	}
}
