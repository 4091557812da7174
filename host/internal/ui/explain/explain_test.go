package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// at counts seconds from 10:00.
func at(seconds int) time.Time { return time.Date(2026, 3, 1, 10, 0, seconds, 0, time.UTC) }

func active(name string, watermark, arrival int) engine.Partition {
	return engine.Partition{Source: "IN", Name: name, State: "active", Watermark: at(watermark), LastArrival: at(arrival)}
}

// waitingOn is a pipeline at 10:00:20 whose window [10:00:00, 10:00:10) waits on partitions, the worst first.
func waitingOn(w spec.Watermark, partitions ...engine.Partition) *status.Report {
	w.PartitionBy.Kind = spec.ByPlugin
	if partitions[0].Name == "" {
		w.PartitionBy.Kind = spec.ByNone
	}
	x := &engine.Explanation{
		Watermark: partitions[0].Watermark, HeldBy: &partitions[0], HeldSince: at(3), Partitions: partitions,
		PartitionCount: len(partitions),
		OpenWindows:    1, Next: &engine.DueWindow{Start: at(0), End: at(10), Needs: at(10)},
	}
	for _, p := range partitions {
		if p.LastArrival.After(x.Clock) {
			x.Clock = p.LastArrival
		}
	}
	return &status.Report{
		Definition: &stored.Definition{Name: "p", Revision: 2, Applied: at(0)},
		Pipeline:   &spec.Pipeline{Sources: []spec.Source{{Stream: "IN", Subjects: []string{"in.*"}}}, Watermark: w},
		Status: runner.Status{
			Phase: runner.Running, Host: "h", Since: at(0), Time: x, OpenWindows: 1,
			Counts: engine.Counts{Records: 1, Aggregated: 1, Events: 1},
		},
		Settled: true, Now: at(20),
	}
}

func silent(edit func(*status.Report, *engine.Explanation)) *status.Report {
	r := waitingOn(spec.Watermark{}, active("", 3, 3))
	edit(r, r.Status.Time)
	return r
}

func said(topics string, chain ...*status.Report) string {
	var lines []string
	for _, s := range Status(chain...) {
		if strings.Contains(topics, s.Topic) {
			lines = append(lines, s.Topic+": "+s.Text)
		}
	}
	return strings.Join(lines, "\n")
}

