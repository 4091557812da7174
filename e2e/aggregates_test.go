package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// computing is a pipeline that groups stream ¤ by k, with more config and a window.
func computing(config, window string) string {
	return counting("aggregates: {n: count}", "key: k, "+config, "{type: tumbling, size: 10s}", window)
}

// wantValues waits for the results of pipeline ¤, each as "[start,end) value", and checks that there are no more.
func (o operator) wantValues(want ...string) {
	o.t.Helper()
	o.does(fmt.Sprintf("tail ¤ -n %d", len(want)))
	var got []string
	for line := range strings.Lines(o.does("tail --no-follow ¤").text) {
		var raw struct{ Value json.RawMessage }
		said{o, line}.decode(&raw)
		r := resultOf(o.t, line)
		got = append(got, fmt.Sprintf("[%d,%d) %s", r.Start.Unix(), r.End.Unix(), raw.Value))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		o.t.Errorf("results (-want +got):\n%s", diff)
	}
}

func valueAt(second int, value string) string {
	return fmt.Sprintf(`{"t":%d,"k":"a","v":%s}`, second, value)
}

func TestChangingAggregatesKeepsTheOpenWindows(t *testing.T) {
	t.Parallel()
	// The records at 1 s and 6 s come before the change, and those at 8 s, 12 s and 31 s after it.
	change := func(window string, want ...string) func(operator) {
		return func(o operator) {
			o.start(computing("select: {n: count(*), total: sum(v), low: min(v)}", window), valueAt(1, "0.1"), valueAt(6, "0.2"))
			o.sees("status ¤", "2 read")

			changed := o.piping(computing("select: {high: max(v), total: sum(v), n: count(*)}", window))
			_, effects, _ := strings.Cut(changed.exits(1, "diff -f -").text, "keep its open windows, which the plugin would migrate.\n")
			said{o, effects}.has("high", "null")
			changed.does("apply -f - --wait").has("open windows kept and migrated", "high", "null")

			rekeyed := o.piping(strings.Replace(changed.input, "key: k", "key: v", 1))
			rekeyed.exits(1, "diff -f -").has("would be refused", "key", "--reset")
			rekeyed.exits(1, "apply -f -").has("key", "so the open windows cannot be kept", "--reset")

			o.does("publish ¤.a", valueAt(8, "4"), valueAt(12, "3"), valueAt(31, "7"), valueAt(100, "0"))
			o.wantValues(want...)
		}
	}
	eachOperator(t, harness.Serve(t), map[string]func(operator){
		"tumbling": change("{type: tumbling, size: 10s}",
			`[0,10) {"high":null,"total":4.3,"n":3}`, `[10,20) {"high":3,"total":3,"n":1}`, `[30,40) {"high":7,"total":7,"n":1}`),
		"sliding": change("{type: sliding, size: 10s, slide: 5s}",
			`[-5,5) {"n":1,"total":0.1,"low":0.1}`, `[0,10) {"high":null,"total":4.3,"n":3}`, `[5,15) {"high":null,"total":7.2,"n":3}`,
			`[10,20) {"high":3,"total":3,"n":1}`, `[25,35) {"high":7,"total":7,"n":1}`, `[30,40) {"high":7,"total":7,"n":1}`),
		"session": change("{type: session, gap: 10s}", `[1,22) {"high":null,"total":7.3,"n":4}`, `[31,41) {"high":7,"total":7,"n":1}`),
	})
}

// The released plugin added in floating point, so the sums before the upgrade are chosen to be exact there too.
func TestTodaysStatsTakesOverTheWindowsOfTheReleasedOne(t *testing.T) {
	t.Parallel()
	const (
		window     = "{type: tumbling, size: 10s}"
		aggregates = "aggregates: {n: count, with: count(v), total: sum(v), mean: avg(v), low: min(v), high: max(v), spread: stddev(w), " +
			"open: first(v), close: last(v), best: top(2, t, v)}"
	)
	selected := strings.NewReplacer("aggregates", "select", "count,", "count(*),").Replace(aggregates)
	configs := map[string]string{"aggregates": aggregates, "select": selected}

	url := harness.NATS(t).URL()
	released := harness.NewHost(t, nil, "--nats", url)
	released.Binary = harness.Released(t).Binary
	released.Restart()
	for name := range configs {
		o := newOperator(t, released, name)
		o.start(computing(aggregates, window), `{"t":1,"k":"a","v":19.99,"w":1.5}`, `{"t":2,"k":"a","v":0.01,"w":3.5}`, valueAt(3, "null"))
		o.sees("status ¤", "3 read")
	}
	released.Stop()

	today := harness.Serve(t, "--nats", url)
	for name, config := range configs {
		o := newOperator(t, today, name)
		// The pinned module lists no fields, and yet the columns are found and the decimal comma is read.
		o.piping("Export\nT;K;V;W\n4;a;4,10;5,5\n").does("publish ¤.a --format csv")
		o.sees("status ¤", "4 read")

		again := o.piping(computing(config, window))
		again.exits(1, "diff -f -").has("keep its open windows", "moves to another version of builtin:stats", "!null")
		again.does("apply -f - --wait").has("open windows kept", "moves to another version of builtin:stats")
		again.does("apply -f -").has("¤ unchanged")
		o.does("publish ¤.a", valueAt(5, "0.2"), valueAt(10, "0"))
		o.wantValues(`[0,10) {"n":5,"with":4,"total":24.3,"mean":6.075,"low":0.01,"high":19.99,"spread":2,"open":19.99,"close":0.2,` +
			`"best":[{"t":1,"v":19.99},{"t":4,"v":4.1}]}`)
	}
}

func TestServeLogsTheWarningsAboutItsFiles(t *testing.T) {
	t.Parallel()
	text := strings.ReplaceAll(computing("aggregates: {vwap: sum(price)/sum(qty)}", "{type: tumbling, size: 10s}"), "¤", "trades")
	host := harness.Serve(t, harness.File(t, "trades.yaml", text))
	host.AwaitLine("the warning, with its place and the fix", func(line string) bool {
		return strings.Contains(line, "trades.yaml:5:") && strings.Contains(line, "write select in place of aggregates")
	})
}
