package sandbox

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/abi"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// step is the virtual time between two refuels of a simulated guest.
const step = time.Millisecond

// machine is a scheduler of two turns on virtual time.
type machine struct {
	*testing.T
	scheduler
	calls sync.WaitGroup
}

func simulate(t *testing.T, name string, f func(m *machine)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			m := &machine{T: t, scheduler: scheduler{turns: 2}}
			t.Cleanup(func() {
				if m.calls.Wait(); m.held != 0 || len(m.line) != 0 {
					t.Errorf("%d turns are left held, and %d wanted", m.held, len(m.line))
				}
			})
			f(m)
		})
	})
}

// guest counts the steps that a simulated Plugin has run.
type guest struct {
	share
	steps atomic.Int64
}

func (m *machine) guest(weight int, cores float64, parked *atomic.Bool) *guest {
	return &guest{share: share{scheduler: &m.scheduler, weight: weight, cores: cores, parked: parked}}
}

func (g *guest) call(ctx context.Context, steps int) error {
	t := &turn{share: &g.share}
	defer t.release()
	err := errors.Join(g.awaitCap(ctx), t.take(ctx))
	for ; err == nil && steps > 0; steps-- {
		time.Sleep(step)
		if g.steps.Add(1); steps > 1 {
			err = t.pause(ctx)
		}
		err = errors.Join(err, ctx.Err())
	}
	return err
}

// flood has some goroutines make calls of that many steps until the test ends.
func (m *machine) flood(g *guest, callers, steps int) *guest {
	for range callers {
		m.calls.Go(func() {
			for g.call(m.Context(), steps) == nil {
				continue
			}
		})
	}
	return g
}

// expect checks how many cores each guest gets over the next two seconds.
func (m *machine) expect(want map[*guest]float64) {
	m.Helper()
	const span = 2 * time.Second
	for g := range want {
		g.steps.Store(0)
	}
	time.Sleep(span)
	for g, cores := range want {
		if got := float64(g.steps.Load()) / float64(span/step); math.Abs(got-cores) > 0.04 {
			m.Errorf("weight %d, cap %v: got %.3f cores, want %v", g.weight, g.cores, got, cores)
		}
	}
}

func TestShares(t *testing.T) {
	const endless = math.MaxInt
	for name, steps := range map[string]int{"short calls": 1, "long calls": 10, "endless calls": endless} {
		simulate(t, "weights, "+name, func(m *machine) {
			m.expect(map[*guest]float64{m.flood(m.guest(100, 0, nil), 3, steps): 0.5, m.flood(m.guest(300, 0, nil), 3, steps): 1.5})
		})
	}
	simulate(t, "alone, no call waits", func(m *machine) {
		m.expect(map[*guest]float64{m.flood(m.guest(1, 0, nil), 5, 10): 5})
	})
	simulate(t, "a share that was not used is not saved up", func(m *machine) {
		heavy, light := m.flood(m.guest(10_000, 0, nil), 1, endless), m.flood(m.guest(100, 0, nil), 1, endless)
		m.expect(map[*guest]float64{heavy: 1, light: 1})
		m.expect(map[*guest]float64{heavy: 1, light: 0.5, m.flood(m.guest(100, 0, nil), 1, endless): 0.5})
	})
	simulate(t, "a cap leaves the rest to others", func(m *machine) {
		capped := m.flood(m.guest(10_000, 0.25, nil), 1, endless)
		m.expect(map[*guest]float64{capped: 0.25})
		m.expect(map[*guest]float64{capped: 0.25, m.flood(m.guest(100, 0, nil), 2, endless): 1.75})
	})
	simulate(t, "a cap is not saved up", func(m *machine) {
		g := m.guest(100, 0.25, nil)
		_ = g.call(m.Context(), 1)
		time.Sleep(time.Hour)
		m.expect(map[*guest]float64{m.flood(g, 3, endless): 0.25})
	})
	simulate(t, "a shared instance waits out its cap between calls", func(m *machine) {
		g := m.guest(100, 0.25, new(atomic.Bool))
		m.within(100*step, g, 100)
		m.expect(map[*guest]float64{m.flood(g, 1, 10): 0.25})
	})
	simulate(t, "one call at most waits with a shared instance", func(m *machine) {
		g := m.flood(m.guest(1, 0, new(atomic.Bool)), 2, endless)
		synctest.Wait()
		m.expect(map[*guest]float64{g: 1, m.flood(m.guest(10_000, 0, nil), 2, endless): 1})
	})
	simulate(t, "a quiet call runs within a slice", func(m *machine) {
		m.flood(m.guest(10_000, 0, nil), 3, endless)
		m.flood(m.guest(100, 0, nil), 3, endless)
		quiet := m.guest(100, 0, nil)
		for range 10 {
			time.Sleep(100*step + step/3)
			m.within(2*step, quiet, 1)
		}
	})
	simulate(t, "waiting ends with the context", func(m *machine) {
		gone, cancel := context.WithCancel(m.Context())
		cancel()
		m.flood(m.guest(100, 0, nil), 2, endless)
		synctest.Wait()
		g, start := m.guest(100, 0.01, nil), time.Now()
		inLine := g.call(gone, 1)
		g.over.paidAt = start.Add(time.Hour)
		if overCap := g.awaitCap(gone); inLine == nil || overCap == nil || time.Since(start) > 0 {
			m.Errorf("got %v and %v after %v", inLine, overCap, time.Since(start))
		}
	})
}

func (m *machine) within(most time.Duration, g *guest, steps int) {
	m.Helper()
	start := time.Now()
	if err := g.call(m.Context(), steps); err != nil || time.Since(start) > most {
		m.Errorf("got %v after %v, want an answer within %v", err, time.Since(start), most)
	}
}

func TestSpinningGuestsGiveWay(t *testing.T) {
	for name, code := range map[string]string{
		"in a loop":   w.Forever(""),
		"in the host": w.Forever(consts(1<<20, 4<<20) + w.Call(1) + w.Drop), // its budget ends before its first refuel
	} {
		r := newRuntime(t, Options{})
		r.scheduler.turns = 1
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
	p := open(t, loadTiny(t, newRuntime(t, Options{}), w.Plugin("")), Config{CPUMax: 0.01})
	p.share.over.paidAt = time.Now().Add(time.Hour)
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
