package engine_test

import (
	stdcmp "cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// shardedRun feeds a scenario to shards, each of which reads at its own pace.
type shardedRun struct {
	t rapid.TB
	scenario
	shards []*testShard
	got    outcome
	// promised is the least watermark that the shards have sent, which no later result may be behind.
	promised int64
}

type testShard struct {
	*savedEngine
	next int   // the index of its next input
	sent int64 // its latest watermark message
}

func newShardedRun(t rapid.TB, s scenario, shards int) *shardedRun {
	r := &shardedRun{t: t, scenario: s, promised: minusInfinity}
	for i := range max(shards, 1) {
		shard := &testShard{sent: minusInfinity}
		shard.savedEngine = newSavedEngine(t, s.p, tracer, r.options(shard, i, shards))
		r.shards = append(r.shards, shard)
	}
	return r
}

func (r *shardedRun) options(shard *testShard, number, shards int) engine.Options {
	o := r.o
	o.Shard, o.Shards = number, shards
	o.Emit = func(out *engine.Output) error {
		switch {
		case out.Kind == engine.WatermarkOutput:
			shard.sent = out.Watermark
			least := slices.MinFunc(r.shards, func(a, b *testShard) int { return stdcmp.Compare(a.sent, b.sent) })
			r.promised = max(r.promised, least.sent)
			return nil
		case out.Kind == engine.Result && out.Window.End <= r.promised:
			return fmt.Errorf("%s came after every shard had sent watermark %d", out.Body, r.promised)
		}
		return r.got.emit(r.p, out)
	}
	return o
}

// read gives a shard its input up to an index.
func (r *shardedRun) read(shard *testShard, end int) {
	groups := r.p.GroupsOf(shard.options.Shard, shard.options.Shards)
	for ; shard.next < min(end, len(r.inputs)); shard.next++ {
		in := r.inputs[shard.next]
		group, split := r.p.Sources[in.Source].GroupOf([]byte(in.Subject))
		switch {
		case in.Kind == tickInput:
			must(r.t, shard.Tick(in.Arrival))
		case in.Kind == endInput:
			must(r.t, shard.EndInput(in.Source))
		case !split || groups.Has(group):
			var b engine.Batch
			in.addTo(&b)
			must(r.t, shard.Process(&b))
		}
	}
}

// reshard replaces the shards, wherever they are, with another number of them.
func (r *shardedRun) reshard(shards int) {
	former := slices.SortedStableFunc(slices.Values(r.shards), func(a, b *testShard) int { return a.next - b.next })
	r.shards = nil
	for i := range max(shards, 1) {
		shard := &testShard{savedEngine: &savedEngine{p: r.p, plugin: tracer}, next: len(r.inputs), sent: minusInfinity}
		shard.options = r.options(shard, i, shards)
		groups := r.p.GroupsOf(i, shards)
		var parents []engine.FormerShard
		for _, f := range former {
			if groups.Intersect(r.p.GroupsOf(f.options.Shard, f.options.Shards)).Len() == 0 {
				continue
			}
			snapshot, err := f.checkpoint(1 << 20)
			must(r.t, err)
			positions := slices.Repeat([]uint64{uint64(f.next)}, len(r.p.Sources)) // an input's position is its index plus one
			parents = append(parents, engine.FormerShard{Shard: f.options.Shard, Shards: f.options.Shards, Snapshot: snapshot, Positions: positions})
			for entry, list := new(window.Entry), f.saved; len(list) > 0; {
				list, err = entry.Decode(list)
				must(r.t, err)
				if groups.Has(int(entry.Group)) {
					shard.saved = entry.Append(shard.saved)
				}
			}
			shard.next = min(shard.next, f.next)
		}
		snapshot, err := engine.TakeOver(r.p, shard.options, parents)
		must(r.t, err)
		shard.Engine, err = engine.Restore(r.p, tracer, shard.withEmptyDisk(), snapshot)
		must(r.t, err)
		must(r.t, shard.Load(shard.saved))
		r.shards = append(r.shards, shard)
	}
}

// wander lets the shards read some way, and disturbs and reshards them, a few times over.
func (r *shardedRun) wander(d drawer) {
	for range d.number("reshardings", 0, 4) {
		for _, shard := range r.shards {
			for range 2 {
				r.read(shard, shard.next+int(d.number("ahead", 0, len(r.inputs)/3+1)))
				must(d, shard.disturbance(d)())
			}
		}
		r.reshard(d.shards(r.p))
	}
}

func (d drawer) shards(p *spec.Pipeline) int { return int(d.number("shards", 0, min(p.Groups(), 5))) }

// finish reads to the end, and returns the sorted outputs and the sum of the counts.
func (r *shardedRun) finish() outcome {
	for _, shard := range r.shards {
		r.read(shard, len(r.inputs))
		must(r.t, shard.Finish())
		r.got.Counts = r.got.Counts.Plus(shard.Counts())
	}
	if r.o.SendWatermarks && r.promised != window.Never {
		r.t.Fatalf("after the end, the least watermark that the shards have sent is %d", r.promised)
	}
	slices.Sort(r.got.Exact)
	return r.got
}

var revisionField = regexp.MustCompile(`"revision":\d+`)

// withoutEarly leaves out the early results, and the revisions that they use up.
func withoutEarly(got outcome) (bodies []string) {
	for _, line := range got.Exact {
		if _, body, isResult := strings.Cut(line, `{"pipeline"`); !isResult {
			bodies = append(bodies, line)
		} else if !strings.Contains(body, `"timing":"early"`) {
			bodies = append(bodies, revisionField.ReplaceAllString(body, ""))
		}
	}
	slices.Sort(bodies)
	return bodies
}

func TestShardsThatTheHostSplitsGiveTheOutputsOfOneEngine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		s := d.scenario()
		s.o.Arrival, s.o.Rules, s.p.KeyGroups = true, engine.NewestRules, pick(d, "key groups", 0, 1, 2, 3, 5, 16)
		sessions := s.p.Window.Type == spec.Session
		for i := range s.inputs {
			in := &s.inputs[i]
			in.Redriven = false
			if in.Kind == endInput && s.p.Emit.Empty > 0 { // the end goes by the greatest time, so no record may follow it
				in.Kind = tickInput
			}
			for j := range in.Outputs {
				if sessions || s.p.Watermark.PerKey || s.p.Dedupe != nil { // only the shard of an event knows what became of it
					in.Outputs[j].Key = in.Outputs[0].Key
				}
			}
		}
		if sessions {
			s.p.Emit.Early = 0 // one more early result would change which ones the next replaces
		}
		s.p.Late.Coalesce = 0 // see the next test
		r := newShardedRun(d, s, d.shards(s.p))
		r.wander(d)
		want, got := newShardedRun(d, s, 0).finish(), r.finish()
		if s.p.Emit.Early > 0 { // a window may get one more early result while its new shard catches up
			want.Exact, got.Exact = withoutEarly(want), withoutEarly(got)
			got.Counts.Results, got.Counts.RejectedWindows = want.Counts.Results, want.Counts.RejectedWindows
			want.Exact, got.Exact = slices.Compact(want.Exact), slices.Compact(got.Exact)
		}
		if !slices.Equal(want.Exact, got.Exact) || want.Counts != got.Counts {
			t.Fatalf("%+v\n-one engine +shards:\n%s%s", *s.p, cmp.Diff(want.Exact, got.Exact), cmp.Diff(want.Counts, got.Counts))
		}
	})
}

