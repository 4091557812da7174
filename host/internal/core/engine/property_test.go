package engine_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

type inputKind int

const (
	recordInput inputKind = iota
	failingInput
	unreadableInput
	progressInput
	tickInput
	endInput
)

type input struct {
	Kind               inputKind
	Source             int
	Position           uint64
	Arrival, Watermark int64
	Redriven           bool
	Partial            bool // an upstream result says partial, or a watermark message has PartialUntil
	PartialUntil       int64
	Subject, Header    string
	Outputs            []abi.Output
}

func (in input) addTo(b *engine.Batch) {
	r := record(in.Outputs...)
	r.Input, r.Position, r.Redriven, r.Subject = in.Source, in.Position, in.Redriven, []byte(in.Subject)
	r.Arrival, r.HasArrival = in.Arrival, true
	if in.Header != "" {
		r.Headers = (&abi.Header{Name: []byte("Zone"), Value: []byte(in.Header)}).Append(nil)
	}
	if in.Partial {
		r.Payload = partialResult(r.Payload)
	}
	switch in.Kind {
	case progressInput:
		b.AddWatermark(engine.WatermarkMessage{
			Input: in.Source, Position: in.Position, Arrival: in.Arrival,
			Watermark: in.Watermark, PartialUntil: in.PartialUntil, HasPartialUntil: in.Partial,
		})
	case unreadableInput:
		b.Reject(r, "unreadable")
	case failingInput:
		r.Payload = []byte("bad record")
		fallthrough
	default:
		b.Add(r)
	}
}

// scenario is a pipeline and its input. Every time and duration is a small number of units, after an origin.
type scenario struct {
	p      *spec.Pipeline
	o      engine.Options
	inputs []input
}

type drawer struct {
	*rapid.T
	unit, origin int64
}

func (d drawer) number(label string, least, greatest int) int64 {
	return int64(rapid.IntRange(least, greatest).Draw(d.T, label))
}

// oneIn is true about once in n draws. Rapid favours the ends of a range, so the rare case lies inside it.
func (d drawer) oneIn(n int, label string) bool {
	return rapid.Uint64().Draw(d.T, label)*0x9e3779b97f4a7c15>>40%uint64(n) == uint64(n-1)
}

func (d drawer) duration(label string, least, greatest int) time.Duration {
	return time.Duration(d.number(label, least, greatest) * d.unit)
}

func (d drawer) option(label string, greatest int) time.Duration {
	if !d.oneIn(3, label) {
		return 0
	}
	return d.duration(label, 1, greatest)
}

func pick[T any](d drawer, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(d.T, label)
}

func (d drawer) window() (w spec.Window) {
	w.Type = pick(d, "type", spec.Tumbling, spec.Sliding, spec.Session, spec.Cumulative)
	switch w.Type {
	case spec.Cumulative:
		w.Step = d.duration("step", 1, 4)
		w.Size, w.Offset = w.Step*time.Duration(d.number("steps", 1, 9)), d.duration("offset", -7, 7)
	case spec.Session:
		w.Gap = d.duration("gap", 1, 8)
	case spec.Sliding:
		w.Slide = d.duration("slide", 1, 5)
		w.Size, w.Offset = w.Slide+d.duration("more", 0, 40), d.duration("offset", -7, 7)
	default:
		w.Size, w.Offset = d.duration("size", 1, 12), d.duration("offset", -7, 7)
	}
	return w
}

// settings draws all that may change across a restore.
func (d drawer) settings(p *spec.Pipeline) {
	p.Watermark = spec.Watermark{
		Strategy: pick(d, "strategy", spec.Bounded, spec.Bounded, spec.Punctuated), PartitionBy: p.Watermark.PartitionBy,
		PerKey: p.Watermark.PerKey,
		Lag:    d.duration("lag", 0, 10), IdleTimeout: d.option("idle", 8), AdvanceOnSilence: d.option("silence", 10),
		MaxWait: d.option("max_wait", 30), Interval: d.option("interval", 7), MaxFuture: d.option("max_future", 20),
	}
	if p.Watermark.PartitionBy.Kind != spec.ByNone {
		p.Watermark.Partitions = pick(d, "listed", nil, nil, []string{"x"}, []string{"x", "y"})
	}
	p.Late.Allowed = pick(d, "allowed", 0, d.duration("little", 1, 5), d.duration("much", 6, 25))
	p.Emit = spec.Emit{Final: d.oneIn(6, "final")}
	if !p.Emit.Final {
		p.Emit.Early = d.option("early", 9)
	}
	p.Late.Coalesce, p.Dedupe = 0, nil
	if !p.Emit.Final && p.Late.Allowed > 0 {
		p.Late.Coalesce = d.option("coalesce", 9)
	}
	if p.Window.Type != spec.Session {
		p.Emit.Empty = d.option("empty", 25)
	}
	if d.oneIn(3, "dedupe") {
		p.Dedupe = &spec.Dedupe{Within: pick(d, "within", 0, d.duration("short", 1, 4), d.duration("long", 5, 30))}
	}
	if w := p.Watermark; w.PerKey {
		p.Watermark = spec.Watermark{
			PerKey: true, Strategy: spec.Bounded, PartitionBy: spec.PartitionBy{Kind: spec.ByNone},
			Lag: w.Lag, MaxFuture: w.MaxFuture, MaxWait: d.duration("max_wait", 1, 80),
		}
	}
}

