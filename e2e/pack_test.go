package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func packing(most int, pairs ...string) string {
	return keyed(append([]string{"subject: out.¤", fmt.Sprint("subject: out.¤, pack: ", most)}, pairs...)...)
}

// packedKeys returns the keys of each message, with commas between those of one. It also checks the header that counts them.
func packedKeys(t *testing.T, messages []harness.Message) (keys []string) {
	t.Helper()
	for _, m := range messages {
		var own []string
		for line := range strings.SplitSeq(m.Data, "\n") {
			own = append(own, resultOf(t, line).Key)
		}
		if count := m.Header.Get("Wasmark-Packed"); count != strconv.Itoa(len(own)) && (count != "" || len(own) > 1) {
			t.Errorf("Wasmark-Packed is %q for %s", count, m.Data)
		}
		keys = append(keys, strings.Join(own, ","))
	}
	return keys
}

func TestPackedResults(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t)
	stored := func(o operator, messages int) []harness.Message {
		return harness.Connect(o.t, host.NATS).Await(o.own("¤-out"), o.own("out.¤"), messages)
	}
	eachOperator(t, host, map[string]func(operator){
		"steps": func(o operator) {
			o.start(packing(2, "pack: 2", "pack: 2, bucket: ¤", "", "late: {allowed: 1m}"),
				event(1, "a"), event(2, "b"), event(3, "c"), event(4, "d"), event(5, "e"), event(10, "f"), event(6, "a"), event(7, "b"))
			if diff := cmp.Diff([]string{"a,b", "c,d", "e", "a", "b"}, packedKeys(o.t, stored(o, 5))); diff != "" {
				o.t.Errorf("the keys of each message (-want +got):\n%s", diff)
			}
			o.wantResults("¤", "[0,10)=1", "[0,10)=1", "[0,10)=1", "[0,10)=1", "[0,10)=1", "[0,10)=2", "[0,10)=2")
			o.does("tail ¤ -n 3").has(`"key":"c"`, `!"key":"d"`)
			o.sees("status ¤ --json", `"results":7`)
			o.sees("get ¤ d", `Newest result, for 1970-01-01T00:00:00Z to 1970-01-01T00:00:10Z: {"n":1}`)
			bucket, err := harness.Connect(o.t, host.NATS).JS.KeyValue(o.t.Context(), o.own("¤"))
			harness.Must(o.t, "open the bucket", err)
			for key, want := range map[string]int{"a": 2, "b": 2, "c": 1, "d": 1, "e": 1} {
				harness.Eventually(o.t, func() error {
					entry, err := bucket.Get(o.t.Context(), key)
					if err == nil && resultOf(o.t, string(entry.Value())).Value.N != want {
						err = fmt.Errorf("for %s the bucket has %s", key, entry.Value())
					}
					return err
				})
			}
			_, page := request(o.t, "GET", o.own("http://"+host.Listen+"/v1/console/pipelines/¤/results"), nil)
			if rows := strings.Count(page, `"sequence"`); rows != 7 || strings.Count(page, `"following":1`) != 2 {
				o.t.Errorf("the console has %d rows, want 7 of which two have another in their message: %s", rows, page)
			}
		},
		"get": func(o operator) {
			o.start(packing(10), event(1, "a"), event(2, `,"end":"b`), event(3, "c"), event(10, "d"))
			o.sees("get ¤ a", `Newest result, for 1970-01-01T00:00:00Z to 1970-01-01T00:00:10Z: {"n":1}`)
			o.does("get ¤ d").has("No result")
		},
		"sessions": func(o operator) {
			// One step ends sessions that belong to different windows of the second pipeline.
			o.start(packing(10, "tumbling, size: 10s", "session, gap: 5s", "", "watermark: {lag: 1m}")+"---\n"+summing,
				event(1, `,"end":"a`), event(2, `,"end":"a`), event(21, "b"), event(22, "c"), event(23, "d"), event(200, "e"))
			o.wantResults("¤-sum", "[0,20)=2", "[20,40)=3")
			if messages := stored(o, 1); len(messages) != 1 {
				o.t.Errorf("%d messages, want 1", len(messages))
			}
		},
		"redrive": func(o operator) {
			picky := strings.Replace(summing, "aggregates: {n: sum(value.n)}", "select: {n: sum(key)}", 1) + "rejected: {subject: bad.¤}\n"
			o.start(packing(10)+"---\n"+picky, event(1, "1"), event(2, "x"), event(3, "4"), event(10, "8"))
			o.does("tail ¤-sum --rejected -n 1").has(`"key":"x"`, `!"key":"1"`)
			o.piping(strings.Replace(picky, "{select:", `{nulls: [x], select:`, 1)).does("apply -f - --wait")
			o.does("redrive ¤-sum")
			o.sees("status ¤-sum --json", `"redriven":1`)
			o.does("publish ¤.a", event(20, "8"))
			o.wantResults("¤-sum", "[0,20)=13")
		},
		"recompute": func(o operator) {
			client := harness.Connect(o.t, host.NATS)
			wrong := packing(10, "key: k,", `key: k, where: "k <> 'b'",`, "", "watermark: {lag: 1m}")
			o.start(wrong+"---\n"+summing, event(1, "a"), event(2, "b"), event(3, "test"), event(12, "a"), event(13, "c"), event(200, "a"))
			awaitTable(o.t, client, o.own("¤-out"), o.own("sum.¤"), resultTable{"recompute-sum  0 20": `{"n":4}`})
			o.piping(strings.Replace(wrong, "'b'", "'test' and k <> 'a'", 1)).does("apply -f - --wait")
			o.does("recompute ¤ --from 1970-01-01 --to 1970-01-01T00:00:10Z").has("1 result sent, 2 deleted")
			o.does("recompute ¤-sum --from 1970-01-01 --to 1970-01-01T00:00:20Z").has("1 result sent")
			awaitTable(o.t, client, o.own("¤-out"), o.own("sum.¤"), resultTable{"recompute-sum  0 20": `{"n":3}`})
		},
		"size": func(o operator) {
			harness.Connect(o.t, host.NATS).CreateStream(jetstream.StreamConfig{
				Name: o.own("¤-out"), Subjects: []string{o.own("out.¤"), o.own("_wasmark.¤-out.>")}, MaxMsgSize: 2048,
				AllowAtomicPublish: true, AllowRollup: true,
			})
			var events []string
			for key := range 30 {
				events = append(events, event(1, fmt.Sprint(key)))
			}
			o.start(packing(1000), append(events, event(10, "z"))...)
			o.wantResults("¤", slices.Repeat([]string{"[0,10)=1"}, 30)...)
			if messages := len(stored(o, 1)); messages < 3 || messages > 5 {
				o.t.Errorf("30 results are in %d messages of up to 2 KiB", messages)
			}
		},
		"refused": func(o operator) {
			o.piping(packing(2, "out.¤, pack", `"out.¤.{key}", pack`)).exits(1, "apply -f -").has("sink.pack", "remove pack, or {key} from subject")
			o.piping(packing(10_001)).exits(1, "apply -f -").has("sink.pack", "10000")
		},
		"publish": func(o operator) {
			records := event(1, "a") + "\n" + event(2, "a") + "\n" + event(3, "a") + "\r\n\n" + event(10, "a") + "\n" + event(11, "a")
			o.piping(records).does("publish ¤.a --pack 2 --create-stream ¤").has("stored 3 messages in ¤, with 5 records")
			o.does("tail --stream ¤ -n 1 --json").has(strconv.Quote(event(1, "a") + "\n" + event(2, "a")))
			o.piping(keyed("time: t,", "each: ., time: t,")).does("apply -f - --wait")
			o.wantResults("¤", "[0,10)=3")
			o.exits(2, "publish ¤.a --pack 0 {}").has("from 1 to 10000")
		},
	})
}

