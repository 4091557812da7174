package cluster

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFetchIsSharedAndHoldsUpNoOtherPlugin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m moduleCache
		began := time.Now()
		want := func(digest, own, bytes string, after time.Duration) {
			t.Helper()
			got, err := m.get(digest, func() ([]byte, error) { return []byte(own), nil })
			if string(got) != bytes || err != nil || time.Since(began) != after {
				t.Errorf("got %q, %v after %v, want %q after %v", got, err, time.Since(began), bytes, after)
			}
		}
		go func() {
			_, _ = m.get("slow", func() ([]byte, error) {
				time.Sleep(time.Second)
				return nil, context.Canceled
			})
		}()
		synctest.Wait()
		want("other", "a", "a", 0)
		want("slow", "b", "b", time.Second)
		want("slow", "c", "b", time.Second)
		time.Sleep(moduleCacheTime + time.Second)
		want("slow", "d", "d", moduleCacheTime+2*time.Second)
		func() {
			defer func() { _ = recover() }()
			_, _ = m.get("broken", func() ([]byte, error) { panic("a bug") })
		}()
		want("broken", "e", "e", moduleCacheTime+2*time.Second)
	})
}
