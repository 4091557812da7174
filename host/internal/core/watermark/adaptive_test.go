package watermark

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestBucketsHoldTheirDelays(t *testing.T) {
	for i := range maxBuckets {
		if low, high := bound(i), bound(i+1); bucket(uint64(low)+1) != i || bucket(uint64(high)) != i {
			t.Errorf("bucket %d is not (%d, %d]", i, low, high)
		}
	}
}

func TestAdaptiveLagFollowsDisorder(t *testing.T) {
	tracker := New(Config{Upstream: []bool{false}, Adaptive: true, Completeness: 0.99, Lag: int64(10 * time.Millisecond),
		MaxLag: int64(time.Minute)})
	p, random := tracker.Join(0, nil), rand.New(rand.NewPCG(1, 1))
	now := time.Duration(0)
	for _, phase := range []struct {
		meanDelay, leastLag, greatestLag time.Duration
		behind                           float64
	}{
		// The 99th percentile of an exponential delay is 4.6 times its mean.
		{time.Second, 4 * time.Second, 7 * time.Second, 0.011},
		{100 * time.Millisecond, 400 * time.Millisecond, 700 * time.Millisecond, 0.011},
		{time.Hour, time.Minute, time.Minute, 1},
		{0, 10 * time.Millisecond, 10 * time.Millisecond, 1},
	} {
		const events = 50_000
		behind := 0
		for range events {
			now += 10 * time.Millisecond
			at := int64(now) - int64(random.ExpFloat64()*float64(phase.meanDelay))
			if at < tracker.W {
				behind++
			}
			tracker.Observe(p, at, true)
		}
		if lag := time.Duration(tracker.lag(p)); lag < phase.leastLag || lag > phase.greatestLag || float64(behind)/events > phase.behind {
			t.Errorf("with a mean delay of %v the lag is %v, and %d events were behind", phase.meanDelay, lag, behind)
		}
	}
}