// manyResults returns records that give a result for each of so many keys, in each of so many windows.
func manyResults(windows, keys int) (events []string) {
	for i := range windows * keys {
		events = append(events, event(i/keys*10, fmt.Sprintf("k%05d", i%keys)))
	}
	return append(events, event(windows*10, "clock"))
}

func TestPacksAreTheSameAfterKills(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	const windows, keys, pack = 60, 25, 10
	job := variant(t, countJob(t), `"out.count.{key}"`, fmt.Sprint("out.count, pack: ", pack))
	host := harness.Serve(t, "--nats", server.URL(), "--lease", "1s", job)
	sent := 0
	for events := range slices.Chunk(manyResults(windows, keys), windows*keys/4) {
		client.Publish("in.a", events...)
		sent += len(events)
		client.Await("OUT", "out.count", sent/keys) // a third of what these give
		host.Restart()
	}
	var want []string
	for range windows {
		for first := 0; first < keys; first += pack {
			var own []string
			for key := first; key < min(first+pack, keys); key++ {
				own = append(own, fmt.Sprintf("k%05d", key))
			}
			want = append(want, strings.Join(own, ","))
		}
	}
	if diff := cmp.Diff(want, packedKeys(t, client.Await("OUT", "out.count", len(want)))); diff != "" {
		t.Errorf("the keys of each message (-want +got):\n%s", diff)
	}
}
