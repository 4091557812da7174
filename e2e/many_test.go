package e2e

import (
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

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
