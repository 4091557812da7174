package drawing

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func same(t *testing.T, what, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func nodes(list ...api.LineageNode) (live []api.LineageLiveNode) {
	for _, n := range list {
		live = append(live, api.LineageLiveNode{LineageNode: n})
	}
	return live
}

func TestMirroringBothWaysIsDrawnOnce(t *testing.T) {
	v := &api.LineageView{
		Chosen: []string{"eu"},
		Nodes: nodes(
			api.LineageNode{ID: "eu", Type: "topic", Name: "t", Cluster: "eu"},
			api.LineageNode{ID: "us", Type: "topic", Name: "t", Cluster: "us"},
			api.LineageNode{ID: "j", Type: "job", Name: "j", Cluster: "us"},
			api.LineageNode{ID: "gone", Type: "unknown", Name: "gone"},
		),
		Edges: []api.LineageLiveEdge{
			{Type: "writes", From: "j", To: "gone"},
			{Type: "mirrors", From: "eu", To: "us", Cycle: true},
			{Type: "mirrors", From: "us", To: "eu", Cycle: true},
			{Type: "reads", From: "us", To: "j"},
		},
	}
	same(t, "tree", Tree(v), `t@eu (topic)
├─← t@us (topic) [mirrors]
│   └─← t@eu (topic) [mirrors] (cycle)
└─→ t@us (topic) [mirrors]
    ├─→ t@eu (topic) [mirrors] (cycle)
    └─→ j@us (job)
        └─→ gone (unknown)
`)
}

func TestDrawingsKeepTextAsText(t *testing.T) {
	v := &api.LineageView{
		Nodes: nodes(
			api.LineageNode{ID: "job", Type: "job", Name: "a\"]<b>&\\", Owner: "x\n\x1b[2J"},
			api.LineageNode{ID: "stream", Type: "stream", Name: "S"},
		),
		Edges: []api.LineageLiveEdge{{Type: "writes", From: "job", To: "stream", Subjects: []string{"|.>"}}},
	}
	same(t, "DOT", DOT(v), `digraph lineage {
  rankdir=LR
  node [shape=box]
  n0 [label="a\"]<b>&amp;\\\njob, owner x\\n\\x1b[2J"]
  n1 [label="S\nstream"]
  n0 -> n1 [label="writes |.>"]
}
`)
	same(t, "Mermaid", Mermaid(v), `flowchart LR
  n0["a#34;#93;#60;b#62;#38;#92;<br>job, owner x#92;n#92;x1b#91;2J"]
  n1["S<br>stream"]
  n0 -->|"writes #124;.#62;"| n1
`)
	same(t, "tree", Tree(v), `a"]<b>&\ (job, owner x\n\x1b[2J)`+"\n└─→ S (stream) [writes |.>]\n")
}
