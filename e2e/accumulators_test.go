package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestALargeAccumulatorIsShownAndOutlivesItsHost(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, harness.File(t, "users.yaml", `name: users
sources: [{stream: IN}]
plugin: {ref: builtin:stats, config: {time: t, key: k, select: {n: count(distinct user)}}}
window: {type: tumbling, size: 10s}
late: {allowed: 1h}
limits: {memory: 16MiB}
sink: {stream: OUT, subject: out.users}
`))
	client, users := inputClient(t, host.NATS), 0
	client.Publish("in.a", `{"t":10,"k":"b","user":"ann"}`)
	// Each of these events is late, so it gives a result.
	visit := func(n int) {
		for range n {
			users++
			client.Publish("in.a", fmt.Sprintf(`{"t":1,"k":"a\"<","user":"%d%s"}`, users, strings.Repeat("x", 20<<10)))
		}
		for i, m := range client.Await("OUT", "out.users", users) {
			if !strings.Contains(m.Data, fmt.Sprintf(`"value":{"n":%d}`, i+1)) {
				t.Fatalf("result %d is %s", i, m.Data)
			}
		}
	}
	visit(10)
	status := askHost(t, host, "status", "users")
	if !strings.Contains(status, `The accumulator of key "a\"<" in [1970-01-01T00:00:00Z`) || strings.Contains(status, "limits.memory") {
		t.Errorf("the status is:\n%s", status)
	}
	host.Kill()
	host.Restart()
	visit(80)
	host.AwaitLine("a warning", func(line string) bool { return strings.Contains(line, "limits.memory, which is 16MiB") })
	if status := askHost(t, host, "status", "users", "--json"); !strings.Contains(status, `"near_limit"`) {
		t.Errorf("the status is:\n%s", status)
	}
	metricsWith(t, host, `wasmark_accumulator_near_limit{key="a\"<",pipeline="users"} 1`)
}