func (d drawer) scenario() scenario {
	stream, upstream := spec.Source{Stream: "S"}, spec.Source{Pipeline: "u"}
	p := &spec.Pipeline{Name: "p", Window: d.window(), Sources: pick(d, "sources",
		[]spec.Source{stream}, []spec.Source{stream}, []spec.Source{stream}, []spec.Source{stream, {Stream: "T"}},
		[]spec.Source{upstream}, []spec.Source{stream, upstream}, []spec.Source{upstream, {Pipeline: "v"}})}
	p.Watermark.PartitionBy = pick(d, "partition_by", spec.PartitionBy{Kind: spec.ByNone}, spec.PartitionBy{Kind: spec.ByPlugin},
		spec.PartitionBy{Kind: spec.BySubject}, spec.PartitionBy{Kind: spec.ByToken, Token: 2},
		spec.PartitionBy{Kind: spec.ByHeader, Header: "Zone"})
	p.Watermark.PerKey = p.Sources[len(p.Sources)-1].Pipeline == "" && d.oneIn(3, "scope")
	d.settings(p)
	s := scenario{p: p, o: engine.Options{
		LoadZone: time.LoadLocation, Generation: 1, Arrival: !d.oneIn(5, "no arrival"), SendWatermarks: d.oneIn(2, "progress"),
		From: d.origin, Until: d.origin + 30*d.unit, HasFrom: d.oneIn(4, "from"), HasUntil: d.oneIn(4, "until"),
		Rules: pick(d, "rules", engine.NewestRules, engine.NewestRules, engine.NewestRules, engine.FirstRules),
	}}
	p.Shards = pick(d, "shards", 0, 0, 0, 2)
	clock, faulty := d.origin+int64(d.duration("start", -40, 10)), d.oneIn(5, "faulty")
	for i := range 1 + d.number("tens", 0, 7)*10 + d.number("ones", 0, 9) {
		clock += int64(d.duration("pause", 0, 3))
		if d.oneIn(20, "silence") {
			clock += int64(d.duration("silence", 0, 90))
		}
		in := input{Source: int(d.number("source", 0, len(p.Sources)-1)), Position: uint64(i + 1), Arrival: clock}
		switch {
		case p.Sources[in.Source].Pipeline != "" && d.oneIn(3, "progress"):
			in.Kind, in.Watermark = progressInput, clock-int64(d.duration("behind", 0, 15))
		case i > 0 && d.oneIn(15, "tick"):
			in.Kind = tickInput
		case i > 0 && d.oneIn(90, "end"):
			in.Kind = endInput
		case d.oneIn(25, "bad"):
			in.Kind = pick(d, "how", failingInput, unreadableInput)
		default:
			d.record(&in, faulty)
			in.Redriven = d.oneIn(30, "redriven") && i > 0
		}
		if d.oneIn(12, "partial") {
			in.Partial, in.PartialUntil = true, in.Watermark+int64(d.duration("partial until", -10, 5))
		}
		if in.Kind != tickInput && d.oneIn(20, "straggler") {
			in.Arrival -= int64(d.duration("straggle", 1, 5))
		}
		s.inputs = append(s.inputs, in)
	}
	return s
}

