package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const reshardKeys = 20

// sendSeconds sends a record of each key for each second. With disorder, some are late and some cannot be read.
func (r *rig) sendSeconds(from, to int, disorder bool) {
	random := rand.New(rand.NewPCG(uint64(from), 7))
	r.PublishAll(func(yield func(*nats.Msg) bool) {
		for i := from * reshardKeys; i < to*reshardKeys; i++ {
			time := fmt.Sprint(i / reshardKeys)
			switch kind := random.IntN(50); {
			case disorder && kind == 0:
				time = `"soon"`
			case disorder && kind < 10:
				time = fmt.Sprint(max(i/reshardKeys-random.IntN(30), 0))
			}
			key := fmt.Sprint("k", i%reshardKeys)
			if !yield(&nats.Msg{Subject: "in." + key, Data: fmt.Appendf(nil, `{"id":%d,"t":%s,"k":%q,"v":%d}`, i, time, key, i%97)}) {
				return
			}
		}
	})
}

// wantSameAs waits until the reference stage has so many messages under a subject, in which ¤ stands for a stage.
// The other stage must then get the same ones, in any order.
func (r *rig) wantSameAs(reference, stage, subject string, least int) {
	r.t.Helper()
	bodies := func(name string, n int) (texts []string) {
		for _, m := range r.Await("OUT", strings.Replace(subject, "¤", name, 1), n) {
			texts = append(texts, strings.Replace(m.Data, `"pipeline":"`+name, `"pipeline":"`, 1))
		}
		slices.Sort(texts)
		return texts
	}
	want := bodies(reference, least)
	if diff := cmp.Diff(want, bodies(stage, len(want))); diff != "" {
		r.t.Errorf("%s (-%s +%s):\n%s", subject, reference, stage, diff)
	}
}

func TestShardsThatTheHostSplitsChangeInNumberAndGiveTheOutputsOfOne(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	first := func(name string, shards int) string {
		return chainStage(name, "", "10s", fmt.Sprintf("shards: %d\nwatermark: {lag: 5s}\n%s", shards, sideOutputs(name)))
	}
	// The second stage has another key than the first.
	second := func(name string, shards int) string {
		stage := chainStage(name+"sum", name, "1m", fmt.Sprintf("shards: %d\n%s", shards, sideOutputs(name+"sum")))
		return strings.Replace(stage, "key: key", "key: value.n", 1)
	}
	r.serve("--name", "a", "--checkpoint-interval", "200ms", chainFile(t, first("whole", 1), second("whole", 1), first("split", 1), second("split", 2)))
	r.serve("--name", "b")
	o := newOperator(t, r.host, "split")
	for i, shards := range [][2]int{{3, 2}, {4, 3}, {2, 1}, {1, 1}} {
		r.sendSeconds(65*i, 65*i+45, true)
		o.piping(first("split", shards[0]) + second("split", shards[1])).does("apply -f - --wait").has("configured")
		r.sendSeconds(65*i+45, 65*i+65, true)
	}
	r.Publish("in.k0", `{"t":1000,"k":"k0"}`)
	for _, name := range []string{"whole", "split"} {
		o.sees("status "+name, "5201 read")
	}
	o.sees("status wholesum", "520 read", "!open window")
	r.wantSameAs("whole", "split", "OUT.¤.*", 26*reshardKeys)
	r.wantSameAs("whole", "split", "OUT.side.late.¤", 100)
	r.wantSameAs("whole", "split", "OUT.side.rejected.¤", 50)
	r.wantSameAs("wholesum", "splitsum", "OUT.¤.*", 20)
	if late := r.Read("OUT", "OUT.side.late.splitsum"); len(late) > 0 {
		t.Errorf("a shard's result was late downstream: %s", late[0].Data)
	}
}

func TestShardsThatTheSourceSplitsChangeInNumberUpToTheirKeyGroups(t *testing.T) {
	r := splitRig(t, 4)
	r.serve(chainFile(t, chainStage("whole", "", "10s", ""), shardedStage("split", 4, ""), chainStage("splitsum", "split", "1m", "")))
	o := newOperator(t, r.host, "split")
	r.sendSeconds(0, 15, false)
	o.piping(shardedStage("split", 2, "")).exits(1, "apply -f -").has("keeps the open windows if you add `key_groups: 4`")
	o.piping(shardedStage("split", 5, "")).exits(1, "apply -f -").has("more than the 4 key groups", "--reset")
	for i, shards := range []int{2, 3, 1} {
		o.piping(shardedStage("split", shards, "key_groups: 4")).does("apply -f - --wait").has("configured")
		r.sendSeconds(15+20*i, 35+20*i, false)
	}
	r.wantSameAs("whole", "split", "OUT.¤.*", 7*reshardKeys)
	for _, value := range r.valuesOf("splitsum", reshardKeys) {
		if !strings.Contains(value, " 0 {60 ") {
			t.Errorf("a key's first minute is %s", value)
		}
	}
	o.sees("status ¤", "1500 read = 1500 aggregated")
}
