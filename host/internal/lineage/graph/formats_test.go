package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// publicData returns a path in the folder of public data that SHARED_DATA names.
func publicData(t *testing.T, path string) string {
	t.Helper()
	if os.Getenv("SHARED_DATA") == "" {
		t.Skip("SHARED_DATA names no folder of public data")
	}
	return filepath.Join(os.Getenv("SHARED_DATA"), path)
}

func flows(f *Facts) (all []string) {
	for _, e := range must(Build(f).Select("", "", still{})).Edges {
		all = append(all, strings.TrimSpace(e.From+" "+e.To+" "+strings.Join(e.Subjects, " ")))
	}
	return all
}

func project(data []byte) []*Import { return []*Import{must(must(ParseManifest(data)).Import())} }

func TestAManifestIsTiedInByReference(t *testing.T) {
	manifest := must(os.ReadFile("../../../../configs/lineage/manifest.json"))
	f := &Facts{Imports: project(manifest), Systems: systems(string(must(os.ReadFile("../../../../configs/lineage/systems.yaml"))))}
	g := Build(f)
	same(t, "downstream", names(must(g.Select("orders-per-5m+", "", still{}))),
		"board_report@shop daily_revenue@shop orders-per-5m raw.orders@warehouse")
	n := g.Node("table:daily_revenue@shop")
	same(t, "the model", []string{n.Owner, n.Contact, n.WriteMode, n.Cadence, n.Spec[:10]}, []string{
		"finance", "finance@example.com", "upsert", "batch", "select day",
	})
	same(t, "notes", len(g.notes), 0)

	tagged := bytes.Replace(manifest, []byte(`"name": "orders",`), []byte(`"meta": {"wasmark": ["pipeline:p", "p"]},`), 1)
	g = Build(&Facts{Imports: project(tagged), Pipelines: []Deployed{job("p", "IN", "OUT o")}})
	same(t, "by meta", names(must(g.Select("pipeline:p+", "", still{}))), "OUT board_report@shop daily_revenue@shop p raw.orders@shop")
	same(t, "notes on a wrong reference", len(g.notes), 1)
}

// dbt's own parent_map, which the import does not read, is the judge.
func TestARealManifestHasTheEdgesThatDBTGivesIt(t *testing.T) {
	data := must(os.ReadFile(publicData(t, "dbt/manifest-v12-jaffle_shop.json")))
	var manifest struct {
		Parents map[string][]string `json:"parent_map"`
	}
	if err := json.Unmarshal(data, &manifest); err != nil {
		t.Fatal(err)
	}
	var got, want []string
	for id, parents := range manifest.Parents {
		for _, parent := range append(parents, "") {
			if !strings.HasPrefix(id, "test.") {
				want = append(want, parent+">"+id)
			}
		}
	}
	// Written again, as the command line sends it.
	g := Build(&Facts{Imports: project(must(json.Marshal(must(ParseManifest(data)))))})
	for _, n := range g.nodes {
		got = append(got, ">"+n.Properties["dbt"])
	}
	for _, e := range g.edges {
		got = append(got, g.Node(e.From).Properties["dbt"]+">"+g.Node(e.To).Properties["dbt"])
	}
	slices.Sort(got)
	slices.Sort(want)
	same(t, "nodes and edges", got, want)
	same(t, "size", [2]int{len(g.nodes), len(g.edges)}, [2]int{10, 9})
}

