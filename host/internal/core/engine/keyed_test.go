package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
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
	"github.com/wasmark/wasmark/host/internal/core/window/windowtest"
)

// savedEngine is an engine with a disk, and the entries that it has saved.
type savedEngine struct {
	*engine.Engine
	p       *spec.Pipeline
	plugin  engine.Plugin
	options engine.Options
	disk    *windowtest.Disk
	saved   []byte
}

func newSavedEngine(t rapid.TB, p *spec.Pipeline, plugin engine.Plugin, o engine.Options) *savedEngine {
	e := &savedEngine{p: p, plugin: plugin, options: o}
	var err error
	e.Engine, err = engine.New(p, plugin, e.withEmptyDisk())
	must(t, err)
	return e
}

func (e *savedEngine) withEmptyDisk() engine.Options {
	e.disk = new(windowtest.Disk)
	e.options.Disk = e.disk
	return e.options
}

func (e *savedEngine) save(bytes int) (more bool, err error) {
	e.saved, more, err = e.SaveChanges(e.saved, bytes)
	return more, err
}

// checkpoint saves all changes in slices of a size, and returns the snapshot that goes with them.
func (e *savedEngine) checkpoint(slice int) (snapshot []byte, err error) {
	for more := true; more && err == nil; {
		more, err = e.save(slice)
	}
	if err != nil {
		return nil, err
	}
	return e.SnapshotTime(nil)
}

// restart goes on from a new checkpoint, with an empty disk.
func (e *savedEngine) restart(slice int) error {
	snapshot, err := e.checkpoint(slice)
	if err != nil {
		return err
	}
	open := e.OpenWindows()
	e.Engine, err = engine.Restore(e.p, e.plugin, e.withEmptyDisk(), snapshot)
	if err == nil {
		err = e.Load(e.saved)
	}
	if err == nil && e.OpenWindows() != open {
		return fmt.Errorf("%d windows were open, and %d are after the restart", open, e.OpenWindows())
	}
	return err
}

// restartFromSnapshot goes on from a snapshot that holds all entries.
func (e *savedEngine) restartFromSnapshot() error {
	snapshot, err := e.Snapshot(nil)
	if err == nil {
		e.saved = nil
		e.Engine, err = engine.Restore(e.p, e.plugin, e.withEmptyDisk(), snapshot)
	}
	return err
}

func (d drawer) memoryLimit() int64 {
	return pick[int64](d, "memory", 0, 1, 600, 1500, 4000, 12_000, 40_000)
}

// disturbance draws something that must change no output.
func (e *savedEngine) disturbance(d drawer) func() error {
	slice, limit := pick(d, "slice", 1, 100, 2000, 1<<20), d.memoryLimit()
	return pick(d, "disturbance",
		func() error { _, err := e.save(slice); return err },
		func() error { _, err := e.save(slice); return err },
		func() error { _, err := e.checkpoint(slice); return err },
		func() error { e.SaveAllAgain(); e.saved = nil; return nil },
		func() error { return e.LimitMemory(limit) },
		func() error { e.Explain(2); return e.restart(slice) },
		func() error { return e.restart(slice) },
		e.restartFromSnapshot,
	)
}

// The model's scenarios have four keys. Here there are enough for windows to fire from the disk in several pages.
func TestManyKeysGiveTheSameOutputsWhereverTheStateLies(t *testing.T) {
	spilled := 0
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		s := scenario{p: &spec.Pipeline{Name: "p", Window: d.window(), Sources: []spec.Source{{Stream: "S"}}}}
		s.o = engine.Options{Arrival: true, SendWatermarks: true}
		s.p.Watermark.PartitionBy.Kind = spec.ByNone
		d.settings(s.p)
		s.p.Watermark.Strategy = spec.Bounded
		random, keys := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), pick(d, "keys", 8, 40)
		for i := range int64(20) {
			in := input{Position: uint64(i), Arrival: 2 * i}
			for range 5 {
				o := event(2*i-random.Int64N(20), fmt.Sprint(random.IntN(keys)))
				o.Value = []byte(map[int]string{0: "!", 1: "?", 2: "_", 3: "_"}[random.IntN(80)])
				in.Outputs = append(in.Outputs, o)
			}
			s.inputs = append(s.inputs, in)
		}
		want, got := s.run(d, false), s.run(d, true)
		if !slices.Equal(want.Exact, got.Exact) || want.Counts != got.Counts || !bytes.Equal(want.Snapshot, got.Snapshot) {
			t.Fatalf("%+v\n-undisturbed +disturbed:\n%s", *s.p, cmp.Diff(want.Exact, got.Exact))
		}
		if got.Spilled {
			spilled++
		}
	})
	if spilled < 10 {
		t.Errorf("only %d runs ended with state on the disk", spilled)
	}
}

