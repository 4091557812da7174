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
		var g startLimiter
		var entered atomic.Int64
		for range 2*maxConcurrentStarts + 1 {
			go func() {
				if _, err := g.acquire(t.Context(), t.Context()); err == nil {
					entered.Add(1)
				}
			}()
		}
		synctest.Wait()
		stopping, stop := context.WithCancel(t.Context())
		stop()
		if _, err := g.acquire(t.Context(), stopping); !errors.Is(err, errStopped) {
			t.Errorf("a pipeline that is stopped while it waits got %v", err)
		}
		for _, want := range []int64{maxConcurrentStarts, 2 * maxConcurrentStarts, 2*maxConcurrentStarts + 1} {
			if synctest.Wait(); entered.Load() != want || g.hasWaiters() != (want <= 2*maxConcurrentStarts) {
				t.Fatalf("%d have entered, want %d; crowded: %v", entered.Load(), want, g.hasWaiters())
			}
			time.Sleep(startSlotTimeout)
		}
	})
}