var windowAndEvents = regexp.MustCompile(`^("\w*" \{.*?\}) .*(?:true|false):(.*?)" (?:empty )?\{`)

// A correction that waits may go out sooner while its new shard catches up, so only the last result of each window is the same.
func TestCoalescedCorrectionsSurviveResharding(t *testing.T) {
	lastResults := func(got outcome) map[string]string {
		last := map[string]string{}
		for _, line := range got.Exact {
			if m := windowAndEvents.FindStringSubmatch(line); m != nil && len(m[2]) >= len(last[m[1]]) {
				last[m[1]] = m[2]
			}
		}
		return last
	}
	compared := 0
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		s := d.scenario()
		s.o.Arrival, s.o.Rules, s.p.KeyGroups = true, engine.NewestRules, pick(d, "key groups", 0, 2, 5)
		s.p.Window, s.p.Emit = spec.Window{Type: spec.Tumbling, Size: d.duration("size", 1, 12)}, spec.Emit{}
		s.p.Late = spec.Late{Allowed: d.duration("allowed", 1, 25), Coalesce: d.duration("coalesce", 1, 9)}
		for i := range s.inputs {
			s.inputs[i].Redriven = false
			for j := range s.inputs[i].Outputs {
				s.inputs[i].Outputs[j].Value = nil
			}
		}
		r := newShardedRun(d, s, d.shards(s.p))
		r.wander(d)
		want := lastResults(newShardedRun(d, s, 0).finish())
		if diff := cmp.Diff(want, lastResults(r.finish())); diff != "" {
			t.Fatalf("%+v\n-one engine +shards:\n%s", *s.p, diff)
		}
		compared += len(want)
	})
	if compared == 0 {
		t.Error("no result was compared")
	}
}

