package sandbox

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/limit"
)

const (
	// headStart is how far a share may be behind the clock, in virtual seconds.
	// It puts one that wakes first in line, and keeps it from saving up more.
	headStart = 0.001

	// burst is for how long a capped share may save up.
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
	waiting []*turn // in order of arrival
	clock   float64
}

// share is one Plugin's account. The scheduler's lock guards the last three fields.
type share struct {
	scheduler *scheduler
	weight    int
	cores     float64 // 0 is no cap

	// parked is nil unless the Plugin shares its instances. Their pool has one
	// slot more than there are turns, so one call may wait with an instance in
	// hand. A second would keep other pipelines from theirs.
	parked *atomic.Bool

	held    int
	virtual float64   // seconds; nanoseconds at weight 1 would overflow an int64
	paidAt  time.Time // when the cap will have covered what it has used
}

// turn is one call's claim on a core.
type turn struct {
	share   *share
	held    bool          // under the scheduler's lock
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
	debt := time.Until(a.paidAt)
	a.scheduler.mu.Unlock()
	if debt <= 0 {
		return nil
	}
	select {
	case <-time.After(debt):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// take waits for the turn. Whatever it and pause return, the call ends with release.
func (t *turn) take(ctx context.Context) error {
	a, s := t.share, t.share.scheduler
	s.mu.Lock()
	a.virtual = max(a.virtual, s.clock-headStart)
	s.waiting = append(s.waiting, t)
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
	if a.parked == nil && a.paidAt.After(t.since) {
		t.drop()
		s.dispatch()
		s.mu.Unlock()
		if err := a.awaitCap(ctx); err != nil {
			return err
		}
		return t.take(ctx)
	}
	switch rival := s.first(a); {
	case rival == nil || rival.share.virtual >= a.virtual:
		s.clock = max(s.clock, a.virtual)
	case a.parked == nil:
		t.drop()
		s.waiting = append(s.waiting, t)
		s.dispatch()
		return t.awaitAndUnlock(ctx)
	case a.parked.CompareAndSwap(false, true):
		defer a.parked.Store(false)
		t.drop()
		s.waiting = append(s.waiting, t)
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
	a.virtual = max(a.virtual, a.scheduler.clock-headStart) + elapsed.Seconds()*limit.DefaultCPUWeight/float64(a.weight)
	if a.cores > 0 {
		if earliest := t.since.Add(-burst); a.paidAt.Before(earliest) {
			a.paidAt = earliest
		}
		a.paidAt = a.paidAt.Add(time.Duration(float64(elapsed) / a.cores))
	}
	t.since = now
	t.unasked += elapsed
}

func (t *turn) drop() {
	t.held, t.granted = false, nil
	t.share.held--
	t.share.scheduler.held--
}

// first returns the waiting call with the least virtual time, leaving out one share's.
func (s *scheduler) first(except *share) (least *turn) {
	for _, t := range s.waiting {
		if t.share != except && (least == nil || t.share.virtual < least.share.virtual) {
			least = t
		}
	}
	return least
}

func (s *scheduler) dispatch() {
	for len(s.waiting) > 0 {
		a := s.waiting[0].share
		if alone := a.held == s.held && s.first(a) == nil; !alone && s.held >= s.turns {
			return
		}
		s.grant(s.first(nil))
	}
}

func (s *scheduler) grant(t *turn) {
	s.remove(t)
	s.clock = max(s.clock, t.share.virtual)
	s.held++
	t.share.held++
	t.held = true
	if t.granted != nil {
		close(t.granted)
	}
}

func (s *scheduler) remove(t *turn) {
	if i := slices.Index(s.waiting, t); i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
}
