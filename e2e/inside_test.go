package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// keyed is counting by the field k.
func keyed(pairs ...string) string {
	return counting(append([]string{"time: t,", "time: t, key: k,"}, pairs...)...)
}

func noisy(t *testing.T) string {
	return counting("builtin:stats", harness.GoPlugin(t, "./e2e/testdata/noisy"), "{time: t, aggregates: {n: count}}", "{}")
}

func event(second int, key string) string { return fmt.Sprintf(`{"t":%d,"k":%q}`, second, key) }

func TestLookingInside(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	host, _ := twoHosts(t, server)
	eachOperator(t, host, map[string]func(operator){
		"get": func(o operator) {
			o.start(keyed("", "late: {allowed: 10s}"), event(1, "a/b c"), event(2, "a/b c"), event(3, "other"), event(12, "a/b c"))
			o.does("tail ¤ -n 2")
			want := []string{
				"START                 END                   STATE  VALUE SO FAR",
				`1970-01-01T00:00:00Z  1970-01-01T00:00:10Z  fired  {"n":2}`,
				`1970-01-01T00:00:10Z  1970-01-01T00:00:20Z  open   {"n":1}`,
				`Newest result, for 1970-01-01T00:00:00Z to 1970-01-01T00:00:10Z: {"n":2}`,
			}
			harness.Eventually(o.t, func() error { return o.does("get ¤", "a/b c").lacks(strings.Join(want, "\n")) })
			o.does("get ¤ never").has(`"never" has no open window.`, "No result is in the sink.")
			o.does("pause ¤")
			o.does("get ¤", "a/b c").has(append(want, "from its checkpoint")...)
			o.exits(1, "get ¤x a").has("no such pipeline", "did you mean ¤?")
			o.exits(2, "get ¤").has("one key")
		},
		"shards": func(o operator) {
			o.start(keyed("tumbling, size: 10s", "session, gap: 10s", "", "shards: 3"), event(1, "a"), event(2, "b"), event(3, "c"), event(5, "a"))
			o.sees("get ¤ a --json", `"windows":[{"start":"1970-01-01T00:00:01Z","end":"1970-01-01T00:00:15Z","value":{"n":2}}]`)
			o.sees("get ¤ c", `00:00:13Z  open   {"n":1}`)
		},
		"logs": func(o operator) {
			o.start(noisy(o.t), "1 \x1b[31mred", "2 panic", "3 unfinished")
			o.sees("logs ¤", "stdout: saw \uFFFD[31mred", "panic: as asked", "\n    main.extract(", "noisy/main.go:18", "saw unfinished")
			o.does("logs ¤ --json").has(`"kind":"panic","text":"panic: as asked`)
			o.sees("status ¤", "as asked (main.go:18)")

			// The plugin fails on the copy, and the pipeline knows nothing of it.
			o.sees("get ¤ unfinished", "failed", "no result (main.go:")
			o.does("status ¤").has("is running", "!no result")

			cmd := harness.Command(o.t, harness.Binary(o.t), "logs", o.name, "-f", "--host", host.Listen)
			following := harness.Start(o.t, "logs -f", cmd)
			following.AwaitLine("an old line", func(line string) bool { return strings.HasSuffix(line, "saw unfinished") })
			o.does("publish ¤.a", "4 later")
			following.AwaitLine("a new line", func(line string) bool { return strings.HasSuffix(line, "saw later") })
			if all := strings.Join(following.Lines(), "\n"); strings.Count(all, "saw unfinished") != strings.Count(o.does("logs ¤").text, "saw unfinished") {
				o.t.Errorf("lines are repeated:\n%s", all)
			}
		},
		"compare": func(o operator) {
			o.start(keyed(), event(1, "a"), event(2, "b"), event(12, "a"), event(3, "a"), event(25, "c"))
			o.does("tail ¤ -n 3")
			o.piping(keyed("", "owner: me")).does("diff -f - --results").is("¤: 0 changed, 0 added, 0 removed and 4 windows the same, from 5 records")
			trial := o.piping(keyed("key: k,", `key: k, where: "k <> 'b'",`, "", "watermark: {lag: 20s}"))
			trial.exits(1, "diff -f - --results").is("¤: 1 changed, 0 added, 1 removed and 2 windows the same, from 5 records",
				"  late records: 1, and would be 0",
				`  changed "a" from 1970-01-01T00:00:00Z to 1970-01-01T00:00:10Z`, `    - {"n":1}`, `    + {"n":2}`,
				`  removed "b" from 1970-01-01T00:00:00Z to 1970-01-01T00:00:10Z`, `    - {"n":1}`)
			o.piping(keyed("size: 10s", "size: 1m")).exits(1, "diff -f - --results --json").has(`"added":{"count":3,`, `"removed":{"count":4,`)
			trial.exits(2, "diff -f - --last 1h").has("goes with --results")
			o.does("history ¤").has("!\n2 ")
			o.wantResults("¤", "[0,10)=1", "[0,10)=1", "[10,20)=1")
		},
	})
}

