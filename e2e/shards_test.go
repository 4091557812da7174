package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// splitRig has stream IN store in.KEY as in.N.KEY.
func splitRig(t *testing.T, shards int) *rig {
	t.Parallel()
	r := &rig{t: t, server: harness.NATS(t)}
	r.Client = harness.Connect(t, r.server.URL())
	r.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.*"}, SubjectTransform: &jetstream.SubjectTransformConfig{
		Source: "in.*", Destination: fmt.Sprintf("in.{{partition(%d,1)}}.{{wildcard(1)}}", shards),
	}})
	return r
}

func shardedStage(name string, shards int, more string) string {
	return strings.Replace(chainStage(name, "", "10s", fmt.Sprintf("shards: %d\n%s", shards, more)), "stream: IN", `stream: IN, subjects: ["in.{shard}.*"]`, 1)
}

// valuesOf waits for n results of a stage, and returns all there are, sorted.
func (r *rig) valuesOf(stage string, n int) (values []string) {
	r.t.Helper()
	for _, m := range r.Await("OUT", "OUT."+stage+".*", n) {
		v := resultOf(r.t, m.Data)
		values = append(values, fmt.Sprint(v.Key, " ", v.Start.Unix(), " ", v.Value))
	}
	slices.Sort(values)
	return values
}

func TestFourShardsOnTwoHostsGiveTheValuesOfOneWhenAHostIsKilled(t *testing.T) {
	const keys, lag = 20, "watermark: {lag: 5s}\n"
	r := splitRig(t, 4)
	random := rand.New(rand.NewPCG(7, 7))
	send := func(from, to int) {
		r.PublishAll(func(yield func(*nats.Msg) bool) {
			for i := from * keys; i < to*keys; i++ {
				event := fmt.Appendf(nil, `{"t":%d,"k":"k%d","v":%d}`, max(i/keys-random.IntN(4), 0), i%keys, random.IntN(100))
				if !yield(&nats.Msg{Subject: fmt.Sprint("in.k", i%keys), Data: event}) {
					return
				}
			}
		})
	}
	r.serve("--name", "a", "--lease", "2s", "--checkpoint-interval", "200ms", chainFile(t,
		shardedStage("split", 4, lag), chainStage("splitsum", "split", "1m", sideOutputs("splitsum")),
		chainStage("whole", "", "10s", lag), chainStage("wholesum", "whole", "1m", ""),
	))
	doomed := r.host
	r.serve("--name", "b", "--lease", "2s")
	o := newOperator(t, r.host, "split")
	o.sees("status ¤", "running as 4 shards on hosts a-", ", b-")

	send(0, 100)
	r.valuesOf("split", keys)
	send(100, 150)
	doomed.Kill()
	send(150, 250)
	for _, stage := range []struct {
		suffix  string
		windows int
	}{{"", 24}, {"sum", 4}} {
		if diff := cmp.Diff(r.valuesOf("whole"+stage.suffix, stage.windows*keys), r.valuesOf("split"+stage.suffix, stage.windows*keys)); diff != "" {
			t.Errorf("split%s (-one shard +four):\n%s", stage.suffix, diff)
		}
	}
	if side := r.Read("OUT", "OUT.side.>"); len(side) > 0 {
		t.Errorf("a shard's result was late downstream: %s", side[0].Data)
	}
	o.sees("status ¤", "running as 4 shards on host b-", "5000 read = 5000 aggregated")
}

func TestStatusNamesTheEmptyShardThatHoldsAReaderBack(t *testing.T) {
	r := splitRig(t, 2)
	r.serve(chainFile(t, shardedStage("split", 2, ""), chainStage("sum", "split", "20s", "")))
	r.send(1, 11, 25)
	empty := "shard 1"
	if r.Read("IN", ">")[0].Subject == "in.1.a" {
		empty = "shard 0"
	}
	r.valuesOf("split", 2)
	o := newOperator(t, r.host, "split")
	o.sees("status sum", "2 read", empty, "It is empty")
	o.sees("status ¤", empty, "It is empty", "watermark.max_wait")
	if early := r.Read("OUT", "OUT.sum.*"); len(early) > 0 {
		t.Fatalf("fired without the empty shard: %s", early[0].Data)
	}

	// The advice works.
	o.piping(shardedStage("split", 2, "watermark: {max_wait: 1s}")).does("apply -f - --wait")
	if got := r.valuesOf("sum", 1); got[0] != "a 0 {2 0}" {
		t.Errorf("got %q", got)
	}
}

