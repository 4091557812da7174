package sandbox

import (
	"container/heap"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	// headStart is how far a share may be behind the clock, in virtual seconds.
	// It puts one that wakes first in line, and keeps it from saving up more.
	headStart = 0.001

	// burst is for how long an allowance may be saved up.
	burst = 100 * time.Millisecond

	// courtesy is how often guests that fill every core let other goroutines
	// run. Go would take 10 ms, at each step of a quiet pipeline.
	courtesy = time.Millisecond
)

// scheduler divides the cores among Plugins, by start-time fair queuing.
//
// A call runs only while it holds a turn. Nobody waits while a turn is free, or
// while no other share holds or wants one; only the latter takes held past turns.
// The clock is the greatest virtual time at which a share was first in line.
type scheduler struct {
	turns   int
	plugins atomic.Int64 // that are open

	mu      sync.Mutex
	held    int
	line    line
	tickets uint64
	clock   float64
}

// share is one Plugin's account. The scheduler's lock guards the fields from held on.
type share struct {
	scheduler *scheduler
	weight    int
	cores     float64 // 0 is no cap

	// parked is nil unless the Plugin shares its instances. Their pool has one
	// slot more than there are turns, so one call may wait with an instance in
	// hand. A second would keep other pipelines from theirs.
	parked *atomic.Bool

	held    int
	virtual float64 // seconds; nanoseconds at weight 1 would overflow an int64
	over    debt    // against the cap
	waiting []*turn // in order of arrival
	ticket  uint64  // orders it among shares of equal virtual time
	place   int     // in the line, while it has calls waiting
}

// turn is one call's claim on a core.
type turn struct {
	share *share

	// The scheduler's lock guards these.
	held bool

	granted chan struct{} // closed when a wait is over
	since   time.Time     // from when it has not been charged
	unasked time.Duration // run since the last courtesy
}

// awaitCap waits until the share has paid for what it has used.
func (a *share) awaitCap(ctx context.Context) error {
	if a.cores == 0 {
		return nil
	}
	a.scheduler.mu.Lock()
	left := a.over.left(time.Now())
	a.scheduler.mu.Unlock()
	if left <= 0 {
		return nil
	}
	select {
	case <-time.After(left):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// take waits for the turn. Whatever it and pause return, the call ends with release.
func (t *turn) take(ctx context.Context) error {
	a, s := t.share, t.share.scheduler
	s.mu.Lock()
	a.advance(0)
	s.enqueue(t)
	s.dispatch()
	return t.awaitAndUnlock(ctx)
}

func (t *turn) awaitAndUnlock(ctx context.Context) (err error) {
	s := t.share.scheduler
	if t.held {
		s.mu.Unlock()
	} else {
		t.granted = make(chan struct{})
		s.mu.Unlock()
		select {
		case <-t.granted:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	t.since = time.Now()
	return err
}

// pause charges a running call, and holds it up if it is over its cap or
// another share has a better claim.
func (t *turn) pause(ctx context.Context) error {
	a, s := t.share, t.share.scheduler
	s.mu.Lock()
	t.charge()
	if a.parked == nil && a.over.left(t.since) > 0 {
		t.drop()
		s.dispatch()
		s.mu.Unlock()
		if err := a.awaitCap(ctx); err != nil {
			return err
		}
		return t.take(ctx)
	}
	switch rival := s.line.firstExcept(a); {
	case rival == nil || rival.virtual >= a.virtual:
		s.clock = max(s.clock, a.virtual)
	case a.parked == nil:
		t.drop()
		s.enqueue(t)
		s.dispatch()
		return t.awaitAndUnlock(ctx)
	case a.parked.CompareAndSwap(false, true):
		defer a.parked.Store(false)
		t.drop()
		s.enqueue(t)
		s.grant(rival) // even past turns, since no other call of this pool can give way
		return t.awaitAndUnlock(ctx)
	}
	full := s.held >= s.turns
	s.mu.Unlock()
	if full && t.unasked >= courtesy && s.plugins.Load() > 1 {
		runtime.Gosched()
		t.since, t.unasked = time.Now(), 0
	}
	return nil
}

// release gives up the turn, or the place in line.
func (t *turn) release() {
	s := t.share.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.held {
		t.charge()
		t.drop()
	} else {
		s.remove(t)
	}
	s.dispatch()
}

// The methods below need the scheduler's lock.

func (t *turn) charge() {
	a, now := t.share, time.Now()
	elapsed := now.Sub(t.since)
	a.advance(elapsed)
	if a.cores > 0 {
		a.over.incur(t.since, now, a.cores, burst)
	}
	t.since = now
	t.unasked += elapsed
}

func (a *share) advance(used time.Duration) {
	a.virtual = max(a.virtual, a.scheduler.clock-headStart) + used.Seconds()*limit.DefaultCPUWeight/float64(a.weight)
	if len(a.waiting) > 0 {
		heap.Fix(&a.scheduler.line, a.place)
	}
}

func (t *turn) drop() {
	t.held, t.granted = false, nil
	t.share.held--
	t.share.scheduler.held--
}

func (s *scheduler) dispatch() {
	for len(s.line) > 0 {
		if alone := len(s.line) == 1 && s.line[0].held == s.held; !alone && s.held >= s.turns {
			return
		}
		s.grant(s.line[0])
	}
}

// grant gives a turn to the share's longest waiting call.
func (s *scheduler) grant(a *share) {
	t := a.waiting[0]
	s.remove(t)
	s.clock = max(s.clock, a.virtual)
	s.held++
	a.held++
	t.held = true
	if t.granted != nil {
		close(t.granted)
	}
}

func (s *scheduler) enqueue(t *turn) {
	a := t.share
	if a.waiting = append(a.waiting, t); len(a.waiting) == 1 {
		s.tickets++
		a.ticket = s.tickets
		heap.Push(&s.line, a)
	}
}

func (s *scheduler) remove(t *turn) {
	a := t.share
	if i := slices.Index(a.waiting, t); i >= 0 {
		if a.waiting = slices.Delete(a.waiting, i, i+1); len(a.waiting) == 0 {
			heap.Remove(&s.line, a.place)
		}
	}
}
