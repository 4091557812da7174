package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxConcurrentStarts is enough to keep a broker busy, and leaves room in its request queue for running pipelines.
	maxConcurrentStarts = 32
	// startSlotTimeout is how long a slow or stuck start can keep another one waiting.
	startSlotTimeout = 500 * time.Millisecond
)

// startLimiter limits how many of a host's pipelines start at once. They start
// in the order in which they ask. The zero value is ready for use.
type startLimiter struct {
	once    sync.Once
	slots   *semaphore.Weighted
	waiting atomic.Int64
}

// acquire waits for a slot, or until ctx or stopping ends. The slot is given back
// by release, which may be called more than once, or after startSlotTimeout.
func (l *startLimiter) acquire(ctx, stopping context.Context) (release func(), err error) {
	l.once.Do(func() { l.slots = semaphore.NewWeighted(maxConcurrentStarts) })
	if !l.slots.TryAcquire(1) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(stopping, func() { cancel(errStopped) })()
		l.waiting.Add(1)
		defer l.waiting.Add(-1)
		if err := l.slots.Acquire(ctx, 1); err != nil {
			return nil, context.Cause(ctx)
		}
	}
	releaseSlot := sync.OnceFunc(func() { l.slots.Release(1) })
	timer := time.AfterFunc(startSlotTimeout, releaseSlot)
	return func() {
		timer.Stop()
		releaseSlot()
	}, nil
}

// hasWaiters reports whether any pipeline is waiting for a slot.
func (l *startLimiter) hasWaiters() bool { return l.waiting.Load() > 0 }