func TestBadDocumentsSayWhatIsWrong(t *testing.T) {
	check := func(text string, err error, want string) {
		t.Helper()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
	const head = `{"metadata":{"dbt_schema_version":"dbt/manifest/v12.json"`
	for text, want := range map[string]string{
		"": "not JSON", "{\n,": "line 2", "[]": "cannot be a JSON array",
		`{"metadata":{"dbt_schema_version":"dbt/catalog/v1.json"}}`: "not a dbt manifest",
		head + "}}": "dbt 1.6", head + `},"nodes":1}`: "nodes cannot be", "\ufeff" + head + `,"project_name":"p"}}`: "",
	} {
		_, err := ParseManifest([]byte(text))
		check(text, err, want)
	}
	named := func(n int) string {
		return `{"eventTime":"2026-01-01T00:00:00.123456","job":{"namespace":"n","name":"` + strings.Repeat("x", n) + `"}}`
	}
	for text, want := range map[string]string{
		"{}": "a job or a dataset", `{"job":{"name":"j"}}`: "namespace", `{"dataset":{"namespace":"n","name":"j"}}`: "eventTime",
		`{"eventTime":"2026-01-01 00:00:00+0100","dataset":{"namespace":"n","name":"j"}}`: "",
		named(limit.LineageNameBytes): "", named(limit.LineageNameBytes + 1): "up to 1024 bytes",
	} {
		_, err := ParseEvent([]byte(text))
		check(text, err, want)
	}
	const job = "system: a\ntype: job\n"
	for text, want := range map[string]string{
		"system: a": "s:1:9: type: missing", job + "onwer: x": `s:3:1: unknown key "onwer"; did you mean "owner"?`,
		job + "cadence: hourly": "s:3:10: cadence: expected one of", job + "cadence: Near real-time": "",
		job + "sla: {freshness: 5}":             "s:3:18: sla.freshness",
		job + "reads: [a]":                      "s:3:9: an entry of reads needs keys",
		job + "reads: [{stream: A, system: b}]": "one system, stream or pipeline",
		job + "writes: [{pipeline: p}]":         "can only be read", job + "reads: [{stream: A, subjects: a..b}]": "s:3:31: subjects",
		job + "dbt: orders": "unique_id",
		job + "---\n" + job: "s:4:9: \"a\" is already declared at s:1", job + "cluster: " + strings.Repeat("c", limit.LineageNameBytes): "",
		job + "cluster: " + strings.Repeat("c", limit.LineageNameBytes+1): "up to 1024 bytes",
	} {
		_, err := spec.ParseSystems("s", []byte(text))
		check(text, err, want)
	}
	same(t, "a text at its limit", len(clipped(strings.Repeat("x", limit.LineageTextBytes))), limit.LineageTextBytes)
	same(t, "a text past it", len(clipped("x"+strings.Repeat("é", limit.LineageTextBytes/2))), limit.LineageTextBytes-1+len("…"))
}

func TestEventsOfOneRunAddUpAndALaterRunReplacesThem(t *testing.T) {
	var (
		stored *Import
		state  RunState
	)
	receive := func(second int, kind, run, more string) []string {
		e := must(ParseEvent(fmt.Appendf(nil, `{"eventTime":"2026-01-01T00:00:%02dZ","eventType":%q,"run":{"runId":%q},"job":{"namespace":"n","name":"j"}%s}`, second, kind, run, more)))
		stored, state = e.Merge(stored, state, "w")
		return flows(&Facts{Imports: []*Import{stored}, Systems: systems("{system: t, cluster: dw, type: table}")})
	}
	const in, out = `,"inputs":[{"namespace":"nats://w","name":"OUT/out.a"}]`, `,"outputs":[{"namespace":"dw","name":"t"}]`
	reads, writes := "stream:OUT job:j@n out.a", "job:j@n table:t@dw"
	same(t, "the end, which came first", receive(2, Fail, "1", out), []string{writes})
	same(t, "the start", receive(1, Start, "1", in), []string{writes, reads})
	same(t, "the failure", state.Failure, "its last run ended with FAIL")
	same(t, "a start that names nothing", receive(3, Start, "2", ""), []string{writes, reads})
	same(t, "the next run", receive(4, Complete, "2", in), []string{reads})
	same(t, "a straggler", receive(2, Fail, "1", out), []string{reads})
	same(t, "the state", fmt.Sprint(state.Completed.Second(), state.Failure), "4")
}

func announcement(kind string) []byte {
	p := job("p", "IN in.a in.b", "OUT out.{key}").Pipeline
	p.Description, p.Late.Subject, p.Sources = "Counts", "late", append(p.Sources, spec.Source{Pipeline: "q"}, spec.Source{Stream: "ALL"})
	a := Announcement{
		Type: kind, RunID: "0190d3a2-7c3e-7b1a-9f00-000000000001", Cause: "trapped", Time: time.Unix(1, 5), Pipeline: p,
		Upstreams: map[string]string{"q": "Q/q.*"}, Namespace: "w", Version: "v1",
	}
	return must(json.Marshal(a.Event()))
}

func TestOurEventsNameWhatThePipelineTouches(t *testing.T) {
	stored, state := must(ParseEvent(announcement(Fail))).Merge(nil, RunState{}, "w")
	same(t, "edges", flows(&Facts{Imports: []*Import{stored}}),
		[]string{"job:p@w stream:OUT late out.*", "stream:ALL job:p@w", "stream:IN job:p@w in.a in.b", "stream:Q job:p@w q.*"})
	same(t, "facets", []string{stored.Nodes[0].Owner, stored.Nodes[0].Description, state.Failure}, []string{
		"team-p", "Counts", "its last run ended with FAIL: trapped",
	})
}

func TestOurEventsFitTheOpenLineageSchemas(t *testing.T) {
	dir, compiler, known := publicData(t, "openlineage"), jsonschema.NewCompiler(), map[string]bool{}
	compiler.AssertFormat()
	for _, path := range append(must(filepath.Glob(filepath.Join(dir, "facets", "*.json"))), filepath.Join(dir, "OpenLineage.json")) {
		schema := must(jsonschema.UnmarshalJSON(bytes.NewReader(must(os.ReadFile(path))))).(map[string]any)
		known[schema["$id"].(string)] = true
		if err := compiler.AddResource(schema["$id"].(string), schema); err != nil {
			t.Fatal(err)
		}
	}
	whole, facetsChecked := must(compiler.Compile("https://openlineage.io/spec/2-0-2/OpenLineage.json")), 0
	for _, kind := range []string{Start, Complete, Fail} {
		event := must(jsonschema.UnmarshalJSON(bytes.NewReader(announcement(kind)))).(map[string]any)
		if err := whole.Validate(event); err != nil {
			t.Errorf("%s: %v", kind, err)
		}
		for _, part := range []string{"run", "job"} {
			for name, facet := range event[part].(map[string]any)["facets"].(map[string]any) {
				if id, _, _ := strings.Cut(facet.(map[string]any)["_schemaURL"].(string), "#"); known[id] {
					facetsChecked++
					if err := must(compiler.Compile(facet.(map[string]any)["_schemaURL"].(string))).Validate(facet); err != nil {
						t.Errorf("%s, facet %s: %v", kind, name, err)
					}
				}
			}
		}
		event["run"].(map[string]any)["runId"] = "1"
		if whole.Validate(event) == nil {
			t.Error("the schema takes a run ID that is no UUID")
		}
	}
	same(t, "facets checked", facetsChecked, 7)
}
