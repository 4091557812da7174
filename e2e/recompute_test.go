package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestRecompute(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t)
	const firstTwo = "--from 1970-01-01 --to 1970-01-01T00:00:20Z"
	eachOperator(t, host, map[string]func(operator){
		"chain": func(o operator) {
			client := harness.Connect(o.t, host.NATS)
			wrong := keyed("key: k,", `key: k, where: "k <> 'b'",`, "subject: out.¤", "subject: out.¤, bucket: ¤")
			o.start(wrong+"---\n"+summing, event(1, "a"), event(2, "b"), event(3, "test"), event(12, "b"), event(21, "a"), event(45, "a"))
			awaitTable(o.t, client, o.own("¤-out"), o.own("sum.¤"), resultTable{"chain-sum  0 20": `{"n":2}`, "chain-sum  20 40": `{"n":1}`})
			o.piping(strings.Replace(wrong, "'b'", "'test'", 1)).does("apply -f - --wait")

			o.exits(1, "recompute ¤ --from 1970-01-01 --to 1970-01-02").has("still open", "1970-01-01T00:00:45Z")
			o.exits(1, "recompute ¤ --from 1970-01-02 --to 1970-01-01").has("from must lie before to")
			o.does("recompute ¤ "+firstTwo).has("3 results sent, 1 deleted", "in this order: ¤-sum")
			awaitTable(o.t, client, o.own("¤-out"), o.own("out.¤"), resultTable{
				"chain a 0 10": `{"n":1}`, "chain b 0 10": `{"n":1}`, "chain b 10 20": `{"n":1}`, "chain a 20 30": `{"n":1}`,
			})
			o.does("get ¤ a").has("Newest result, for 1970-01-01T00:00:20Z")
			o.does("get ¤ test").has("No result")
			o.does("recompute ¤-sum " + firstTwo).has("1 result sent")
			o.does("publish ¤.a", event(65, "a"))
			awaitTable(o.t, client, o.own("¤-out"), o.own("sum.¤"), resultTable{
				"chain-sum  0 20": `{"n":3}`, "chain-sum  20 40": `{"n":1}`, "chain-sum  40 60": `{"n":1}`,
			})
		},
		"gone": func(o operator) {
			o.start(keyed(), event(1, "a"), event(2, "a"), event(25, "a"))
			o.does("tail ¤ -n 1")
			stream, err := harness.Connect(o.t, host.NATS).JS.Stream(o.t.Context(), o.name)
			harness.Must(o.t, "open the source", err)
			harness.Must(o.t, "purge", stream.Purge(o.t.Context(), jetstream.WithPurgeSequence(2)))
			o.exits(1, "recompute ¤ "+firstTwo).has("the input is gone")
			o.wantResults("¤", "[0,10)=2")
		},
	})
}

func TestARecomputeOutlivesItsHost(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	const windows, room = 3000, 1500
	client.CreateStream(jetstream.StreamConfig{
		Name: "OUT", Subjects: []string{"out.>", "_wasmark.OUT.>"}, AllowAtomicPublish: true, AllowRollup: true,
	})
	var events []string
	want := resultTable{}
	for i := range windows {
		events, want[fmt.Sprintf("count k%d 0 10", i)] = append(events, event(1, fmt.Sprint("k", i))), `{"n":1}`
	}
	client.Publish("in.a", append(events, event(10, "clock"))...)
	job := countJob(t)
	host := harness.Serve(t, "--nats", server.URL(), "--lease", "1s", variant(t, job, "aggregates: {n: count}", "select: {n: count(*) + 1}"))
	client.Await("OUT", "out.>", windows)
	o := newOperator(t, host, "count")
	o.does("apply --wait -f", job)

	// A limit on the sink holds the recompute up half-way.
	limit := func(messages int64) {
		config := client.Info("OUT").Config
		config.MaxMsgs, config.Discard = messages, jetstream.DiscardNew
		_, err := client.JS.UpdateStream(t.Context(), config)
		harness.Must(t, "limit the sink", err)
	}
	limit(windows + room)
	url := "http://" + host.Listen + "/v1/pipelines/count/recompute"
	if status, answer := request(t, "POST", url, map[string]string{"from": "1970-01-01T00:00:00Z", "to": "1970-01-01T00:00:10Z"}); status != 200 {
		t.Fatalf("got %d %s", status, answer)
	}
	client.Await("OUT", "out.>", windows+1)
	host.Kill()
	limit(-1)
	host.Restart("--nats", server.URL(), "--lease", "1s")
	host.Await("recompute done", "results", fmt.Sprint(windows))
	awaitTable(t, client, "OUT", "out.>", want)
}
