package runner

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestStuckStartsHoldOthersUpOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limiter startLimiter
		var started atomic.Int64
		for range 2*maxConcurrentStarts + 1 {
			go func() {
				if _, err := limiter.acquire(t.Context(), t.Context()); err == nil {
					started.Add(1)
				}
			}()
		}
		synctest.Wait()
		stopping, stop := context.WithCancel(t.Context())
		stop()
		if _, err := limiter.acquire(t.Context(), stopping); !errors.Is(err, errStopped) {
			t.Errorf("a pipeline that is stopped while it waits got %v", err)
		}
		for _, want := range []int64{maxConcurrentStarts, 2 * maxConcurrentStarts, 2*maxConcurrentStarts + 1} {
			synctest.Wait()
			if started.Load() != want || limiter.hasWaiters() != (want <= 2*maxConcurrentStarts) {
				t.Fatalf("%d have started, want %d; has waiters: %v", started.Load(), want, limiter.hasWaiters())
			}
			time.Sleep(startSlotTimeout)
		}
	})
}