func TestTheBucketHasEachKeysNewestWindowAfterKills(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	job := variant(t, countJob(t, "late: {allowed: 1h}"), `{key}"}`, `{key}", bucket: LATEST}`)
	host := harness.Serve(t, "--nats", server.URL(), "--lease", "1s", job)
	const keys, rounds = 300, 4
	for round := range rounds {
		var events []string
		for key := range keys {
			events = append(events, slices.Repeat([]string{event(round*10, fmt.Sprint("k.", key))}, round+1)...)
		}
		for key := range keys {
			events = append(events, event(0, fmt.Sprint("k.", key))) // corrects the oldest window
		}
		sent := client.Info("OUT").State.LastSeq
		client.Publish("in.a", append(events, event(round*10+10, "clock"))...)
		harness.Eventually(t, func() error {
			if client.Info("OUT").State.LastSeq < sent+keys/2 {
				return errors.New("the round has few results")
			}
			return nil
		})
		host.Restart()
	}
	bucket, err := client.JS.KeyValue(t.Context(), "LATEST")
	harness.Must(t, "open the bucket", err)
	for key := range keys {
		harness.Eventually(t, func() error {
			entry, err := bucket.Get(t.Context(), fmt.Sprint("k=2E", key))
			if err != nil {
				return err
			}
			if r := resultOf(t, string(entry.Value())); r.End.Unix() != rounds*10 || r.Value.N != rounds {
				return fmt.Errorf("the bucket has %s", entry.Value())
			}
			return nil
		})
	}
}

func TestManyPipelinesAtOnce(t *testing.T) {
	t.Parallel()
	eachOperator(t, harness.Serve(t), map[string]func(operator){
		"values": func(o operator) {
			o.does("publish ¤.a --create-stream ¤", event(1, "a"))
			template := o.piping(counting("name: ¤", "name: ¤-${n}", "", "owner: ${owner:-nobody}\nlabels: {set: ¤, n: \"${n}\"}") +
				"---\nsystem: ¤-db-${n}\ntype: database\nlabels: {set: ¤}\n")
			three := harness.File(o.t, "three.yaml", "- n: a\n- n: b\n- {n: c, owner: \"x\\nshards: 9\"}\n")
			template.exits(1, "apply -f - --set m=1").has("standard input:1:", "${n}")
			template.does("apply -f - --wait --values", three).has("¤-a created\n¤-b created\n¤-c created", "system ¤-db-c created")
			o.does("status ¤-c --json").has(`"owner":"x\nshards: 9"`, "!shard_count")
			o.does("pause -l set=¤,n!=b").has("¤-a paused", "¤-c paused", "!¤-b")
			o.does("resume -l set=¤,n=a").has("¤-a", "!¤-c")
			o.exits(1, "delete -l set=none").has("no pipeline has the labels")
			template.does("apply -f - --set n=a --prune -l set=¤").has("¤-a unchanged", "¤-b pruned", "system ¤-db-c pruned", "!db-a pruned")
			o.does("delete -l set=¤").has("¤-a deleted")
		},
		"refusals": func(o operator) {
			// Of two pipelines that would feed each other, one is refused, and so is what reads a refused one.
			loop := func(name, from, to string) string {
				return counting("name: ¤", "name: ¤-"+name, "{stream: ¤}", "{stream: ¤-"+from+"}", "stream: ¤-out, subject: out.¤",
					"stream: ¤-"+to+", subject: ¤."+to)
			}
			out := o.piping(strings.Join([]string{loop("p", "x", "y"), loop("q", "y", "x"), counting("n: count", "n: cuont"), summing}, "---\n")).
				exits(1, "apply -f -")
			out.has("would feed itself", "standard input:21:", "¤-sum is left as it is")
			if n := strings.Count(out.text, " created"); n != 1 {
				o.t.Errorf("%d pipelines were created:\n%s", n, out.text)
			}
		},
	})
}
