package scheduler

import "time"

// capBurst is the longest idle time for which a capped share can save its allowance.
const capBurst = 100 * time.Millisecond

// tokenBucket enforces a CPU cap. Nobody knows beforehand how long a guest will
// run, so the bucket is charged afterwards and can go below zero.
type tokenBucket struct {
	zeroAt time.Time // when the balance is zero; in the future if the bucket is overdrawn
}

// charge records a run between two times, under a cap of that many cores.
func (b *tokenBucket) charge(from, to time.Time, cores float64) {
	if earliest := from.Add(-capBurst); b.zeroAt.Before(earliest) {
		b.zeroAt = earliest
	}
	b.zeroAt = b.zeroAt.Add(time.Duration(float64(to.Sub(from)) / cores))
}

// delay returns how long to wait before running again. Zero or less means no wait.
func (b *tokenBucket) delay(now time.Time) time.Duration { return b.zeroAt.Sub(now) }
