package main

import (
	"cmp"
	"math"
	"slices"
)

const (
	accuracy = 0.01
	growth   = (1 + accuracy) / (1 - accuracy)
	maxBins  = 1024 // for each sign; enough for values that differ by a factor of 7e8
)

// quantiles is a DDSketch. It counts values in bins, and each bin's upper bound is growth times that of the bin before.
// It depends only on the values, not on their order.
type quantiles struct {
	negative, positive bins
	zeros, count       uint64
	least, greatest    float64
}

// bins is sorted by index. When there are too many, the bin nearest to zero is merged into the next.
type bins []bin

type bin struct {
	index int32 // the bin's upper bound is growth to the power of index
	count uint64
}

func (b *bins) add(more ...bin) {
	for _, m := range more {
		i, found := slices.BinarySearchFunc(*b, m, func(x, y bin) int { return cmp.Compare(x.index, y.index) })
		if found {
			(*b)[i].count += m.count
			continue
		}
		*b = slices.Insert(*b, i, m)
		if len(*b) > maxBins {
			(*b)[1].count += (*b)[0].count
			*b = (*b)[1:]
		}
	}
}

func (q *quantiles) add(x float64) {
	q.merge(quantiles{count: 1, least: x, greatest: x})
	if x == 0 {
		q.zeros++
		return
	}
	side := &q.positive
	if x < 0 {
		side = &q.negative
	}
	side.add(bin{int32(math.Ceil(math.Log2(math.Abs(x)) / math.Log2(growth))), 1})
}

func (q *quantiles) merge(other quantiles) {
	if q.count == 0 {
		q.least, q.greatest = other.least, other.greatest
	} else if other.count > 0 {
		q.least, q.greatest = min(q.least, other.least), max(q.greatest, other.greatest)
	}
	q.zeros, q.count = q.zeros+other.zeros, q.count+other.count
	q.negative.add(other.negative...)
	q.positive.add(other.positive...)
}

// percentile estimates the smallest value such that p% of the values are at or below it. It returns nil if there are no values.
func (q *quantiles) percentile(p float64) *float64 {
	if q.count == 0 {
		return nil
	}
	remaining := max(1, math.Ceil(p*float64(q.count)/100))
	valueOf := func(b bin, sign float64) *float64 {
		return new(min(max(sign*math.Pow(growth, float64(b.index-1))*(1+accuracy), q.least), q.greatest))
	}
	for _, b := range slices.Backward(q.negative) {
		remaining -= float64(b.count)
		if remaining <= 0 {
			return valueOf(b, -1)
		}
	}
	remaining -= float64(q.zeros)
	if remaining <= 0 {
		return new(0.0)
	}
	for _, b := range q.positive {
		remaining -= float64(b.count)
		if remaining <= 0 {
			return valueOf(b, 1)
		}
	}
	return &q.greatest
}