func TestTheLastWindowInWords(t *testing.T) {
	r := waitingOn(spec.Watermark{}, active("", 3, 3))
	r.Pipeline.Freshness = 10 * time.Second
	const want = `state: p is running on host h (for 20s).
window: [2026-03-01T10:00:00Z, 2026-03-01T10:00:10Z) is still open. It fires when the watermark reaches its end, and the watermark is 7s short.
why: The watermark follows the events, not the clock. The window waits for an event at 2026-03-01T10:00:10Z or later; the last event arrived 17s ago.
fix: Such an event closes it. To close it even if none comes, set ` + "`watermark.advance_on_silence: 30s`" + `.
watermark: 2026-03-01T10:00:03Z, which is 17s behind the clock.
sla: Missed: the watermark may trail the clock by 10s.
records: 1 read = 1 aggregated + 0 skipped + 0 late + 0 rejected.
results: 0 sent, and 1 window open.`
	if got := said("state window why fix watermark sla records results", r); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestEachObstacleGetsItsOwnRemedy(t *testing.T) {
	type report = status.Report
	type times = engine.Explanation
	unheard := engine.Partition{Source: "IN", Name: "b", State: "waiting", Listed: true}
	lagging := active("", 3, 3)
	lagging.Lag = 5 * time.Second
	// Each want is in the words, and a want that starts with ! is not.
	for name, c := range map[string]struct {
		report *report
		want   []string
	}{
		"lag": {waitingOn(spec.Watermark{}, lagging), []string{"an event at 2026-03-01T10:00:15Z or later (the lag is 5s)"}},
		"silence": {
			waitingOn(spec.Watermark{AdvanceOnSilence: 30 * time.Second}, active("", 3, 3)), []string{"(30s) closes it in 13s", "!set `"},
		},
		"silence, far from the end": {
			waitingOn(spec.Watermark{AdvanceOnSilence: time.Second}, active("", 3, 18)), []string{
				"closes it in 5s", "none has moved the watermark for 17s",
			},
		},
		"silence that never comes": {silent(func(r *report, _ *times) {
			r.Pipeline.Watermark.AdvanceOnSilence, r.Status.Counts.Skipped = time.Second, 5
		}), []string{"keep ending the silence"}},
		"a clock that stands": {
			waitingOn(spec.Watermark{AdvanceOnSilence: time.Second}, active("", 3, 3)),
			[]string{"the arrival clock stands at 2026-03-01T10:00:03Z", "!keep ending the silence"},
		},
		"failed window": {silent(func(_ *report, x *times) {
			x.FailedCount, x.Failed = 12, []engine.FailedWindow{{Key: "hot", Start: at(0), End: at(10), Reason: "add: out of memory"}}
		}), []string{`10:00:10Z) of key "hot" has failed`, "add: out of memory.", "12 open windows have failed", "`--reset`"}},
		"large accumulator": {silent(func(_ *report, x *times) {
			x.Largest = &engine.LargestAccumulator{Key: "hot", Bytes: 28_000, MemoryLimit: 64 << 20}
		}), []string{"!limits.memory"}},
		"accumulator near the limit": {silent(func(_ *report, x *times) {
			x.Largest = &engine.LargestAccumulator{Key: "hot\n", Bytes: 5 << 20, MemoryLimit: 64 << 20, NearLimit: true}
		}), []string{`key "hot\n" has grown to 5.0MiB`, "`limits.memory`, which is 64MiB"}},
		"max_wait": {
			waitingOn(spec.Watermark{MaxWait: time.Minute}, active("", 3, 3)), []string{"closes the window in 50s", "!advance_on_silence"},
		},
		"never spoke": {
			waitingOn(spec.Watermark{}, unheard, active("a", 15, 15)),
			[]string{
				"there is no watermark yet", `Partition "b" holds the watermark back: it has sent nothing`, "idle_timeout: 1m",
				"watermark.partitions",
			},
		},
		"about to go idle": {
			waitingOn(spec.Watermark{IdleTimeout: time.Minute}, unheard, active("a", 15, 15)), []string{"goes idle in 43s"},
		},
		"fell silent": {
			waitingOn(spec.Watermark{}, active("b", 3, 3), active("c", 4, 4), active("a", 19, 19)),
			[]string{`Partition "b" has held the watermark back for 17s`, "At least 1 more of the 3", "idle_timeout: 1m", "!max_wait"},
		},
		"slow clock": {
			waitingOn(spec.Watermark{}, active("b", 3, 19), active("a", 19, 19)),
			[]string{"still sending", "max_wait: 5m", "!idle_timeout"},
		},
		"all behind": {
			waitingOn(spec.Watermark{}, active("b", 3, 3), active("a", 4, 4)),
			[]string{"each of 2 partitions", "advance_on_silence", "!idle_timeout"},
		},
		"no punctuation": {
			waitingOn(spec.Watermark{Strategy: spec.Punctuated}, engine.Partition{Source: "IN", LastArrival: at(3)}),
			[]string{"Stream IN has sent events but no watermark"},
		},
		"interval": {silent(func(r *report, x *times) {
			r.Pipeline.Watermark.Interval, x.HeldBy.Watermark = time.Minute, at(12)
		}), []string{"moves only every 1m"}},
		"all idle": {silent(func(_ *report, x *times) { x.HeldBy = nil }), []string{"Every partition is idle", "advance_on_silence"}},
		"final": {
			silent(func(_ *report, x *times) { x.Next.Needs = at(70) }), []string{"10:01:10Z (its end plus `late.allowed`", "1m7s short"},
		},
		"future": {
			silent(func(_ *report, x *times) { x.Watermark, x.Next = at(1820), nil }), []string{"30m ahead of the clock", "max_future"},
		},
		"nothing open": {
			silent(func(_ *report, x *times) { x.Next, x.OpenWindows = nil, 0 }), []string{"No window is open", "!why:", "!fix:"},
		},
		"backlog": {silent(func(r *report, _ *times) {
			r.Sources = []status.Backlog{{Stream: "IN", Position: 5, Last: 900, Unread: at(4)}}
		}), []string{"backlog", "sequence 5 of 900", "!advance_on_silence"}},
		"no records": {
			silent(func(r *report, x *times) { r.Status.Counts, *x = engine.Counts{}, times{} }),
			[]string{"No record has been read from IN under in.*"},
		},
		"all rejected": {silent(func(r *report, x *times) {
			r.Status.Counts, *x, r.Pipeline.Rejected.Subject = engine.Counts{Records: 2, Rejected: 2}, times{}, "bad"
			r.Status.Rejected = []runner.Sample{{Reason: "no time"}}
		}), []string{"2 of 2 were rejected, the latest because: no time.", "wasmark redrive p"}},
		"paused": {
			silent(func(r *report, _ *times) { r.Status.Phase = runner.Paused }),
			[]string{"still open", "wasmark resume p", "!advance_on_silence"},
		},
		"no source": {silent(func(r *report, _ *times) {
			r.Status = runner.Status{Phase: runner.Waiting, Cause: "read IN: the stream does not exist"}
		}), []string{"wasmark publish in.x PAYLOAD --create-stream IN"}},
		"stopped": {silent(func(r *report, _ *times) {
			r.Status.Phase, r.Status.Cause, r.Status.Remedy = runner.Stopped, "input was lost", "force it"
		}), []string{"p has stopped", "why: Input was lost.", "fix: Force it."}},
		"failed swap": {
			silent(func(r *report, _ *times) { r.Status.Revision, r.Status.SwapError = 1, "no way" }),
			[]string{"revision 1 still runs: no way.", "rollback p --to 1"},
		},
	} {
		got := said("state window why fix", c.report)
		for _, want := range c.want {
			if text, absent := strings.CutPrefix(want, "!"); strings.Contains(got, text) == absent {
				t.Errorf("%s: want %q in\n%s", name, want, got)
			}
		}
	}
}

func TestAChainIsFollowedToItsCause(t *testing.T) {
	reading := func(upstream string) *status.Report {
		return waitingOn(spec.Watermark{}, engine.Partition{Source: upstream, Upstream: true, Watermark: at(3), LastArrival: at(3)})
	}
	got := said("why fix", reading("minutes"), reading("seconds"), waitingOn(spec.Watermark{}, active("b", 3, 3), active("a", 19, 19)))
	for _, want := range []string{"why: Upstream pipeline minutes has held",
		`In seconds: Partition "b" has held`, "In seconds: Set `watermark.idle_timeout"} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestASilentUpstreamSaysWhenItsNextMessageIsDue(t *testing.T) {
	reader := waitingOn(spec.Watermark{}, engine.Partition{Source: "up", Upstream: true, Watermark: at(3), LastArrival: at(3)})
	upstream := silent(func(r *status.Report, x *engine.Explanation) {
		r.Pipeline.Watermark.AdvanceOnSilence, x.Next, x.NextMessage = time.Second, nil, at(900)
	})
	if got := said("why fix", reader, upstream); !strings.Contains(got, "The next is for 2026-03-01T10:15:00Z") ||
		strings.Contains(got, "only newer events") {
		t.Error(got)
	}
}

func TestResultsThatWaitForTheSinkAreNotCalledSent(t *testing.T) {
	r := silent(func(r *status.Report, _ *engine.Explanation) { r.Status.Counts.Results, r.Status.Queued = 16, 984 })
	const sent = "results: 16 sent, and 1 window open."
	if got := said("results", r); got != sent {
		t.Errorf("while it runs: %s", got)
	}
	r.Status.Phase = runner.Waiting
	if got := said("results", r); got != sent+"\nresults: Made, but not yet stored in the sink: 984 more." {
		t.Errorf("while it waits: %s", got)
	}
}
