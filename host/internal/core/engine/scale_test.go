package engine_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
)

func TestStateFollowsOpenWindowsOnAFastBacklog(t *testing.T) {
	const keys, hours = 10_000, 10
	for window, open := range map[string]int{
		"{type: tumbling, size: 1h}":           keys,
		"{type: sliding, size: 2h, slide: 1h}": 2 * keys,
		"{type: session, gap: 30m}":            keys,
	} {
		t.Run(window, func(t *testing.T) {
			before := liveHeap()
			e, err := engine.New(pipeline(t, "window: "+window), counter, engine.Options{Emit: discard})
			must(t, err)
			for hour := range hours {
				openWindows(t, e, keys, time.Duration(hour)*time.Hour)
				if e.OpenWindows() > open || e.StateBytes() > int64(open)*400 {
					t.Fatalf("in hour %d, %d windows are open in %d bytes", hour, e.OpenWindows(), e.StateBytes())
				}
			}
			const buffers = 2 << 20
			if held := liveHeap() - before; held > int64(open)*400+buffers || e.Counts().Results != keys*(hours-1) {
				t.Errorf("%d bytes are held after %d results", held, e.Counts().Results)
			}
			runtime.KeepAlive(e)
		})
	}
}

// The tracer shows every value, so one that is lost or moved when a request is cut shows too.
func TestRequestsStayBounded(t *testing.T) {
	largest := 0
	r := newRig(t, tens, pluginFunc(func(op abi.Op, request, reply []byte) ([]byte, error) {
		if op != abi.OpExtract {
			largest = max(largest, len(request))
		}
		return tracer.Call(op, request, reply)
	}))
	var want strings.Builder
	var records []*engine.Record
	for i := range 40_000 {
		records = append(records, record(event(1, "hot")))
		fmt.Fprintf(&want, " %d@1", i+1)
	}
	for i := range 3000 {
		records = append(records, record(abi.Output{Time: 2, Key: fmt.Appendf(nil, "k%04d", i), Value: bytes.Repeat([]byte("v"), 1000)}))
	}
	r.send(records...)
	got := r.finish()
	if len(got) != 3001 || !bytes.HasSuffix(got[0].Body, []byte(":"+want.String()+`"}`)) {
		t.Errorf("got %d results, and the hot key's has %d bytes", len(got), len(got[0].Body))
	}
	if largest > 1<<20 {
		t.Errorf("a request had %d bytes", largest)
	}
}

func TestLargeStepKeepsKeyOrder(t *testing.T) {
	r := newRig(t, tens, counter)
	random, counts := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	var records []*engine.Record
	for range 60_000 {
		key := "shared-" + []string{"", "\x00", "a-long-common-middle-", "é"}[random.IntN(4)] + fmt.Sprint(random.IntN(10_000))[1:]
		key += strings.Repeat("\x00", random.IntN(10))
		counts[key]++
		records = append(records, record(event(1, key)))
	}
	r.send(records...)
	got := r.finish()
	for i, o := range got {
		if i > 0 && got[i-1].Window.Key >= o.Window.Key || !bytes.HasSuffix(o.Body, fmt.Appendf(nil, `{"n":%d}}`, counts[o.Window.Key])) {
			t.Fatalf("result %d is out of order or wrong: %s", i, o.Body)
		}
	}
	if len(got) != len(counts) {
		t.Errorf("got %d results for %d keys", len(got), len(counts))
	}
}

func TestPluginCallsAreBatched(t *testing.T) {
	const events = 50_000
	for _, window := range []string{"{type: tumbling, size: 1s}", "{type: sliding, size: 2s, slide: 100ms}",
		"{type: session, gap: 300ms}"} {
		calls := map[abi.Op]int{}
		e, err := engine.New(pipeline(t, "watermark: {lag: 2s}\nwindow: "+window),
			pluginFunc(func(op abi.Op, request, reply []byte) ([]byte, error) {
				calls[op]++
				return counter.Call(op, request, reply)
			}), engine.Options{Emit: discard})
		must(t, err)
		for _, b := range workload(t, events, 1000, 1) {
			must(t, e.Process(b))
		}
		if n := calls[abi.OpAdd] + calls[abi.OpMerge] + calls[abi.OpFinish]; n == 0 || n > events/100 {
			t.Errorf("%s: %v", window, calls)
		}
	}
}

func TestEventsAllocateNothing(t *testing.T) {
	e, err := engine.New(pipeline(t, tens), counter, engine.Options{Emit: discard})
	must(t, err)
	b := workload(t, 2048, 100, 1)[0]
	process := func() { must(t, e.Process(b)) }
	for range 20 {
		process()
	}
	if n := testing.AllocsPerRun(20, process); n > 10 {
		t.Errorf("a batch of %d events took %v allocations", b.Len(), n)
	}
}

// Visiting each multiple, or each empty window, would take years.
func TestEmptyTimeIsSkipped(t *testing.T) {
	r := newRig(t, "window: {type: sliding, size: 20ms, slide: 1ms}\nemit: {early: 1ms}\n"+
		"watermark: {interval: 1ms, advance_on_silence: 1s, max_future: off}", counter)
	const century = int64(36500 * 24 * time.Hour)
	first := record(event(0, "k"), event(century, "k"))
	first.HasArrival = true
	r.send(first)
	must(t, r.Tick(century))
	if _, due := r.NextDue(); due || r.OpenWindows() != 0 || r.Counts().Results != 20+2*20 {
		t.Errorf("%d windows are open after %d results", r.OpenWindows(), r.Counts().Results)
	}
}