var windowTypes = map[string]string{
	"tumbling":   "window: {type: tumbling, size: 1h}\n",
	"sliding":    "window: {type: sliding, size: 2h, slide: 1h}\n",
	"session":    "window: {type: session, gap: 1h}\n",
	"calendar":   "window: {type: calendar, unit: day}\n",
	"cumulative": "window: {type: cumulative, size: 1h, step: 1h}\n",
}

func TestOnlyWhatChangedIsSaved(t *testing.T) {
	const keys = 2000
	for name, yaml := range windowTypes {
		for _, limit := range []int64{0, 50_000} {
			o := engine.Options{Emit: discard, LoadZone: time.LoadLocation, StateMemory: limit}
			e := newSavedEngine(t, pipeline(t, yaml), counter, o)
			openWindows(t, e.Engine, keys, 0)
			must(t, e.restart(1000))
			if all, estimate := int64(len(e.saved)), e.SavedBytes(); estimate < all || estimate > 2*all {
				t.Errorf("%s: the entries have %d bytes, and the estimate is %d", name, all, estimate)
			}
			e.saved = nil
			openWindows(t, e.Engine, 1, 0)
			_, err := e.checkpoint(1000)
			must(t, err)
			if rest, err := new(window.Entry).Decode(e.saved); err != nil || len(rest) > 0 || e.OpenWindows() != keys {
				t.Errorf("%s with a limit of %d: one event saved %d bytes, and %d windows are open", name, limit, len(e.saved), e.OpenWindows())
			}
		}
	}
}

func TestMemoryStaysNearItsLimit(t *testing.T) {
	const keys, limit = 2500, 60_000
	for name, yaml := range windowTypes {
		var e *savedEngine
		most := int64(0)
		watch := func(*engine.Output) error { most = max(most, e.MemoryBytes()); return nil }
		o := engine.Options{Emit: watch, LoadZone: time.LoadLocation, Arrival: true, StateMemory: limit}
		e = newSavedEngine(t, pipeline(t, yaml+"late: {allowed: 1h}\nemit: {early: 1s}"), counter, o)
		must(t, e.Tick(0))
		openWindows(t, e.Engine, keys, 0)
		must(t, e.restart(1000))
		if e.MemoryBytes() > limit || e.StateBytes() < 4*limit {
			t.Errorf("%s: %d of %d bytes are in memory", name, e.MemoryBytes(), e.StateBytes())
		}
		must(t, e.Tick(int64(time.Minute)))
		early := e.Counts().Results
		must(t, e.Finish())
		if most > limit*3/2 || early < keys || e.Counts().Results != 2*early {
			t.Errorf("%s: %d early results and %d in all took up to %d bytes", name, early, e.Counts().Results, most)
		}
	}
}

// Firing from the disk spills all of a window's panes, so overlapping windows could stay there for ever.
func TestSlidingWindowsLeaveTheDiskOnceTheyFit(t *testing.T) {
	o := engine.Options{Emit: discard, StateMemory: 100_000}
	e := newSavedEngine(t, pipeline(t, "window: {type: sliding, size: 4h, slide: 1h}"), counter, o)
	openWindows(t, e.Engine, 2000, 0)
	for hour := range 8 {
		if hour == 1 && e.disk.Len() == 0 {
			t.Fatal("nothing has spilled")
		}
		openWindows(t, e.Engine, 10, time.Duration(hour)*time.Hour)
	}
	if e.disk.Len() > 0 || e.MemoryBytes() != e.StateBytes() {
		t.Errorf("%d rows are still on the disk", e.disk.Len())
	}
}

func TestAnEventDoesNotReadAllSessionsOfItsKey(t *testing.T) {
	const events = 3000
	o := engine.Options{Emit: discard, StateMemory: 20_000}
	e := newSavedEngine(t, pipeline(t, "window: {type: session, gap: 1s}\nwatermark: {lag: 1d}"), counter, o)
	operations := 0
	e.disk.Before = func() error { operations++; return nil }
	var b engine.Batch
	for i := range int64(events) {
		b.Add(record(event(i*1e9, fmt.Sprint(i%3))))
	}
	must(t, errors.Join(e.Process(&b), e.Finish()))
	if e.Counts().Results != events || operations < events || operations > 10*events {
		t.Errorf("%d results took %d operations of the disk", e.Counts().Results, operations)
	}
}

