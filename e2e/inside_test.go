package e2e

import (
	"fmt"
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
			o.sees("status ¤", "is running").has("!no result")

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
