package watermark

import "math"

// The ends of time, at which all arithmetic here saturates.
const (
	// None is minus infinity: a watermark or an arrival that is not known yet.
	None = math.MinInt64
	// End is plus infinity. W reaches it only when every source has ended.
	End = math.MaxInt64
)

// Later returns t + d for d ≥ 0, or End.
func Later(t, d int64) int64 {
	if t > End-d {
		return End
	}
	return t + d
}

// Earlier returns t − d for d ≥ 0, or None.
func Earlier(t, d int64) int64 {
	if t < None+d {
		return None
	}
	return t - d
}

// shift moves t by to − from, a distance that may not fit an int64. It never moves t back.
func shift(t, from, to int64) int64 {
	if to <= from {
		return t
	}
	if uint64(to-from) >= uint64(End-t) {
		return End
	}
	return t + (to - from)
}

// NextMultiple returns the least multiple of period that is after t, or End.
func NextMultiple(t, period int64) int64 {
	return Later(t, period-sinceMultiple(t, period))
}

func sinceMultiple(t, period int64) int64 {
	r := t % period
	if r < 0 {
		r += period
	}
	return r
}
