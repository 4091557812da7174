package engine_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// hoarder keeps every value, and its result is their checksum. Values that end in "!", "?", "#" and "_" do what those of tracer
// do, and one that ends in "<" empties the accumulator.
var hoarder = native{
	add: func(acc []byte, v *abi.Value) ([]byte, bool) {
		switch {
		case bytes.HasSuffix(v.Bytes, []byte("!")):
			return []byte("cannot add"), false
		case bytes.HasSuffix(v.Bytes, []byte("<")):
			acc = acc[:0]
		}
		return append(fmt.Appendf(acc, " %d@%d", v.Ordinal, v.Time), v.Bytes...), true
	},
	merge: tracer.merge,
	finish: func(dst []byte, w *abi.Window) ([]byte, abi.Status) {
		if body, status := tracer.finish(dst, &abi.Window{Accumulator: w.Accumulator}); status != abi.StatusOK {
			return body, status
		}
		sum := crc32.ChecksumIEEE(w.Accumulator)
		return fmt.Appendf(dst, `"%s %d %d %s %t:%x"`, w.Key, w.Start, w.End, w.Timing, w.Final, sum), abi.StatusOK
	},
}

// holder is hoarder with the hold operation.
type holder struct {
	held         map[uint64][]byte
	loses, fails func() bool // whether to lose all that is held before an item, and whether to fail the item

	steps [abi.StepDrop + 1]int // that were answered
	bytes int                   // of all requests and replies, apart from extract
}

func newHolder() *holder {
	never := func() bool { return false }
	return &holder{held: map[uint64][]byte{}, loses: never, fails: never}
}

func (h *holder) Call(op abi.Op, request, reply []byte) (_ []byte, err error) {
	before := len(reply)
	if op == abi.OpHold {
		for frame := range frames(request) {
			answer := h.step(frame)
			reply = answer.Append(reply)
		}
	} else {
		reply, err = hoarder.Call(op, request, reply)
	}
	if op != abi.OpExtract {
		h.bytes += len(request) + len(reply) - before
	}
	return reply, err
}

func (h *holder) step(frame []byte) (reply abi.Reply) {
	var item abi.Hold
	item.Decode(frame)
	if h.loses() {
		clear(h.held)
	}
	acc, held := h.held[item.Number]
	delete(h.held, item.Number)
	switch {
	case h.fails():
		return abi.Reply{Status: abi.StatusFailed, Body: []byte("out of memory")}
	case item.Step == abi.StepDrop:
		return reply
	case item.Step == abi.StepLoad:
		acc = item.Data
	case !held:
		return abi.Reply{Status: abi.StatusNotHeld}
	}
	reply = askHoarder(abi.OpAdd, (&abi.Group{Accumulator: acc, Values: item.Values}).Append(nil))
	acc = reply.Body
	if reply.Status == abi.StatusOK && item.Step == abi.StepFinish {
		var w abi.Window
		w.Decode(item.Data[4:])
		w.Accumulator = acc
		reply = askHoarder(abi.OpFinish, w.Append(nil))
	}
	if reply.Status != abi.StatusFailed {
		h.held[item.Number] = acc
		h.steps[item.Step]++
	}
	return reply
}

func askHoarder(op abi.Op, request []byte) (reply abi.Reply) {
	list, _ := hoarder.Call(op, request, nil)
	reply.Decode(list[4:])
	return reply
}

// heldScenario draws a pipeline with early and late results, and events with large values on a few keys.
func (d drawer) heldScenario(random *rand.Rand) scenario {
	p := &spec.Pipeline{Name: "p", Window: d.window(), Sources: []spec.Source{{Stream: "S"}}}
	p.Window.Size, p.Window.Slide = 3*p.Window.Size, 12*p.Window.Slide
	p.Window.Size = max(p.Window.Size, p.Window.Slide)
	p.Watermark = spec.Watermark{Strategy: spec.Bounded, Lag: d.duration("lag", 0, 10), PartitionBy: spec.PartitionBy{Kind: spec.ByNone}}
	p.Late.Allowed, p.Emit.Early = d.duration("allowed", 0, 20), d.duration("early", 0, 3)
	p.Limits.Memory = pick[int64](d, "limits.memory", 0, 192<<10, 512<<10)
	s := scenario{p: p, o: engine.Options{Arrival: true, SendWatermarks: true}}
	for i := range int64(60) {
		o := event(i-random.Int64N(1+random.Int64N(16)), []string{"a", "a", "a", "b", "c"}[random.IntN(5)])
		o.Value = bytes.Repeat([]byte("."), []int{0, 0, 0, 500, 2 << 10, 8 << 10}[random.IntN(6)])
		o.Value = append(o.Value, map[int]string{0: "!", 1: "?", 2: "#", 3: "_", 4: "_", 5: "<", 6: "<"}[random.IntN(200)]...)
		s.inputs = append(s.inputs, input{Position: uint64(i), Arrival: i, Outputs: []abi.Output{o}})
	}
	return s
}