func (d drawer) record(in *input, faulty bool) {
	in.Subject, in.Header = pick(d, "subject", "x", "y", "s.x", "s.y.z"), pick(d, "header", "x", "y", "")
	for range pick(d, "outputs", 1, 1, 1, 1, 0, 2, 3) {
		o := abi.Output{
			Kind: pick(d, "kind",
				abi.KindEvent, abi.KindEvent, abi.KindEvent, abi.KindEvent, abi.KindWatermark, abi.KindTime, abi.KindWarning, 9),
			Time: in.Arrival + int64(d.duration("skew", -30, 8)), Key: []byte(pick(d, "key", "a", "b", "", "ab")),
			Partition: []byte(pick(d, "partition", "x", "y", "z")), ID: []byte(pick(d, "id", "1", "2", "1", "")),
		}
		if faulty && d.oneIn(4, "fault") {
			o.Value = []byte(pick(d, "value", "_", "_", "_", "!", "?", "#"))
		}
		in.Outputs = append(in.Outputs, o)
	}
}

// outcome is all that a run shows.
type outcome struct {
	Exact    []string // the outputs but warnings, byte for byte
	Lines    []string // the same, in the model's words
	Counts   engine.Counts
	Snapshot []byte // before Finish
	Results  []result
	Spilled  bool // at that time
}

type result struct {
	Pipeline, Key, Timing string
	Start, End            time.Time
	Generation, Revision  uint64
	Final, Partial, Empty bool
	Replaces              []struct{ Start, End time.Time }
	Value                 json.RawMessage
}

func (got *outcome) emit(p *spec.Pipeline, o *engine.Output) error {
	var line string
	switch o.Kind {
	case engine.Warning:
		return nil
	case engine.Result:
		var r result
		if err := json.Unmarshal(o.Body, &r); err != nil {
			return err
		}
		if o.Window != (engine.Window{Key: r.Key, Start: r.Start.UnixNano(), End: r.End.UnixNano()}) || o.Revision != r.Revision {
			return fmt.Errorf("%+v does not match its body", o)
		}
		got.Results = append(got.Results, r)
		var replaces []span
		for _, s := range r.Replaces {
			replaces = append(replaces, span{s.Start.UnixNano(), s.End.UnixNano()})
		}
		line = resultLine(p, r.Key, span{o.Window.Start, o.Window.End}, r.Timing, r.Revision, r.Final, r.Partial, replaces, r.Value)
		if r.Empty {
			line += " empty"
		}
	case engine.LateRecord:
		line = fmt.Sprint("late ", o.Record.Position, o.Time, o.Watermark, o.Events)
	case engine.RejectedRecord:
		line = fmt.Sprint("rejected ", o.Record.Position)
	case engine.RejectedWindow:
		line = fmt.Sprintf("rejected window %q %v", o.Window.Key, span{o.Window.Start, o.Window.End})
	case engine.WatermarkOutput:
		line = fmt.Sprint("progress ", o.Watermark, o.HasPartialUntil, o.PartialUntil)
	}
	got.Lines = append(got.Lines, line)
	got.Exact = append(got.Exact, fmt.Sprintf("%s %s %q %q %d %d", line, o.Body, o.Reason, o.Record.Payload, o.Time, o.Watermark))
	return nil
}

// run feeds a scenario to an engine. Undisturbed, each input is a batch.
// Otherwise batches, extracting goroutines, extra ticks, the limit on memory, saving, compaction and restarts are drawn.
func (s scenario) run(d drawer, disturbed bool) (got outcome) {
	s.o.Emit = func(o *engine.Output) error { return got.emit(s.p, o) }
	var extractors errgroup.Group
	sometimes := func(int, string) bool { return false }
	size := 1
	if disturbed {
		s.o.StateMemory = d.memoryLimit()
		sometimes, size = d.oneIn, pick(d, "batch", 100, 2, 5, 20)
		extractors.SetLimit(pick(d, "goroutines", 1, 2, 8))
	}
	e := newSavedEngine(d, s.p, tracer, s.o)
	var actions []func() error
	var batch *engine.Batch
	cut := func(next ...func() error) {
		if b := batch; b != nil {
			extractors.Go(func() error { return b.Extract(tracer) })
			actions = append(actions, func() error { return e.Process(b) })
		}
		batch, actions = nil, append(actions, next...)
	}
	for _, in := range s.inputs {
		if in.Kind != endInput && !in.Redriven && sometimes(12, "extra tick") {
			early := in.Arrival - int64(d.duration("before", 0, 20))
			cut(func() error { return e.Tick(early) })
		}
		if sometimes(5, "disturb") {
			cut(e.disturbance(d))
		}
		if len(in.Outputs) > 0 && sometimes(8, "copy a key") {
			cut(func() error { _, err := e.CopyKey(string(in.Outputs[0].Key)); return err })
		}
		switch in.Kind {
		case tickInput:
			cut(func() error { return e.Tick(in.Arrival) })
		case endInput:
			cut(func() error { return e.EndInput(in.Source) })
		default:
			if batch == nil {
				batch = new(engine.Batch)
			}
			in.addTo(batch)
			if batch.Len() == size {
				cut()
			}
		}
	}
	cut()
	must(d, extractors.Wait())
	for _, action := range actions {
		must(d, action())
	}
	got.Spilled = e.MemoryBytes() < e.StateBytes()
	var err error
	got.Snapshot, err = e.Snapshot(nil)
	must(d, err)
	finishAndCompareCopy(d, e.Engine, s.inputs, &got)
	if n := e.OpenWindows(); n != 0 {
		d.Fatalf("%d windows are open after Finish", n)
	}
	if _, err := e.Snapshot(nil); err != nil || e.StateBytes() != 0 || e.SavedBytes() != 0 || e.disk.Len() > 0 {
		d.Fatalf("after Finish the state has %d bytes and %d rows on the disk (%v)", e.StateBytes(), e.disk.Len(), err)
	}
	got.Counts = e.Counts()
	return got
}