func TestARecordWithLateSessionsInSeveralShardsIsReportedOnce(t *testing.T) {
	s := scenario{p: pipeline(t, "sources: [{stream: S}]\nwindow: {type: session, gap: 1s}\n"), o: engine.Options{Arrival: true}}
	var late []abi.Output
	for key := range 20 {
		late = append(late, event(0, fmt.Sprint(key)))
	}
	now := event(int64(time.Hour), "a")
	s.inputs = []input{{Position: 1, Outputs: []abi.Output{now}}, {Position: 2, Outputs: append([]abi.Output{now}, late...)}}
	want, got := newShardedRun(t, s, 0).finish(), newShardedRun(t, s, 4).finish()
	if diff := cmp.Diff(want.Exact, got.Exact) + cmp.Diff(want.Counts, got.Counts); diff != "" || got.Counts.Late != 1 {
		t.Errorf("%+v\n-one engine +shards:\n%s", got.Counts, diff)
	}
}

// The ordinal in a tracer's value depends on what else a shard reads.
var tracedEvent = regexp.MustCompile(` (\d+)@`)

// If the source splits the keys, the watermark depends on the number of shards. Where no event is late, the results do not.
func TestShardsThatTheSourceSplitsKeepEveryEvent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		source := spec.Source{Stream: "S", Sharded: []string{"s.{shard}.*"}}
		p := &spec.Pipeline{Name: "p", Window: d.window(), Sources: []spec.Source{source}, KeyGroups: int(d.number("key groups", 1, 6))}
		p.Watermark = spec.Watermark{Strategy: spec.Bounded, Lag: 10, IdleTimeout: d.option("idle", 8), Interval: d.option("interval", 7)}
		p.Watermark.PartitionBy.Kind = pick(d, "partition_by", spec.ByNone, spec.BySubject, spec.ByPlugin)
		p.Watermark.AdvanceOnSilence, p.Late.Allowed = d.option("silence", 10), d.option("allowed", 9)
		p.Emit.Final = true
		s := scenario{p: p, o: engine.Options{Arrival: true, SendWatermarks: true}}
		for i := range d.number("records", 1, 80) {
			key := d.number("key", 0, 9)
			o := event(2*i-d.number("delay", 0, 4), fmt.Sprint(key))
			o.Partition = []byte(pick(d, "partition", "x", "y", "z"))
			subject := fmt.Sprintf("s.%d.%d", int(key)%p.KeyGroups, key)
			s.inputs = append(s.inputs, input{Position: uint64(i + 1), Arrival: 2 * i, Subject: subject, Outputs: []abi.Output{o}})
		}
		r := newShardedRun(d, s, d.shards(p))
		r.wander(d)
		want, got := newShardedRun(d, s, 0).finish(), r.finish()
		for _, lines := range [][]string{want.Exact, got.Exact} {
			for i, line := range lines {
				lines[i] = tracedEvent.ReplaceAllString(line, " @")
			}
			slices.Sort(lines)
		}
		if !slices.Equal(want.Exact, got.Exact) || want.Counts != got.Counts {
			t.Fatalf("%+v\n-one engine +shards:\n%s%s", *p, cmp.Diff(want.Exact, got.Exact), cmp.Diff(want.Counts, got.Counts))
		}
	})
}