// What a failed read leaves out must not reach a result.
func TestAFailedDiskGivesNoWrongOutput(t *testing.T) {
	errDisk := errors.New("input/output error")
	for name, yaml := range samples {
		run := func(failAt int) (outputs []string, operations int, err error) {
			o := engine.Options{Arrival: true, LoadZone: time.LoadLocation, StateMemory: 1, Emit: func(o *engine.Output) error {
				if o.Kind != engine.Warning {
					outputs = append(outputs, string(o.Body))
				}
				return nil
			}}
			e := newSavedEngine(t, pipeline(t, yaml), tracer, o)
			e.disk.Before = func() error {
				operations++
				if operations == failAt {
					return errDisk
				}
				return nil
			}
			for i := int64(0); i < 30 && err == nil; i++ {
				var b engine.Batch
				in := input{Arrival: i * 1e9, Outputs: []abi.Output{event((i-i*i%11)*1e9, fmt.Sprint(i%3))}}
				in.addTo(&b)
				_, saving := e.save(50)
				err = errors.Join(saving, e.Process(&b))
			}
			return outputs, operations, errors.Join(err, e.Finish())
		}
		want, operations, err := run(0)
		must(t, err)
		for failAt := 1; failAt <= operations; failAt += operations/100 + 1 {
			got, _, err := run(failAt)
			if !errors.Is(err, errDisk) || len(got) > len(want) || !slices.Equal(got, want[:len(got)]) {
				t.Fatalf("%s, failing at operation %d: %v\n%s", name, failAt, err, cmp.Diff(want, got))
			}
		}
	}
}

func TestDescribeNeedsNoEntries(t *testing.T) {
	for name, yaml := range samples {
		r := newRig(t, yaml, tracer)
		r.feed(0, 40)
		e := &savedEngine{Engine: r.Engine}
		snapshot, err := e.checkpoint(100)
		must(t, err)
		described, err := engine.Describe(pipeline(t, yaml), r.options, snapshot)
		must(t, err)
		if diff := cmp.Diff(r.Explain(5), described.Explain(5)); diff != "" || described.StateBytes() != r.StateBytes() {
			t.Errorf("%s: %d bytes for %d; -running +described:\n%s", name, described.StateBytes(), r.StateBytes(), diff)
		}
	}
}

func TestMigrateConvertsWhatHasNotExpiredOrFailed(t *testing.T) {
	plugin := pluginFunc(func(_ abi.Op, request, replies []byte) ([]byte, error) {
		for frame := range frames(request) {
			var m abi.Migration
			m.Decode(frame)
			reply := abi.Reply{Body: slices.Concat(m.Fingerprint, m.Config, m.Accumulator)}
			if string(m.Accumulator) == "odd" {
				reply.Status = abi.StatusFailed
			}
			replies = reply.Append(replies)
		}
		return replies, nil
	})
	large := strings.Repeat("x", 300_000) // more than one request takes
	list := func(prefix string, expired ...window.Entry) (list []byte) {
		for _, en := range append(expired,
			window.Entry{Expires: 6, Accumulator: []byte(prefix + large)}, window.Entry{Expires: 6, CountOnly: true, Sent: 3},
			window.Entry{Expires: 6, Failed: true, Accumulator: []byte("reason")}, window.Entry{Expires: 7, Accumulator: []byte(prefix + "a")},
		) {
			list = en.Append(list)
		}
		return list
	}
	old := list("", window.Entry{Expires: 5, Accumulator: []byte("odd")})
	got, err := engine.Migrate(plugin, []byte("f"), []byte("c"), old, 5)
	if err != nil || !bytes.Equal(got, list("fc")) {
		t.Errorf("got %d other bytes (%v)", len(got), err)
	}
	if _, err := engine.Migrate(plugin, []byte("f"), []byte("c"), old, 4); err == nil || err.Error() != "migrate: fcodd" {
		t.Errorf("got %v", err)
	}
}

func TestKeysAndIDsAreForgottenOnAnEndlessStream(t *testing.T) {
	p := pipeline(t, `sources: [{stream: S}]
watermark: {scope: key, max_wait: 1m}
window: {type: tumbling, size: 10s}
late: {allowed: 10s, coalesce: 1s}
emit: {empty: 30s}
dedupe: {within: 20s}
`)
	e, err := engine.New(p, tracer, engine.Options{Emit: discard, Arrival: true})
	must(t, err)
	var sizes []int64
	for i := range int64(3000) {
		var b engine.Batch
		r := record(abi.Output{Time: i * int64(time.Second), Key: fmt.Appendf(nil, "%05d", i), ID: fmt.Appendf(nil, "%05d", i)})
		r.Arrival, r.HasArrival = i*int64(time.Second), true
		b.Add(r)
		must(t, e.Process(&b))
		if i%1000 == 999 {
			sizes = append(sizes, e.StateBytes())
		}
	}
	if sizes[2] > sizes[0]*5/4 || e.Keys() > 120 {
		t.Errorf("the state has grown through %d bytes, to %d keys", sizes, e.Keys())
	}
}
