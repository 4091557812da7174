package sandbox

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
	"github.com/wasmark/wasmark/host/internal/wasm/scheduler"
)

func TestSpinningGuestsGiveWay(t *testing.T) {
	for name, code := range map[string]string{
		"in a loop":   w.Forever(""),
		"in the host": w.Forever(consts(1<<20, 4<<20) + w.Call(1) + w.Drop), // its budget ends before its first refuel
	} {
		r := newRuntime(t, Options{})
		r.scheduler = scheduler.New(1)
		p, done := spin(t.Context(), t, r, code, imported("random_get"))
		ask(t, open(t, loadTiny(t, r, w.Plugin("")), Config{}), "")
		p.Close()
		if err := <-done; !errors.Is(err, ErrClosed) {
			t.Errorf("%s: the other call had to wait until this one ended with %v", name, err)
		}
	}
}

func TestSharesChangeNoResult(t *testing.T) {
	request := frames("work", "a", "panic", "work")
	want, err := open(t, bad(t), Config{}).Call(abi.OpExtract, request, nil)
	if err != nil {
		t.Fatal(err)
	}
	var calls sync.WaitGroup
	for _, shared := range []bool{false, true} {
		for _, c := range []Config{{CPUWeight: 1}, {CPUWeight: 10_000, CPUMax: 0.5}} {
			c.Shared = shared
			p := open(t, bad(t), c)
			for range 4 {
				calls.Go(func() {
					if got, err := p.Call(abi.OpExtract, request, nil); err != nil || !slices.Equal(got, want) {
						t.Errorf("%+v: got %q, %v, want %q", c, got, err, want)
					}
				})
			}
		}
	}
	calls.Wait()
}

func TestCloseEndsTheWaitForACap(t *testing.T) {
	p := open(t, loadTiny(t, newRuntime(t, Options{}), w.Plugin("")), Config{CPUMax: 1e-8})
	ask(t, p, "") // at this cap, each microsecond must be followed by a wait of 100 s
	time.AfterFunc(time.Millisecond, p.Close)
	if _, err := p.Call(abi.OpExtract, frames(""), nil); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkShares counts the work that plugins get done, not what they are charged.
func BenchmarkShares(b *testing.B) {
	m, cores := bad(b), runtime.GOMAXPROCS(0)
	work := frames("work")
	// beside keeps some plugins busy while f runs, and returns the calls that each made in a second.
	beside := func(f func(), callers int, configs ...Config) []float64 {
		var calls sync.WaitGroup
		counts, plugins := make([]atomic.Int64, len(configs)), make([]*Plugin, len(configs))
		for i, c := range configs {
			plugins[i] = open(b, m, c)
		}
		start := time.Now()
		for i, p := range plugins {
			for range callers {
				calls.Go(func() {
					for {
						if _, err := p.Call(abi.OpExtract, work, nil); err != nil {
							return
						}
						counts[i].Add(1)
					}
				})
			}
		}
		f()
		rates := make([]float64, len(configs))
		for i, p := range plugins {
			rates[i] = float64(counts[i].Load()) / time.Since(start).Seconds()
			p.Close()
		}
		calls.Wait()
		return rates
	}
	wait := func() { time.Sleep(3 * time.Second) }
	quiet := open(b, m, Config{})
	// latency is the median time from when a small call is due until it is answered.
	latency := func() float64 {
		times := make([]time.Duration, 201)
		for i := range times {
			due := time.Now().Add(5 * time.Millisecond)
			time.Sleep(time.Until(due))
			ask(b, quiet, "a")
			times[i] = time.Since(due)
		}
		slices.Sort(times)
		return float64(times[len(times)/2].Microseconds())
	}
	for b.Loop() {
		weighted, oneCore := beside(wait, cores, Config{CPUWeight: 100}, Config{CPUWeight: 300}), beside(wait, 1, Config{})[0]
		b.ReportMetric(weighted[1]/weighted[0], "weight300/weight100")
		b.ReportMetric(beside(wait, cores, Config{CPUMax: 0.25})[0]/oneCore, "cap0.25/core")
		alone, crowded := latency(), 0.0
		beside(func() { crowded = latency() }, cores, Config{}, Config{})
		b.ReportMetric(alone, "µs-alone")
		b.ReportMetric(crowded/alone, "crowded/alone")
	}
}