func TestAnotherNumberOfKeyGroupsNeedsAReset(t *testing.T) {
	r := splitRig(t, 4)
	r.serve(chainFile(t, shardedStage("split", 2, "")))
	for key := range 20 {
		r.Publish(fmt.Sprint("in.k", key), fmt.Sprintf(`{"t":1,"k":"k%d"}`, key), fmt.Sprintf(`{"t":2,"k":"k%d"}`, key))
	}
	o := newOperator(t, r.host, "split")
	o.sees("status ¤", "holds records that no shard reads", "from 0 to 1")
	four := o.piping(shardedStage("split", 4, ""))
	four.exits(1, "apply -f -").has("shards", "--reset")
	four.does("apply -f - --reset --wait")
	o.sees("status ¤", "as 4 shards", "40 read", "!no shard reads")
	o.does("pause ¤")
	o.sees("status ¤", "paused as 4 shards")
	o.does("delete ¤")
	harness.Eventually(t, func() error {
		if left := r.Read("WASMARK_OBJECTS", "_wasmark.WASMARK_OBJECTS.checkpoint.>"); len(left) > 0 {
			return fmt.Errorf("%s is left", left[0].Subject)
		}
		return nil
	})
}

func TestBothWaysOfChangingTheNumberOfKeyGroups(t *testing.T) {
	const keys = 30
	r := splitRig(t, 2)
	r.serve(chainFile(t, shardedStage("split", 2, "")))
	o := newOperator(t, r.host, "split")
	send := func(second int) {
		for key := range keys {
			r.Publish(fmt.Sprint("in.k", key), fmt.Sprintf(`{"t":%d,"k":"k%d"}`, second, key))
		}
	}
	// Each generation gives the first window once for each key.
	wantLast := func(generation, count int, partial bool) {
		t.Helper()
		seen := map[string]bool{}
		for _, m := range r.Await("OUT", "OUT.split.*", (generation-1)*keys)[(generation-2)*keys:] {
			v := resultOf(t, m.Data)
			if seen[v.Key] || v.Generation != generation || !strings.Contains(m.Data, fmt.Sprintf(`{"n":%d,`, count)) || strings.Contains(m.Data, "partial") != partial {
				t.Errorf("generation %d gave %s", generation, m.Data)
			}
			seen[v.Key] = true
		}
	}
	send(1)

	o.does("pause ¤")
	o.sees("status ¤", "paused as 2 shards")
	r.edit("IN", func(c *jetstream.StreamConfig) {
		c.SubjectTransform.Destination = "in.{{partition(3,1)}}.{{wildcard(1)}}"
	})
	changed := r.Info("IN").State.LastTime.Add(time.Nanosecond)
	send(2)
	send(15)
	o.piping(shardedStage("split", 3, "")).does("apply -f - --reset --from", changed.Format(time.RFC3339Nano))
	o.does("resume ¤")
	wantLast(2, 1, true)

	r.CreateStream(jetstream.StreamConfig{Name: "AGAIN", Sources: []*jetstream.StreamSource{{
		Name: "IN", SubjectTransforms: []jetstream.SubjectTransformConfig{{Source: "in.*.*", Destination: "in.{{partition(4,2)}}.{{wildcard(2)}}"}},
	}}})
	o.piping(strings.Replace(shardedStage("split", 4, ""), "stream: IN", "stream: AGAIN", 1)).does("apply -f - --reset --wait")
	wantLast(3, 2, false)
}
