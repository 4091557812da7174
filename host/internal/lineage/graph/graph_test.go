package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

type still struct{}

func (still) Node(*Node) Condition             { return Condition{} }
func (still) Edge(*Edge, *Node, *Node) Figures { return Figures{} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// job returns a pipeline. Its ends are "STREAM SUBJECT...", or for the source a pipeline's name in lower case.
func job(name, from, to string) Deployed {
	source, sink := strings.Fields(from), strings.Fields(to)
	p := &spec.Pipeline{
		Name: name, Owner: "team-" + name, Plugin: spec.Plugin{Ref: "stats"}, Window: spec.Window{Type: spec.Tumbling, Size: time.Minute},
		Sources: []spec.Source{{Stream: source[0], Subjects: source[1:]}}, Sink: spec.Sink{Stream: sink[0], Subject: sink[1]},
	}
	if source[0] == strings.ToLower(source[0]) {
		p.Sources = []spec.Source{{Pipeline: source[0]}}
	}
	return Deployed{Pipeline: p}
}

func systems(text string) []*spec.System { return must(spec.ParseSystems("s.yaml", []byte(text))) }

func names(v *View) string {
	var all []string
	for _, n := range v.Nodes {
		all = append(all, Title(n.Cluster, n.Name))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// shared has pipelines that meet in one stream, which is copied twice.
func shared() *Graph {
	return Build(&Facts{
		Pipelines: []Deployed{
			job("a", "IN in.a", "OUT out.a.{key}"), job("b", "IN in.b", "OUT out.b"), job("c", "OUT out.a.>", "OUT out.c"),
			job("d", "b", "END end"),
		},
		Streams: []StreamFact{
			{Name: "COPY", Copies: []Copy{{Type: Mirrors, Stream: "OUT"}},
				Consumers: []ConsumerFact{{Name: "bs", Subjects: []string{"*.b"}}}},
			{Name: "MOVED", Copies: []Copy{{Type: Sources, Stream: "OUT", Subjects: []string{"out.c"}, Renames: true}},
				Consumers: []ConsumerFact{{Name: "x", Subjects: []string{"x"}}}},
		},
		Systems: systems("{system: app, type: service, labels: {tier: gold}, writes: {stream: IN, subjects: in.a}}\n---\n" +
			"{system: dw, type: table, owner: bi, contact: '#bi', reads: {stream: COPY, consumer: bs}}"),
	})
}

func TestSelectorsFollowSubjectsThroughStreams(t *testing.T) {
	g := shared()
	for selector, want := range map[string]string{
		"a":                     "a",
		"a+":                    "COPY MOVED MOVED/x OUT a c",
		"b+":                    "COPY COPY/bs END OUT b d dw",
		"+c":                    "IN OUT a app c stats",
		"+dw":                   "COPY COPY/bs IN OUT b dw stats",
		"+MOVED/x":              "IN MOVED MOVED/x OUT a app c stats",
		"1+c+1":                 "OUT c stats",
		"app+2":                 "IN a app",
		"app+0":                 "app",
		"@d":                    "END IN b d stats",
		"a+,type:pipeline d":    "a c d",
		"owner:team-?":          "a b c d",
		"label:tier=gold":       "app",
		"stream:*O* tag:tier":   "COPY MOVED OUT app",
		"pipeline:a,+stream:E*": "",
	} {
		same(t, selector, names(must(g.Select(selector, "", still{}))), want)
	}
	same(t, "exclude", names(must(g.Select("+c", "type:plugin +a", still{}))), "OUT c")
	for selector, want := range map[string]error{"+": ErrSelector, "a,": ErrSelector, "@+a": ErrSelector, "\xff": ErrSelector,
		"nope+": ErrNotFound} {
		if _, err := g.Select(selector, "", still{}); !errors.Is(err, want) {
			t.Errorf("%q: got %v", selector, err)
		}
	}
	for _, e := range must(g.Select("", "", still{})).Edges {
		if e.Cycle {
			t.Errorf("%s is taken for a cycle, but c reads other subjects of OUT than it writes", e.ID)
		}
	}
}

func TestDetailsNameWhoIsAffected(t *testing.T) {
	g := shared()
	d := must(g.EdgeDetail(EdgeID(Writes, "pipeline:b", "stream:OUT"), still{}, time.Now()))
	same(t, "owners", d.Affected.Owners, []Owner{{"bi", []string{"#bi"}, 2}})
	same(t, "use", d.Use, Use{1, 0, "Read by 1: 0 at work, 1 with no figures to tell by."})
	same(t, "logic", d.Logic, []string{
		"Computes with plugin stats.", "Reads stream IN (in.b).", "Groups events by their own time into windows of 1m.",
		"Sends one result for each key and window, and never changes it.", "Writes to stream OUT (out.b).",
	})
	same(t, "the pipeline's", must(g.NodeDetail("pipeline:b", still{}, time.Now())).Affected.Total, 3)
	same(t, "an end's", must(g.NodeDetail("pipeline:d", still{}, time.Now())).Use.Words, "Nothing is known to read it.")
}

func TestMirroringBothWaysIsACycle(t *testing.T) {
	g := Build(&Facts{Systems: systems(`
{system: t, type: topic, cluster: eu, mirrors: {system: t}}
---
{system: t, type: topic, cluster: us, mirrors: {system: t}}
---
{system: j, type: job, cluster: us, reads: [{system: t}], writes: [{system: gone}]}`)})
	v := must(g.Select("t@eu+", "", still{}))
	same(t, "selected", names(v), "gone j@us t@eu t@us")
	for _, e := range v.Edges {
		same(t, e.ID, e.Cycle, e.Type == Mirrors)
	}
	same(t, "notes", v.Notes, []string{"j@us refers to gone, which is not declared"})
	around := must(g.Around("topic:t@eu", Scope{Up: -1, Down: -1, Limit: 60}, still{}))
	same(t, "around", names(around), "gone j@us t@eu t@us")
	for _, e := range around.Edges {
		same(t, e.ID, e.Cycle, e.Type == Mirrors)
	}
}

func TestANeighbourhoodIsCappedAndExpands(t *testing.T) {
	f := &Facts{}
	for i := range limit.ViewNodes {
		f.Pipelines = append(f.Pipelines, job(fmt.Sprintf("p%04d", i), "IN", fmt.Sprint("OUT out.", i)))
	}
	g, scope := Build(f), Scope{Up: -1, Down: -1, Limit: 60}
	for _, want := range []int{shownNeighbours, shownNeighbours + expansionSize, shownNeighbours + 2*expansionSize} {
		v := must(g.Around("stream:IN", scope, still{}))
		same(t, "nodes and edges", [2]int{len(v.Nodes), len(v.Edges)}, [2]int{want + 2, 2 * want})
		same(t, "more", v.More, []More{{"stream:IN", "down", limit.ViewNodes - want, "down:stream:IN"}})
		scope.Expand = append(scope.Expand, v.More[0].Expand)
	}
	scope.Expand = slices.Repeat(scope.Expand, 20)
	v := must(g.Around("stream:IN", scope, still{}))
	same(t, "nodes and notes at the limit", [2]int{len(v.Nodes), len(v.Notes)}, [2]int{limit.ViewNodes, 1})
	same(t, "a small limit", len(must(g.Around("stream:IN", Scope{Down: -1, Limit: 4}, still{})).Nodes), 4)
	same(t, "one step", len(must(g.Around("stream:IN", Scope{Down: 1, Limit: 60}, still{})).Nodes), 1+shownNeighbours)
	impact := g.Affected("stream:IN")
	same(t, "affected", [3]int{impact.Total, len(impact.Nodes), len(impact.Owners)}, [3]int{
		limit.ViewNodes, listedAffected, limit.ViewNodes,
	})
}

func TestSearchFoldsEveryScript(t *testing.T) {
	g := Build(&Facts{Pipelines: []Deployed{job("reorders", "IN", "OUT a"), job("orders-eu", "IN", "OUT b"), job("orders", "IN sales.>", "OUT c")}, Systems: systems(`
{system: Straße, type: job, owner: Zoë, labels: {チーム: データ}}
---
{system: ΟΔΟΣ, type: job, owner: Платежи}
---
{system: 订单汇总, type: job, owner: Işık İzmir}`)})
	for query, want := range map[string]string{
		"ORDERS": "orders orders-eu reorders", "ｏｒｄｅｒｓ eu": "orders-eu", "sales.": "orders", "strasse": "Straße", "zoe": "Straße",
		"ZOE\u0308": "Straße",
		"ﾃﾞｰﾀ":      "Straße", "οδός": "ΟΔΟΣ", "платеж": "ΟΔΟΣ", "汇总": "订单汇总", "isik izmir": "订单汇总", "orders zoe": "",
	} {
		var got []string
		for _, hit := range g.Search(query, "", 10, still{}).Hits {
			got = append(got, hit.Name)
		}
		same(t, query, strings.Join(got, " "), want)
	}
	found := g.Search("team", Pipeline, 1, still{})
	same(t, "a capped search", fmt.Sprint(found.Total, len(found.Hits), " ", found.Hits[0].Field, " ", found.Hits[0].Text),
		"3 1 owner team-orders")
}

func TestLoop(t *testing.T) {
	others := []*spec.Pipeline{job("a", "A a.>", "B b.{key}").Pipeline, job("b", "a", "C c").Pipeline, job("p", "C", "A a.old").Pipeline}
	copies := func(stream string) []Copy {
		return map[string][]Copy{"M": {{Stream: "C"}, {Stream: "N"}}, "N": {{Stream: "M"}}, "FAR": {{Stream: "C", Cluster: "us"}}}[stream]
	}
	for ends, want := range map[[2]string]string{
		{"B b.1", "A a.x"}: "p,stream A,a,stream B,p", {"M", "A a.x"}: "p,stream A,a,b,stream C,stream M,p",
		{"b", "A a.{key}"}:   "p,stream A,a,b,p",
		{"B other", "A a.x"}: "", {"B", "A other"}: "", {"M other", "A a.x"}: "", {"FAR", "A a.x"}: "", {"N", "Z z"}: "",
	} {
		_, path := NewLoops(others, copies).Add(job("p", ends[0], ends[1]).Pipeline)
		same(t, fmt.Sprint(ends), strings.Join(path, ","), want)
	}
}
