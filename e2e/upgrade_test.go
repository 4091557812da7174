package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// Every result of these pipelines has a field n that counts records. The %s stands for the time at which ENDED ends.
const upgradePipelines = `name: split
shards: 2
sources: [{stream: IN, subjects: ["in.{shard}.*"]}]
plugin: {ref: builtin:stats, config: {time: t, key: k, aggregates: {n: count, mean: avg(t)}}}
watermark: {max_future: off}
window: {type: tumbling, size: 10s}
sink: {stream: OUT, subject: "out.split.{key}"}
---
name: minutes
sources: [{pipeline: split}]
plugin: {ref: builtin:stats, config: {key: key, aggregates: {n: sum(value.n)}}}
window: {type: tumbling, size: 1m}
sink: {stream: OUT, subject: "out.minutes.{key}"}
---
name: uploaded
sources: [{stream: SECONDS}]
plugin: {ref: scaled@1.0.0, config: {scale: 1}}
watermark: {max_future: off}
window: {type: tumbling, size: 10s}
sink: {stream: OUT, subject: out.uploaded.all}
---
name: ended
sources: [{stream: ENDED, until: %s}, {stream: IN}]
plugin: {ref: builtin:stats, config: {time: t, key: k, aggregates: {n: count}}}
watermark: {lag: 30s, max_future: off}
window: {type: tumbling, size: 10s}
sink: {stream: OUT, subject: "out.ended.{key}"}
---
name: silent
sources: [{stream: RARE}]
plugin: {ref: builtin:stats, config: {time: t, key: k, aggregates: {n: count}}}
watermark: {advance_on_silence: 100ms}
window: {type: tumbling, size: 100ms}
sink: {stream: OUT, subject: "out.silent.{key}"}
---
name: after-silent
sources: [{pipeline: silent}]
plugin: {ref: builtin:stats, config: {key: key, aggregates: {n: sum(value.n)}}}
window: {type: tumbling, size: 1s}
sink: {stream: OUT, subject: "out.after-silent.{key}"}
`

// An upgrade is a server with the sources of upgradePipelines, on which released and new hosts take turns.
type upgrade struct {
	*harness.Client
	t       *testing.T
	url     string
	release harness.Release
	file    string
	hosts   []*harness.Host

	first   int64 // the time of the first event, in Unix seconds: about a minute before ENDED ends
	seconds int64 // how many seconds of events have been sent
	rare    int   // how many records RARE has
}

func newUpgrade(t *testing.T) *upgrade {
	t.Parallel()
	harness.Require(t, harness.Chains)
	u := &upgrade{t: t, release: harness.Released(t), url: harness.NATS(t).URL()}
	u.Client = harness.Connect(t, u.url)
	u.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
	for _, name := range []string{"SECONDS", "ENDED", "RARE"} {
		u.CreateStream(jetstream.StreamConfig{Name: name})
	}
	until := u.Info("ENDED").TimeStamp
	u.first = until.Add(-time.Minute).Truncate(10 * time.Second).Unix()
	u.file = harness.File(t, "upgrade.yaml", fmt.Sprintf(upgradePipelines, until.UTC().Format(time.RFC3339Nano)))
	u.sendRare()
	return u
}

// start runs a host from a binary. Time alone brings no checkpoint unless args say otherwise.
func (u *upgrade) start(binary, name string, args ...string) *harness.Host {
	u.t.Helper()
	host := harness.NewHost(u.t, []string{"WASMARK_CHECKPOINT_INTERVAL=1h"}, append([]string{"--nats", u.url, "--name", name}, args...)...)
	host.Binary = binary
	host.Restart()
	u.hosts = append(u.hosts, host)
	return host
}

// apply uploads the released plugin and applies the pipelines, with the command line of the host's own binary.
func (u *upgrade) apply(host *harness.Host) {
	u.t.Helper()
	for _, args := range [][]string{
		{"plugin", "push", u.release.Plugin, "--name", "scaled", "--version", "1.0.0"},
		{"apply", "-f", u.file, "--wait", "--timeout", harness.Timeout.String()},
	} {
		if out := harness.Finish(u.t, harness.Command(u.t, host.Binary, append(args, "--host", host.Listen)...)); out.Code != 0 {
			u.t.Fatalf("%s: %+v", args[0], out)
		}
	}
}

