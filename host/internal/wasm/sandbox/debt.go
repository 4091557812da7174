package sandbox

import "time"

// debt is time used beyond an allowance, kept as the moment at which the allowance will have covered it.
type debt struct{ paidAt time.Time }

// incur adds a stretch of use. The allowance is so many cores, and saves up for no longer than saving.
func (d *debt) incur(from, to time.Time, cores float64, saving time.Duration) {
	if earliest := from.Add(-saving); d.paidAt.Before(earliest) {
		d.paidAt = earliest
	}
	d.paidAt = d.paidAt.Add(time.Duration(float64(to.Sub(from)) / cores))
}

// left returns how long it will take to pay off, which is not above zero if it has been.
func (d *debt) left(now time.Time) time.Duration { return d.paidAt.Sub(now) }
