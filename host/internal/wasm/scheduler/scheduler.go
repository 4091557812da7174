// Package scheduler divides the processor's cores among plugins by weight, and
// enforces their CPU caps. It decides when a call runs, never what it returns.
//
// The algorithm is start-time fair queuing. Each plugin has a [Share], whose
// virtual time grows by the time that its calls run, divided by its weight. When
// a core is free, it goes to the waiting share with the least virtual time.
// Scheduling is cooperative: a running guest calls [Call.Yield] each time it has
// used a slice of fuel.
//
// A call waits only while every core is taken and another share is running or
// waiting. A share that is alone may therefore run more calls than there are cores.
package scheduler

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
	// maxLag is how far a share's virtual time may be behind the scheduler's, in seconds.
	// A share that was idle goes to the front of the queue, but has saved no more than this.
	maxLag = 0.001

	// yieldInterval is how often guests that fill every core let other goroutines run.
	// Go would preempt them only every 10 ms, which would delay each step of other pipelines.
	yieldInterval = time.Millisecond
)

// Scheduler holds the run queue of one host. It is safe for concurrent use.
type Scheduler struct {
	cores  int
	shares atomic.Int64 // the number of open shares

	mu      sync.Mutex
	running int // the number of calls that hold a core
	queue   runQueue
	tickets uint64
	virtual float64 // the greatest virtual time at which a share was first in the queue
}

// New returns a Scheduler for that many cores.
func New(cores int) *Scheduler { return &Scheduler{cores: cores} }

// Cores returns how many calls run at once when shares compete.
func (s *Scheduler) Cores() int { return s.cores }

// Share is one plugin's account of CPU time.
type Share struct {
	scheduler *Scheduler
	weight    int
	maxCores  float64      // 0 means no cap
	suspended *atomic.Bool // see NewShare

	// The scheduler's lock guards these.
	running int
	virtual float64 // in seconds, because nanoseconds at weight 1 would overflow an int64
	bucket  tokenBucket
	waiting []*Call // in order of arrival
	ticket  uint64  // orders shares of equal virtual time
	index   int     // its place in the run queue, while it has waiting calls
}

// NewShare opens a share without a cap.
//
// Plugins that use one pool of instances pass the same suspended flag, and all
// others pass nil. A call that is suspended halfway keeps its instance, and the
// pool has only one more instance than there are cores. The flag therefore lets
// only one of the pool's calls be suspended at a time, and such calls wait for
// their cap only before they start.
func (s *Scheduler) NewShare(weight int, suspended *atomic.Bool) *Share {
	s.shares.Add(1)
	return &Share{scheduler: s, weight: weight, suspended: suspended}
}

// SetCap limits the share to that many cores, where 0 means no cap. No call may be under way.
func (sh *Share) SetCap(cores float64) { sh.maxCores = cores }

// Close must be called once, when the share is no longer needed.
func (sh *Share) Close() { sh.scheduler.shares.Add(-1) }