// recordsAt returns a record for each of the two shards and for the uploaded plugin.
func recordsAt(second int64) []*nats.Msg {
	return []*nats.Msg{
		{Subject: "in.0.a", Data: fmt.Appendf(nil, `{"t":%d,"k":"a"}`, second)},
		{Subject: "in.1.b", Data: fmt.Appendf(nil, `{"t":%d,"k":"b"}`, second)},
		{Subject: "SECONDS", Data: fmt.Append(nil, second)},
	}
}

// sendUpTo sends the records of every second that has not been sent, up to but not including end.
func (u *upgrade) sendUpTo(end int64) {
	u.t.Helper()
	for ; u.seconds < end; u.seconds++ {
		u.PublishAll(slices.Values(recordsAt(u.first + u.seconds)))
	}
}

// sendRare sends a record whose window only silence can close. It is an hour after the last one, so it is never late.
func (u *upgrade) sendRare() {
	u.t.Helper()
	u.Publish("RARE", eventsAt(3600*u.rare)...)
	u.rare++
}

// eventually fails at once if a pipeline has stopped, as one does when its recovery gives other results than were sent.
func (u *upgrade) eventually(check func() error) {
	u.t.Helper()
	harness.Eventually(u.t, func() error {
		for _, host := range u.hosts {
			if stops := host.Logged("pipeline stopped"); len(stops) > 0 {
				u.t.Fatalf("a pipeline stopped: %v", stops[0])
			}
		}
		return check()
	})
}

// awaitCounts waits until the results of each pipeline count at least so many records.
func (u *upgrade) awaitCounts(want map[string]int) (got map[string]int) {
	u.t.Helper()
	u.eventually(func() error {
		got = map[string]int{}
		for _, m := range u.Read("OUT", "out.>") {
			got[m.Header.Get("Wasmark-Pipeline")] += resultOf(u.t, m.Data).Value.N
		}
		for name, least := range want {
			if got[name] < least {
				return fmt.Errorf("the results count %v records, want %v", got, want)
			}
		}
		return nil
	})
	return got
}

// allResults waits until every record is in a result, and fails if one is in two.
func (u *upgrade) allResults() []harness.Message {
	u.t.Helper()
	n := int(u.seconds)
	want := map[string]int{"split": 2 * n, "minutes": 2 * n, "ended": 2 * n, "uploaded": n, "silent": u.rare, "after-silent": u.rare}
	if got := u.awaitCounts(want); !maps.Equal(got, want) {
		u.t.Errorf("the results count %v records, want %v", got, want)
	}
	return u.Read("OUT", "out.>")
}

// finish closes every window and stops the hosts. It returns the results, and those that one of today's hosts gives
// when it reads the same sources undisturbed.
func (u *upgrade) finish() (upgraded, undisturbed []harness.Message) {
	u.t.Helper()
	u.PublishAll(slices.Values(recordsAt(u.first + u.seconds + 200)))
	upgraded = u.allResults()
	for _, host := range u.hosts {
		host.Kill()
	}
	u.DeleteStream("OUT")
	u.apply(u.start(harness.Binary(u.t), "calm", "--prefix", "CALM"))
	return upgraded, u.allResults()
}

