package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

// twins are a held accumulator and a stored one that get the same events.
type twins struct {
	t        *testing.T
	instance raw.Instance
	host     *sdktest.Host
	stored   []byte
	ordinal  uint64
}

func newTwins(t *testing.T, config string) *twins {
	t.Helper()
	w := &twins{t: t, instance: plugin.Instance()}
	var err error
	w.host, err = sdktest.Open(w.instance, config, abi.SettingUntimed)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func (w *twins) call(op abi.Op, request []byte) (reply abi.Reply) {
	const handle = 1 // that of sdktest
	frame, _, _ := abi.Next(bytes.Clone(w.instance(op, handle, request)))
	clear(request) // nothing that is held may refer to it
	reply.Decode(frame)
	return reply
}

// step adds events to both, and checks that the held one answers as add or finish does for the other. It reports whether they failed.
func (w *twins) step(step abi.Step, events []abi.Output) (failed bool) {
	w.t.Helper()
	item := abi.Hold{Number: 1, Step: step, Data: w.stored}
	for _, e := range events {
		w.ordinal++
		item.Values = (&abi.Value{Time: e.Time, Ordinal: w.ordinal, Bytes: e.Value}).Append(item.Values)
	}
	want := w.call(abi.OpAdd, (&abi.Group{Accumulator: w.stored, Values: item.Values}).Append(nil))
	w.stored = want.Body
	if step == abi.StepFinish {
		item.Data = (&abi.Window{End: 1}).Append(nil)
		if want.Status == abi.StatusOK {
			want = w.call(abi.OpFinish, (&abi.Window{End: 1, Accumulator: w.stored}).Append(nil))
		}
	}
	if got := w.call(abi.OpHold, item.Append(nil)); got.Status != want.Status || !bytes.Equal(got.Body, want.Body) {
		w.t.Fatalf("step %d after %d events gives status %d and %.300q, want %d and %.300q",
			step, w.ordinal, got.Status, got.Body, want.Status, want.Body)
	}
	return want.Status == abi.StatusFailed
}

func randomStep(random *rand.Rand) abi.Step {
	return oneOf(random, abi.StepFinish, abi.StepFinish, abi.StepFinish, abi.StepFinish, abi.StepEncode, abi.StepLoad)
}

func TestAHeldAccumulatorIsTheSameForAnyConfig(t *testing.T) {
	forRounds(t, 300, map[string]int{"step": 100}, func(r *modelRound) {
		c := r.config()
		w := newTwins(t, c.json(r.Rand))
		events, _ := r.extract(w.host, c, r.records())
		for step := abi.StepLoad; len(events) > 0; step = randomStep(r.Rand) {
			n := r.IntN(min(len(events), 2) + 1)
			if w.step(step, events[:n]) {
				return
			}
			events = events[n:]
			r.seen["step"]++
		}
	})
}

func (w *twins) event(format string, args ...any) []abi.Output {
	w.t.Helper()
	events, err := extractEvents(w.host, abi.Record{Payload: fmt.Appendf(nil, format, args...)})
	if err != nil {
		w.t.Fatal(err)
	}
	return events
}

func TestLargeHeldSetsAreTheSame(t *testing.T) {
	const config = `{"time": "ts", "select": {"users": "count(distinct user)", "roughly": "approx_count_distinct(user)",
		"least": "percentile(x, 0)", "median": "percentile(x, 0.5)", "most": "percentile(x, 1)", "p99": "approx_percentile(x, 0.99)",
		"last": "last(user)", "top": "top(3, user, x)", "name": "max(user)"}}`
	for seed := range uint64(3) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newTwins(t, config)
		for step := abi.StepLoad; w.ordinal < 12_000; step = randomStep(random) {
			var events []abi.Output
			for range random.IntN(600) {
				n := []int{int(w.ordinal) + len(events), -int(w.ordinal) - len(events), random.IntN(9000)}[seed]
				padding := strings.Repeat("x", map[int]int{0: 100, 1: 700}[random.IntN(100)])
				x := oneOf(random, float64(n)/100, float64(n)/100, 7)
				events = append(events, w.event(`{"ts": 1700000000, "user": "%06d%s", "x": %v}`, 500_000+n, padding, x)...)
			}
			if w.step(step, events) {
				t.Fatalf("seed %d: both fail", seed)
			}
		}
		w.step(abi.StepEncode, nil)
	}
}

func TestAHeldSetFailsAtTheSameSize(t *testing.T) {
	w := newTwins(t, `{"time": "ts", "select": {"users": "count(distinct user)"}}`)
	step, sixteenth := abi.StepLoad, strings.Repeat("x", 8<<20/16)
	for !w.step(step, w.event(`{"ts": 1700000000, "user": "%d%s"}`, w.ordinal, sixteenth)) && w.ordinal < 20 {
		step = abi.StepFinish
	}
	if w.ordinal != 16 {
		t.Errorf("it took %d values", w.ordinal)
	}
}