func (s scenario) judge(d drawer, m *model) {
	for _, in := range s.inputs {
		m.apply(in)
	}
	m.end([]int{0, 1}[:len(s.p.Sources)]...)
	got := s.run(d, true)
	if !slices.Equal(m.lines, got.Lines) || m.counts != got.Counts {
		d.Fatalf("%+v\n%+v\n-model +engine:\n%s%s", *s.p, s.o, cmp.Diff(m.lines, got.Lines), cmp.Diff(m.counts, got.Counts))
	}
}

func TestEngineMatchesTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		s := d.scenario()
		s.judge(d, newModel(s.p, s.o, d.unit))
	})
}

// Silence thins out watermark messages only once it has lasted for seconds, or for hours.
func TestLongSilencesMatchTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t}
		d.unit = int64(pick(d, "unit", 250*time.Millisecond, time.Second, 5*time.Second, time.Minute))
		s := d.scenario()
		s.o.Arrival, s.o.SendWatermarks = true, true
		if !s.p.Watermark.PerKey {
			s.p.Watermark.AdvanceOnSilence = d.duration("silence", 1, 10)
		}
		s.judge(d, newModel(s.p, s.o, d.unit))
	})
}

func TestCalendarWindowsMatchTheModel(t *testing.T) {
	// Clocks in São Paulo skipped from midnight to one on 4 November 2018.
	zone, err := time.LoadLocation("America/Sao_Paulo")
	must(t, err)
	day := func(t int64) int { return time.Unix(0, t).In(zone).YearDay() }
	const hour = int64(time.Hour)
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: hour, origin: time.Date(2018, 11, 3, 0, 0, 0, 0, time.UTC).UnixNano()}
		s := d.scenario()
		s.p.Window, s.o.Arrival = spec.Window{Type: spec.Calendar, Unit: spec.Day, TimeZone: zone.String()}, false
		m := newModel(s.p, s.o, d.unit)
		m.calendar = func(t int64) span {
			w := span{t, t}
			for day(w.start-hour) == day(t) {
				w.start -= hour
			}
			for day(w.end) == day(t) {
				w.end += hour
			}
			return w
		}
		s.judge(d, m)
	})
}

// ordinals are the places of events in the whole input, which a key's own input cannot show.
var ordinals = regexp.MustCompile(` \d+@`)

func TestWithAWatermarkForEachKeyAKeyGivesWhatItWouldAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		s := d.scenario()
		s.p.Sources, s.p.Watermark.PerKey = []spec.Source{{Stream: "S"}, {Stream: "T"}}[:len(s.p.Sources)], true
		s.o.HasUntil = false
		d.settings(s.p)
		s.inputs = slices.DeleteFunc(s.inputs, func(in input) bool { return in.Kind != recordInput || len(in.Outputs) == 0 })
		s.inputs = slices.Insert(s.inputs, 0, input{Arrival: -100}) // which starts the clock
		for i := range s.inputs {
			in := &s.inputs[i]
			in.Partial = false
			for j := range in.Outputs {
				in.Outputs[j].Kind, in.Outputs[j].Key = abi.KindEvent, in.Outputs[0].Key
			}
		}
		resultsOf := func(got outcome, key string) (lines []string) {
			for _, line := range got.Lines {
				if strings.HasPrefix(strings.TrimPrefix(line, "rejected window "), strconv.Quote(key)) {
					lines = append(lines, ordinals.ReplaceAllString(line, " @"))
				}
			}
			return lines
		}
		together := s.run(d, true)
		for _, key := range []string{"a", "b", "", "ab"} {
			// The key alone runs with one watermark for the pipeline. Of the other keys' records, only the passing of time is left.
			alone, p := s, *s.p
			alone.p, alone.inputs, p.Watermark.PerKey = &p, slices.Clone(s.inputs), false
			for i, in := range alone.inputs {
				if len(in.Outputs) > 0 && string(in.Outputs[0].Key) != key {
					alone.inputs[i].Outputs = nil
				}
			}
			if diff := cmp.Diff(resultsOf(alone.run(d, false), key), resultsOf(together, key)); diff != "" {
				t.Fatalf("%+v\nkey %q, -alone +together:\n%s", *s.p, key, diff)
			}
		}
	})
}

func TestBatchesTicksAndRestartsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: int64(time.Second)}
		s := d.scenario()
		if w := &s.p.Watermark; !w.PerKey && d.oneIn(3, "adaptive") {
			w.Strategy, w.Completeness = spec.Adaptive, pick(d, "completeness", 0.1, 0.5, 0.9, 1)
			w.MaxLag = w.Lag + d.duration("max_lag", 1, 30)
		}
		if d.oneIn(4, "start by") {
			s.o.StartBy = s.inputs[0].Arrival - int64(d.duration("before the first", -5, 60))
		}
		if d.oneIn(8, "calendar") {
			s.p.Window = spec.Window{Type: spec.Calendar, Unit: pick(d, "unit", spec.Day, spec.Week, spec.Month)}
		}
		want, got := s.run(d, false), s.run(d, true)
		if !slices.Equal(want.Exact, got.Exact) || want.Counts != got.Counts || !bytes.Equal(want.Snapshot, got.Snapshot) {
			t.Fatalf("%+v\n-undisturbed +disturbed:\n%s", *s.p, cmp.Diff(want, got))
		}
	})
}

// A runner that sleeps until NextDue must miss nothing, and must not be woken without end.
func TestNothingHappensBeforeNextDue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		s, outputs := d.scenario(), 0
		s.o.Arrival, s.o.Emit = true, func(*engine.Output) error { outputs++; return nil }
		e, err := engine.New(s.p, tracer, s.o)
		must(t, err)
		for _, in := range s.inputs {
			for e.Clock() != minusInfinity && e.Clock() < in.Arrival {
				at, ok := e.NextDue()
				if ok && at <= e.Clock() {
					t.Fatalf("due at %d with the clock at %d", at, e.Clock())
				}
				before := outputs
				must(t, e.Tick(e.Clock()+1))
				if outputs > before && (!ok || at != e.Clock()) {
					t.Fatalf("an output at %d, but NextDue said %d, %t", e.Clock(), at, ok)
				}
			}
			var b engine.Batch
			in.addTo(&b)
			must(t, e.Process(&b))
		}
	})
}

// Whatever settings change at a restart, what was promised to readers holds.
func TestChangedSettingsKeepThePromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		s := d.scenario()
		revisions, closed, promised := map[engine.Window]uint64{}, map[engine.Window]bool{}, int64(minusInfinity)
		s.o.SendWatermarks, s.o.Emit = true, func(o *engine.Output) error {
			switch {
			case o.Kind == engine.WatermarkOutput && o.Watermark < promised:
				return fmt.Errorf("the output watermark fell from %d to %d", promised, o.Watermark)
			case o.Kind == engine.WatermarkOutput:
				promised = o.Watermark
			case o.Kind != engine.Result:
			case o.Window.End <= promised || closed[o.Window] || o.Revision != revisions[o.Window]:
				return fmt.Errorf("%s came after watermark %d and %d results", o.Body, promised, revisions[o.Window])
			default:
				revisions[o.Window]++
				closed[o.Window] = bytes.Contains(o.Body, []byte(`"final":true`))
			}
			return nil
		}
		e, err := engine.New(s.p, tracer, s.o)
		must(t, err)
		for _, in := range s.inputs {
			if d.oneIn(8, "change") {
				snapshot, err := e.Snapshot(nil)
				must(t, err)
				d.settings(s.p)
				e, err = engine.Restore(s.p, tracer, s.o, snapshot)
				must(t, err)
			}
			var b engine.Batch
			in.addTo(&b)
			must(t, e.Process(&b))
		}
		must(t, e.Finish())
		if c := e.Counts(); e.OpenWindows() != 0 || c.Records != c.Aggregated+c.Skipped+c.Late+c.Rejected {
			t.Fatalf("%d windows are open, and the counts are %+v", e.OpenWindows(), c)
		}
	})
}