// wantSameResults compares the results under each subject, in order, with their headers. Today's host marks more windows
// as partial, so a result that a released host may have sent, up to sequence lastReleased, may lack that mark.
// It returns how many do.
func (u *upgrade) wantSameResults(upgraded, undisturbed []harness.Message, lastReleased uint64) (unmarked int) {
	u.t.Helper()
	text := func(m harness.Message) string {
		maps.DeleteFunc(m.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-") })
		return fmt.Sprint(m.Header, " ", m.Data)
	}
	got, want := map[string][]string{}, map[string][]string{}
	for _, m := range undisturbed {
		want[m.Subject] = append(want[m.Subject], text(m))
	}
	for _, m := range upgraded {
		result, place := text(m), len(got[m.Subject])
		if m.Sequence <= lastReleased && place < len(want[m.Subject]) {
			if marked := want[m.Subject][place]; marked != result && strings.Replace(marked, `"partial":true,`, "", 1) == result {
				result = marked
				unmarked++
			}
		}
		got[m.Subject] = append(got[m.Subject], result)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		u.t.Errorf("results (-undisturbed +upgraded):\n%s", diff)
	}
	return unmarked
}

func TestTodaysHostFinishesWhatAKilledReleasedHostBegan(t *testing.T) {
	u := newUpgrade(t)
	// A clean stop leaves checkpoints with open windows.
	released := u.start(u.release.Binary, "old")
	u.apply(released)
	u.sendUpTo(15)
	u.awaitCounts(map[string]int{"split": 20, "uploaded": 10, "after-silent": 1})
	released.Stop()

	// Beyond them go results that only the released rules give again: windows that end within the lag of an `until`
	// and are not partial, and a watermark message for every window of a silence.
	const idleWatermarks = "_wasmark.OUT.watermark.silent"
	beforeCheckpoint := len(u.Read("OUT", idleWatermarks))
	u.sendRare()
	released = u.start(u.release.Binary, "old", "--lease", "5s")
	u.sendUpTo(85)
	u.awaitCounts(map[string]int{"split": 160, "minutes": 1, "uploaded": 80, "ended": 100, "after-silent": 2})
	u.Await("OUT", idleWatermarks, beforeCheckpoint+30)
	released.Kill()
	lastReleased := u.Info("OUT").State.LastSeq

	u.sendUpTo(125)
	u.sendRare()
	today := u.start(harness.Binary(t), "new")
	u.awaitCounts(map[string]int{"split": 240, "uploaded": 120, "ended": 180, "after-silent": 3})
	for _, name := range []string{"minutes", "uploaded", "ended", "silent"} {
		if e := today.Await("pipeline started", "pipeline", name); e.Text("to_recover") == "0" {
			t.Errorf("pipeline %s had no results beyond its checkpoint: %v", name, e)
		}
	}
	today.Await("pipeline started", "pipeline", "uploaded", "open_windows", "1")

	// Applying the file again moves the pipelines to today's built-in plugin, with their open windows.
	u.apply(today)
	u.sendUpTo(150)
	upgraded, undisturbed := u.finish()
	if u.wantSameResults(upgraded, undisturbed, lastReleased) == 0 {
		t.Error("the released host sent no result that today's rules mark as partial")
	}
}

func TestTwoReleasedHostsAreReplacedOneByOne(t *testing.T) {
	u := newUpgrade(t)
	// No lease ends during the test, so pipelines move only by being handed over.
	settings := []string{"--lease", "1h", "--checkpoint-interval", "500ms"}
	old := []*harness.Host{u.start(u.release.Binary, "old-a", settings...), u.start(u.release.Binary, "old-b", settings...)}
	u.apply(old[0])
	stopFlow := u.flow()
	var lastReleased uint64
	for i, host := range old {
		u.awaitResultsFrom(host)
		host.Stop()
		lastReleased = u.Info("OUT").State.LastSeq
		u.sendRare()
		u.awaitResultsFrom(u.start(harness.Binary(t), fmt.Sprint("new-", i), settings...))
	}
	stopFlow()
	upgraded, undisturbed := u.finish()
	u.wantSameResults(upgraded, undisturbed, lastReleased)
}

// awaitResultsFrom waits until a host has started a pipeline, and every pipeline that has steady input has sent a result since.
func (u *upgrade) awaitResultsFrom(host *harness.Host) {
	u.t.Helper()
	host.Await("pipeline started")
	before := u.awaitCounts(nil)
	want := map[string]int{}
	for _, name := range []string{"split", "minutes", "uploaded", "ended"} {
		want[name] = before[name] + 1
	}
	u.awaitCounts(want)
}

// flow sends a second of events every 20 ms until stop is called.
func (u *upgrade) flow() (stop func()) {
	ctx, cancel := context.WithCancel(u.t.Context())
	var sender errgroup.Group
	sender.Go(func() error {
		for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
			for _, record := range recordsAt(u.first + u.seconds) {
				if _, err := u.JS.PublishMsg(u.t.Context(), record); err != nil {
					return err
				}
			}
			u.seconds++
		}
		return nil
	})
	return func() {
		cancel()
		harness.Must(u.t, "send the input", sender.Wait())
	}
}