// AwaitCap waits until the share is within its cap again.
func (sh *Share) AwaitCap(ctx context.Context) error {
	if sh.maxCores == 0 {
		return nil
	}
	sh.scheduler.mu.Lock()
	delay := sh.bucket.delay(time.Now())
	sh.scheduler.mu.Unlock()
	if delay <= 0 {
		return nil
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Call is one call into a plugin. One goroutine uses it.
type Call struct {
	share   *Share
	running bool // it holds a core; the scheduler's lock guards this

	granted      chan struct{} // closed when a waiting call gets a core
	chargedUntil time.Time
	sinceGosched time.Duration // how long it has run since it last let other goroutines run
}

// NewCall returns a call that has not started. It must end with Finish, even after an error.
func (sh *Share) NewCall() *Call { return &Call{share: sh} }

// Start waits for a core.
func (c *Call) Start(ctx context.Context) error {
	s := c.share.scheduler
	s.mu.Lock()
	c.share.advance(0)
	s.enqueue(c)
	s.dispatch()
	return c.unlockAndWait(ctx)
}

// ResetTimer leaves the time since Start uncharged, for a call that has spent it waiting.
func (c *Call) ResetTimer() { c.chargedUntil = time.Now() }

func (c *Call) unlockAndWait(ctx context.Context) (err error) {
	s := c.share.scheduler
	if c.running {
		s.mu.Unlock()
	} else {
		c.granted = make(chan struct{})
		s.mu.Unlock()
		select {
		case <-c.granted:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	c.ResetTimer()
	return err
}

// Yield charges a running call for its time so far. It then suspends the call
// if its share is over its cap, or if a waiting share has less virtual time.
func (c *Call) Yield(ctx context.Context) error {
	sh, s := c.share, c.share.scheduler
	s.mu.Lock()
	c.charge()
	if sh.suspended == nil && sh.bucket.delay(c.chargedUntil) > 0 {
		c.freeCore()
		s.dispatch()
		s.mu.Unlock()
		if err := sh.AwaitCap(ctx); err != nil {
			return err
		}
		return c.Start(ctx)
	}
	switch next := s.queue.firstExcept(sh); {
	case next == nil || next.virtual >= sh.virtual:
		s.virtual = max(s.virtual, sh.virtual)
	case sh.suspended == nil:
		c.freeCore()
		s.enqueue(c)
		s.dispatch()
		return c.unlockAndWait(ctx)
	case sh.suspended.CompareAndSwap(false, true):
		defer sh.suspended.Store(false)
		c.freeCore()
		s.enqueue(c)
		s.grant(next) // even if every core is still taken, since no other call of this pool can be suspended
		return c.unlockAndWait(ctx)
	}
	full := s.running >= s.cores
	s.mu.Unlock()
	if full && c.sinceGosched >= yieldInterval && s.shares.Load() > 1 {
		runtime.Gosched()
		c.sinceGosched = 0
		c.ResetTimer()
	}
	return nil
}

// Finish gives up the call's core, or its place in the queue.
func (c *Call) Finish() {
	s := c.share.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.running {
		c.charge()
		c.freeCore()
	} else {
		s.remove(c)
	}
	s.dispatch()
}

// The methods below need the scheduler's lock.

func (c *Call) charge() {
	sh, now := c.share, time.Now()
	elapsed := now.Sub(c.chargedUntil)
	sh.advance(elapsed)
	if sh.maxCores > 0 {
		sh.bucket.charge(c.chargedUntil, now, sh.maxCores)
	}
	c.chargedUntil = now
	c.sinceGosched += elapsed
}

func (sh *Share) advance(used time.Duration) {
	sh.virtual = max(sh.virtual, sh.scheduler.virtual-maxLag) + used.Seconds()*limit.DefaultCPUWeight/float64(sh.weight)
	if len(sh.waiting) > 0 {
		heap.Fix(&sh.scheduler.queue, sh.index)
	}
}

func (c *Call) freeCore() {
	c.running, c.granted = false, nil
	c.share.running--
	c.share.scheduler.running--
}

// dispatch starts waiting calls while a core is free, or while only one share has calls.
func (s *Scheduler) dispatch() {
	for len(s.queue) > 0 {
		alone := len(s.queue) == 1 && s.queue[0].running == s.running
		if !alone && s.running >= s.cores {
			return
		}
		s.grant(s.queue[0])
	}
}

// grant gives a core to the share's call that has waited longest.
func (s *Scheduler) grant(sh *Share) {
	c := sh.waiting[0]
	s.remove(c)
	s.virtual = max(s.virtual, sh.virtual)
	s.running++
	sh.running++
	c.running = true
	if c.granted != nil {
		close(c.granted)
	}
}

func (s *Scheduler) enqueue(c *Call) {
	sh := c.share
	sh.waiting = append(sh.waiting, c)
	if len(sh.waiting) == 1 {
		s.tickets++
		sh.ticket = s.tickets
		heap.Push(&s.queue, sh)
	}
}

func (s *Scheduler) remove(c *Call) {
	sh := c.share
	i := slices.Index(sh.waiting, c)
	if i < 0 {
		return
	}
	sh.waiting = slices.Delete(sh.waiting, i, i+1)
	if len(sh.waiting) == 0 {
		heap.Remove(&s.queue, sh.index)
	}
}
