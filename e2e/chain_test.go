package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// chainStage is a pipeline that adds up the totals of another's results, or the
// field v of stream IN if upstream is "".
func chainStage(name, upstream, size, more string) string {
	source, config := "pipeline: "+upstream, "key: key, aggregates: {n: sum(value.n), total: sum(value.total)}"
	if upstream == "" {
		source, config = "stream: IN", "time: t, key: k, aggregates: {n: count, total: sum(v)}"
	}
	return fmt.Sprintf(`---
name: %[1]s
sources: [{%[2]s}]
plugin: {ref: builtin:stats, config: {%[3]s}}
window: {type: tumbling, size: %[4]s}
sink: {stream: OUT, subject: "OUT.%[1]s.{key}"}
%[5]s
`, name, source, config, size, more)
}

func chainFile(t *testing.T, stages ...string) string {
	t.Helper()
	return harness.File(t, "chain.yaml", strings.Join(stages, ""))
}

func sideOutputs(name string) string {
	return fmt.Sprintf("late: {subject: OUT.side.late.%[1]s}\nrejected: {subject: OUT.side.rejected.%[1]s}", name)
}

func TestASecondStageKeepsTheFirstOnesResults(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, chainFile(t, chainStage("tens", "", "10s", ""), chainStage("minutes", "tens", "1m", "late: {subject: OUT.late.minutes}")))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", eventsAt(1, 55, 61)...)
	wantCounts(t, client, "minutes", 0, "[0,60)=2")
	wantNoLate(t, client, "minutes")
}

// The second stage has no window that its start cuts, and the partial window of
// the first stage gives no result. Only the watermark messages can tell of it.
func TestAWindowThatCoversPartialTimeUpstreamIsPartial(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	start := brokerClock(client).Add(-time.Minute).Truncate(time.Minute)
	base := int(start.Unix())
	first := strings.Replace(chainStage("first", "", "20s, offset: 10s", ""), "stream: IN", "stream: IN, start: "+start.UTC().Format(time.RFC3339), 1)
	harness.Serve(t, "--nats", server.URL(), chainFile(t, first, chainStage("second", "first", "1m", ""), chainStage("third", "second", "1m", "")))
	client.Publish("in.a", eventsAt(base+15, base+75, base+200)...)
	wantCounts(t, client, "first", base, "[10,30)=1", "[70,90)=1")
	wantCounts(t, client, "second", base, "[0,60)=1 partial", "[60,120)=1")
	wantCounts(t, client, "third", base, "[0,60)=1 partial", "[60,120)=1")
}

func TestThreeStagesGiveTheHourlySumsOfOne(t *testing.T) {
	t.Parallel()
	for _, kills := range []bool{false, true} {
		t.Run(fmt.Sprint("kills=", kills), func(t *testing.T) {
			t.Parallel()
			threeStages(t, kills)
		})
	}
}

func threeStages(t *testing.T, kills bool) {
	const hours, keys, lag = 3, 3, "watermark: {lag: 5s}\n"
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	file := chainFile(t,
		chainStage("seconds", "", "1s", lag+sideOutputs("seconds")),
		chainStage("minutes", "seconds", "1m", sideOutputs("minutes")),
		chainStage("hours", "minutes", "1h", sideOutputs("hours")),
		chainStage("direct", "", "1h", lag+sideOutputs("direct")),
	)
	args := []string{"--nats", server.URL(), "--checkpoint-interval", "200ms", file}
	if kills {
		args = append(args, "--lease", "3s") // each restart waits for the killed host's to run out
	}
	host := harness.Serve(t, args...)

	random := rand.New(rand.NewPCG(4, 9))
	sums := map[string]float64{}
	for hour := range hours {
		var events []string
		for second := hour * 3600; second < (hour+1)*3600; second += 2 {
			at, key, v := max(second-random.IntN(5), 0), fmt.Sprint("k", random.IntN(keys)), random.IntN(1000)
			events = append(events, fmt.Sprintf(`{"t":%d,"k":%q,"v":%d}`, at, key, v))
			sums[fmt.Sprint(key, " ", at/3600)] += float64(v)
		}
		client.Publish("in.a", events[:len(events)/2]...)
		// The first stage is then part of the way through the hour, and the others behind it.
		client.Await("OUT", "OUT.minutes.k0", 60*hour+10)
		client.Publish("in.a", events[len(events)/2:]...)
		if kills {
			host.Restart()
		}
	}
	client.Publish("in.a", eventsAt(hours*3600+5)...)

	chained, direct := client.Await("OUT", "OUT.hours.>", hours*keys), client.Await("OUT", "OUT.direct.>", hours*keys)
	if diff := cmp.Diff(bodiesOf(direct, "direct"), bodiesOf(chained, "hours")); diff != "" {
		t.Errorf("hourly results (-direct +chained):\n%s", diff)
	}
	got := map[string]float64{}
	for _, m := range chained {
		r := resultOf(t, m.Data)
		got[fmt.Sprint(r.Key, " ", r.Start.Unix()/3600)] += r.Value.Total
	}
	if diff := cmp.Diff(sums, got); diff != "" {
		t.Errorf("hourly sums (-sent +chained):\n%s", diff)
	}
	if side := client.Read("OUT", "OUT.side.>"); len(side) > 0 {
		t.Errorf("%d records are late or rejected, the first %+v", len(side), side[0])
	}
}

func TestAChainThatWouldCountRevisionsTwiceIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	const allowed = "late: {allowed: 10s}\n"
	minutes := chainStage("minutes", "tens", "1m", "")
	host := harness.NewHost(t, nil)
	for _, revising := range []string{allowed, "emit: {early: 1s}"} {
		file := chainFile(t, chainStage("tens", "", "10s", revising), minutes)
		host.Start(file)
		host.AwaitLine("the refusal", func(line string) bool {
			return strings.HasPrefix(line, file+":") && strings.Contains(line, "emit.mode: final")
		})
		if code := host.Wait(); code != 1 {
			t.Errorf("with %s the exit status is %d", revising, code)
		}
	}

	host.Restart(chainFile(t, chainStage("tens", "", "10s", allowed+"emit: {mode: final}"), minutes))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", eventsAt(1, 11, 2, 70)...)
	wantCounts(t, client, "minutes", 0, "[0,60)=3")
}

func TestAPipelineThatMeetsAnotherGenerationStopsAndSaysSo(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t, chainFile(t, chainStage("tens", "", "10s", ""), chainStage("minutes", "tens", "1m", "")))
	client := inputClient(t, host.NATS)
	client.Publish("in.a", eventsAt(1, 61)...)
	wantCounts(t, client, "minutes", 0, "[0,60)=1")

	// A reset takes its readers along, so only one that was cut short leaves this behind.
	stray := client.Read("OUT", "OUT.tens.a")[0]
	_, err := client.JS.PublishMsg(t.Context(), &nats.Msg{Subject: stray.Subject, Data: []byte(stray.Data), Header: nats.Header{
		"Wasmark-Pipeline": {"tens"}, "Wasmark-Generation": {"2"}, "Wasmark-Time": stray.Header.Values("Wasmark-Time"),
	}})
	harness.Must(t, "publish a result of generation 2", err)
	host.AwaitLine("that minutes has stopped", func(line string) bool {
		return strings.Contains(line, `"pipeline":"minutes"`) && strings.Contains(line, "generation 2") && strings.Contains(line, "--reset")
	})
	client.Publish("in.a", eventsAt(121)...)
	client.Await("OUT", "OUT.tens.a", 3)
	host.Stop()
	host.Restart()
	wantCounts(t, client, "minutes", 0, "[0,60)=1")
}