// sourceSplit returns a run over two key groups. Each record is a group and an event time in seconds, and arrives a second
// after the one before.
func sourceSplit(t *testing.T, settings string, shards int, records ...[2]int64) *shardedRun {
	t.Helper()
	s := scenario{o: engine.Options{Arrival: true}}
	s.p = pipeline(t, "key_groups: 2\nsources: [{stream: S, subjects: ['s.{shard}']}]\nwindow: {type: tumbling, size: 10s}\n"+settings)
	for i, r := range records {
		s.inputs = append(s.inputs, input{
			Position: uint64(i + 1), Arrival: int64(i) * int64(time.Second), Subject: fmt.Sprint("s.", r[0]),
			Outputs: []abi.Output{event(r[1]*int64(time.Second), fmt.Sprint("k", r[0]))},
		})
	}
	return newShardedRun(t, s, shards)
}

func TestAGroupThatIsBehindFindsNothingLateAfterJoiningOneThatIsAhead(t *testing.T) {
	for _, settings := range []string{"", "watermark: {partition_by: subject}", "watermark: {partition_by: subject, idle_timeout: 1s}"} {
		for read := range 3 {
			r := sourceSplit(t, settings, 2, [2]int64{1, 1}, [2]int64{0, 500}, [2]int64{1, 2}, [2]int64{1, 15}, [2]int64{0, 510})
			r.read(r.shards[0], 5)
			r.read(r.shards[1], read)
			r.reshard(0)
			r.read(r.shards[0], 5)
			due, _ := r.shards[0].NextDue()
			must(t, r.shards[0].Tick(due))
			if w := time.Duration(r.shards[0].Watermark()); w < 15*time.Second {
				t.Errorf("%q after %d records: once it has caught up, the watermark is %v", settings, read, w)
			}
			got := r.finish()
			if want := (engine.Counts{Records: 5, Aggregated: 5, Events: 5, Results: 4}); got.Counts != want {
				t.Errorf("%q after %d records: %+v\n%q", settings, read, got.Counts, got.Lines)
			}
		}
	}
}

func TestANewShardWaitsForItsOwnPartitionsAndNoOthers(t *testing.T) {
	r := sourceSplit(t, "watermark: {partition_by: subject}", 0, [2]int64{0, 1}, [2]int64{1, 2}, [2]int64{0, 30})
	r.read(r.shards[0], 2)
	r.reshard(2)
	for i, want := range []time.Duration{30 * time.Second, 2 * time.Second} {
		r.read(r.shards[i], 3)
		must(t, r.shards[i].Tick(int64(time.Minute)))
		if got := time.Duration(r.shards[i].Watermark()); got != want {
			t.Errorf("the watermark of shard %d is %v, want %v", i, got, want)
		}
	}
}

func TestOrdinalsOfAKeyRiseWhenShardsJoin(t *testing.T) {
	r := sourceSplit(t, "", 2, [2]int64{1, 1}, [2]int64{1, 2}, [2]int64{1, 3}, [2]int64{0, 4}, [2]int64{1, 5})
	r.read(r.shards[0], 4)
	r.read(r.shards[1], 4)
	r.reshard(0)
	if got := strings.Join(r.finish().Lines, "\n"); !strings.Contains(got, " 3@3000000000 4@5000000000") {
		t.Error(got)
	}
}

// Checkpoints hold key groups, so these must never change.
func TestTheKeyGroupOfAKeyIsFixed(t *testing.T) {
	for key, want := range map[string]uint16{"": 0xef46db3751d8e999 % 128, "a": 0xd24ec4f1a98c6e5b % 128} {
		r := newRig(t, "window: {type: tumbling, size: 1s}", counter)
		r.send(record(event(0, key)))
		entries, _, err := r.SaveChanges(nil, 1<<20)
		must(t, err)
		var entry window.Entry
		if _, err := entry.Decode(entries); err != nil || entry.Group != want {
			t.Errorf("key %q is in group %d, want %d (%v)", key, entry.Group, want, err)
		}
	}
}
