package watermark

import (
	"math"
	"math/bits"
)

// Histogram is a decaying record of how far a partition's events were behind
// its greatest event time. It uses integers alone, so every machine gets the
// same lag from the same events.
//
// Buckets have fixed bounds, four to each doubling, and so keep their meaning
// when the pipeline's settings change. Events in order count in Total only: a
// partition without disorder allocates nothing.
type Histogram struct {
	Total   uint32
	Buckets []uint32 // Buckets[i] weighs the delays in (bound(i), bound(i+1)]

	// The lag is bound(lagBucket), and above is the weight of Buckets[lagBucket:]. Both can be recomputed from the
	// fields before them.
	lagBucket int
	above     uint32
}

const (
	grainBits  = 18 // the first buckets are 0.26 ms wide
	maxBuckets = 4 * (62 - grainBits)

	// eventWeight is large enough that a single event still counts after several halvings.
	eventWeight = 256
	// tailEvents is how many events beyond the quantile a full histogram holds:
	// fewer would make the lag jump about, and more would make it slow to fall.
	tailEvents = 32
	maxTotal   = 1 << 30
	million    = 1_000_000
)

func bucket(delay uint64) int {
	grains := (delay - 1) >> grainBits
	if grains < 4 {
		return int(grains)
	}
	doublings := bits.Len64(grains) - 3
	return min(4*doublings+int(grains>>doublings), maxBuckets-1)
}

func bound(i int) int64 {
	switch {
	case i < 4:
		return int64(i) << grainBits
	case i >= maxBuckets:
		return End
	}
	return int64(4+i%4) << (i/4 - 1 + grainBits)
}

// quantile is the completeness that an adaptive lag aims for.
type quantile struct {
	miss uint64 // the share of events that may exceed the lag, in millionths
	full uint32 // the Total at which a histogram is halved
}

func newQuantile(completeness float64) quantile {
	miss := million - uint64(math.Round(min(max(completeness, 0), 1)*million))
	return quantile{miss, uint32(min(eventWeight*tailEvents*million/max(miss, 1), maxTotal))}
}

func (h *Histogram) add(delay uint64, q quantile) {
	h.Total += eventWeight
	if delay > 0 {
		i := bucket(delay)
		if i >= len(h.Buckets) {
			grown := make([]uint32, i+1)
			copy(grown, h.Buckets)
			h.Buckets = grown
		}
		h.Buckets[i] += eventWeight
		if i >= h.lagBucket {
			h.above += eventWeight
		}
	}
	if h.Total >= q.full {
		h.Total /= 2
		for i := range h.Buckets {
			h.Buckets[i] /= 2
		}
		h.lagBucket, h.above = len(h.Buckets), 0
	}
	h.seek(q)
}

// seek moves lagBucket to the lowest bucket that leaves no more than the allowed weight above the lag.
func (h *Histogram) seek(q quantile) {
	allowed := uint32(uint64(h.Total) * q.miss / million)
	for h.above > allowed {
		h.above -= h.Buckets[h.lagBucket]
		h.lagBucket++
	}
	for h.lagBucket > 0 && h.above+h.Buckets[h.lagBucket-1] <= allowed {
		h.lagBucket--
		h.above += h.Buckets[h.lagBucket]
	}
}

// resume recomputes the derived fields of a stored histogram, and reports whether the histogram is valid.
func (h *Histogram) resume(q quantile) bool {
	var sum uint64
	for _, weight := range h.Buckets {
		sum += uint64(weight)
	}
	if len(h.Buckets) > maxBuckets || h.Total > maxTotal || sum > uint64(h.Total) {
		return false
	}
	h.lagBucket, h.above = len(h.Buckets), 0
	h.seek(q)
	return true
}
