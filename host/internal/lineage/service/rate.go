package service

import (
	"slices"
	"time"
)

// counterHistory is a counter's recent values, oldest first. It is never changed in place, because requests share it.
type counterHistory []sample

type sample struct {
	at    time.Time
	count uint64
}

// rateOver is long enough to even out results, which come in a burst as each window closes.
const rateOver = 30 * time.Second

// with returns the history with one more value. It drops the earlier values if the counter was reset or if they have
// expired.
func (t counterHistory) with(at time.Time, count uint64) counterHistory {
	if len(t) > 0 && (count < t[len(t)-1].count || at.Sub(t[len(t)-1].at) > expiresAfter) {
		t = nil
	}
	for len(t) > 1 && at.Sub(t[1].at) >= rateOver {
		t = t[1:]
	}
	return append(slices.Clip(t), sample{at, count})
}

// rate returns the mean growth per second, or nil if there are fewer than two values.
func (t counterHistory) rate() *float64 {
	if len(t) < 2 {
		return nil
	}
	first, last := t[0], t[len(t)-1]
	return new(float64(last.count-first.count) / last.at.Sub(first.at).Seconds())
}