// runHolding feeds a scenario to an engine. If it is disturbed, that is in batches, with checkpoints, spills and restarts between them.
func (s scenario) runHolding(d drawer, plugin *holder, disturbed bool) (got outcome) {
	s.o.Emit = func(o *engine.Output) error { return got.emit(s.p, o) }
	e, size := newSavedEngine(d, s.p, plugin, s.o), len(s.inputs)
	if disturbed {
		size = pick(d, "batch", 1, 2, 5, 30)
	}
	for inputs := range slices.Chunk(s.inputs, size) {
		var batch engine.Batch
		for _, in := range inputs {
			in.addTo(&batch)
		}
		must(d, e.Process(&batch))
		if disturbed && d.oneIn(10, "disturb") {
			must(d, e.disturbance(d)())
		}
	}
	must(d, e.Finish())
	if _, err := e.Snapshot(nil); err != nil || e.StateBytes() != 0 {
		d.Fatalf("after Finish the state has %d bytes (%v)", e.StateBytes(), err)
	}
	got.Counts = e.Counts()
	return got
}

func TestNoOutputDependsOnWhatIsHeld(t *testing.T) {
	var steps [abi.StepDrop + 1]int
	rounds := 0
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{T: t, unit: 1}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		s := d.heldScenario(random)
		refuser := newHolder()
		refuser.fails = func() bool { return true }
		want := s.runHolding(d, refuser, false)

		plugin, loseEvery, failEvery := newHolder(), pick(d, "loses", 1000, 10, 2), pick(d, "fails", 1000, 1000, 10)
		plugin.loses = func() bool { return random.IntN(loseEvery) == 0 }
		plugin.fails = func() bool { return random.IntN(failEvery) == 0 }
		if got := s.runHolding(d, plugin, true); !slices.Equal(got.Exact, want.Exact) || got.Counts != want.Counts {
			t.Fatalf("%+v\n-never held +held:\n%s", *s.p, cmp.Diff(want.Exact, got.Exact))
		}
		for step, n := range plugin.steps {
			steps[step] += n
		}
		rounds++
	})
	t.Logf("in %d rounds, the steps were answered %v times", rounds, steps)
	if min(steps[abi.StepLoad], steps[abi.StepFinish], steps[abi.StepEncode]) < rounds/3 {
		t.Error("too little was held to prove anything")
	}
}

// sendAt sends an event of a key with a value of that size. Both its time and its arrival are that many milliseconds.
func (r *rig) sendAt(millis int, key string, size int) []engine.Output {
	r.t.Helper()
	at := int64(millis) * int64(time.Millisecond)
	in := record(abi.Output{Time: at, Key: []byte(key), Value: bytes.Repeat([]byte("."), size)})
	in.Arrival, in.HasArrival = at, true
	return r.send(in)
}

func TestAnEarlyResultDoesNotSendItsAccumulator(t *testing.T) {
	for _, window := range []string{"{type: tumbling, size: 1h}", "{type: session, gap: 1h}", "{type: calendar, unit: day, time_zone: UTC}"} {
		plugin := newHolder()
		r := newRig(t, "emit: {early: 1s}\nwindow: "+window, plugin)
		r.sendAt(0, "a", 200<<10)
		r.sendAt(1000, "a", 1)
		r.sendAt(2000, "a", 1)
		plugin.bytes = 0
		results := 0
		for i := range 100 {
			results += len(r.sendAt(3000+1000*i, "a", 1))
		}
		if results != 100 || plugin.bytes > 100*200 {
			t.Errorf("%s: %d results took %d bytes of calls", window, results, plugin.bytes)
		}

		_, err := r.Snapshot(nil)
		must(t, err)
		plugin.bytes = 0
		_, err = r.Snapshot(nil)
		if err != nil || plugin.bytes != 0 {
			t.Errorf("%s: a snapshot without changes took %d bytes of calls (%v)", window, plugin.bytes, err)
		}
	}
}

func TestAPluginThatCannotHoldIsSeldomAsked(t *testing.T) {
	plugin, asked := newHolder(), 0
	plugin.fails = func() bool {
		asked++
		return true
	}
	r := newRig(t, "emit: {early: 1s}\nwindow: {type: tumbling, size: 1h}", plugin)
	r.sendAt(0, "a", 20<<10)
	for i := range 300 {
		r.sendAt(1000+1000*i, "a", 1)
	}
	if asked < 2 || asked > 20 {
		t.Errorf("it was asked %d times for 300 results", asked)
	}
}

func TestAnAccumulatorOutOfUseMakesRoom(t *testing.T) {
	plugin := newHolder()
	r := newRig(t, "emit: {early: 1s}\nwindow: {type: tumbling, size: 1h}\nlimits: {memory: 16MiB}", plugin)
	for i, key := range []string{"first", "second"} {
		r.sendAt(100_000*i, key, 1200<<10)
		for j := range 20 {
			plugin.bytes = 0
			r.sendAt(100_000*i+1000+1000*j, key, 1)
		}
		if plugin.bytes > 1000 || len(plugin.held) != 1 {
			t.Errorf("the last result of %s took %d bytes of calls, and %d accumulators are held", key, plugin.bytes, len(plugin.held))
		}
	}
}
