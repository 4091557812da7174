package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// putOff makes each call only when it is waited for, so a request that the engine has touched meanwhile shows.
type putOff struct {
	engine.Plugin
	begun, waited, failAt int
}

var errPutOff = errors.New("no instance")

func (p *putOff) begin(op abi.Op, request, reply []byte) func() ([]byte, error) {
	p.begun++
	return func() ([]byte, error) {
		p.waited++
		if p.waited == p.failAt {
			return reply, errPutOff
		}
		return p.Call(op, request, reply)
	}
}

func crowdedRun(t *testing.T, window string, begin engine.Begin) (lines []string, err error) {
	options := engine.Options{Begin: begin, Emit: func(o *engine.Output) error {
		lines = append(lines, fmt.Sprint(o.Kind, o.Window, o.Reason, string(o.Body)))
		return nil
	}}
	e, err := engine.New(pipeline(t, "watermark: {lag: 1s}\nlate: {allowed: 1s}\nwindow: "+window), tracer, options)
	must(t, err)
	var b engine.Batch
	random := rand.New(rand.NewPCG(1, 1))
	for i := range int64(8000) {
		ev := event(i*5e5-random.Int64N(1.2e9), fmt.Sprint(random.IntN(3000)))
		ev.Value = []byte{"!?#_ab"[min(random.IntN(100), 5)]}
		if i%400 == 0 {
			ev.Key, ev.Value = []byte("1500"), []byte(strings.Repeat("v", 100<<10)) // several make more than one request holds
		}
		b.Add(record(ev))
	}
	return lines, errors.Join(e.Process(&b), e.Finish())
}

func TestCallsBegunElsewhereChangeNothing(t *testing.T) {
	for _, window := range []string{"{type: tumbling, size: 2s}", "{type: sliding, size: 4s, slide: 2s}", "{type: session, gap: 2s}"} {
		want, err := crowdedRun(t, window, nil)
		must(t, err)
		all := putOff{Plugin: tracer}
		got, err := crowdedRun(t, window, all.begin)
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" || all.begun < 10 || all.waited != all.begun {
			t.Errorf("%s: %d calls begun and %d awaited: %.2000s", window, all.begun, all.waited, diff)
		}

		failing := putOff{Plugin: tracer, failAt: all.begun - 2}
		got, err = crowdedRun(t, window, failing.begin)
		if !errors.Is(err, errPutOff) || failing.waited != failing.begun || len(got) >= len(want) || !cmp.Equal(got, want[:len(got)]) {
			t.Errorf("%s: after a failure, %d of %d outputs, %d calls begun and %d awaited: %v",
				window, len(got), len(want), failing.begun, failing.waited, err)
		}
	}
}
