package scheduler

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// step is the virtual time between two refuels of a simulated guest.
const step = time.Millisecond

// machine is a scheduler of two cores on virtual time.
type machine struct {
	*testing.T
	*Scheduler
	calls sync.WaitGroup
}

func simulate(t *testing.T, name string, f func(m *machine)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			m := &machine{T: t, Scheduler: New(2)}
			t.Cleanup(func() {
				m.calls.Wait()
				if m.running != 0 || len(m.queue) != 0 {
					t.Errorf("%d calls are left running, and %d shares waiting", m.running, len(m.queue))
				}
			})
			f(m)
		})
	})
}

// guest counts the steps that a simulated plugin has run.
type guest struct {
	*Share
	steps atomic.Int64
}

func (m *machine) guest(weight int, cores float64, suspended *atomic.Bool) *guest {
	g := &guest{Share: m.NewShare(weight, suspended)}
	g.SetCap(cores)
	return g
}

func (g *guest) call(ctx context.Context, steps int) error {
	c := g.NewCall()
	defer c.Finish()
	err := errors.Join(g.AwaitCap(ctx), c.Start(ctx))
	for ; err == nil && steps > 0; steps-- {
		time.Sleep(step)
		g.steps.Add(1)
		if steps > 1 {
			err = c.Yield(ctx)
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
			m.Errorf("weight %d, cap %v: got %.3f cores, want %v", g.weight, g.maxCores, got, cores)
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
		inQueue := g.call(gone, 1)
		g.bucket.zeroAt = start.Add(time.Hour)
		if overCap := g.AwaitCap(gone); inQueue == nil || overCap == nil || time.Since(start) > 0 {
			m.Errorf("got %v and %v after %v", inQueue, overCap, time.Since(start))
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
