package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxConcurrentStarts keeps a broker busy, and leaves room in its queue of requests for pipelines that already run.
	maxConcurrentStarts = 32
	// startSlotTimeout is how long a start that is slow or stuck keeps another waiting.
	startSlotTimeout = 500 * time.Millisecond
)

// startLimiter staggers the starts of a host's pipelines, first come first served. The zero value is ready for use.
type startLimiter struct {
	once    sync.Once
	places  *semaphore.Weighted
	waiting atomic.Int64
}

// enter waits for a place. Calling leave more than once does no harm.
func (g *startLimiter) acquire(ctx, stopping context.Context) (leave func(), err error) {
	g.once.Do(func() { g.places = semaphore.NewWeighted(maxConcurrentStarts) })
	if !g.places.TryAcquire(1) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(stopping, func() { cancel(errStopped) })()
		g.waiting.Add(1)
		defer g.waiting.Add(-1)
		if g.places.Acquire(ctx, 1) != nil {
			return nil, context.Cause(ctx)
		}
	}
	release := sync.OnceFunc(func() { g.places.Release(1) })
	timer := time.AfterFunc(startSlotTimeout, release)
	return func() { timer.Stop(); release() }, nil
}

// crowded reports whether any start is waiting.
func (g *startLimiter) hasWaiters() bool { return g.waiting.Load() > 0 }
