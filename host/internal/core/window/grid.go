package window

import "math"

// Grid lays out windows whose bounds do not depend on the events. A bound
// beyond an int64 is given as the nearest end of it.
type Grid interface {
	// first and last return the earliest and the latest window that holds t.
	first(t int64) Span
	last(t int64) Span
	// pane returns the span around t that no window's start or end divides.
	pane(t int64) Span
	// block returns the run of panes around t whose merged value is worth keeping, if windows are long enough.
	block(t int64) (Span, bool)
	// longest bounds the length of a window.
	longest() int64
	overlaps() bool
}

// blockPanes is the number of panes in a window from which blocks save work.
const blockPanes = 16

type regular struct {
	size, slide int64
	starts      int64 // where windows start and end, modulo slide
	ends        int64
	blockSize   int64
}

// Regular returns the grid of windows of one size that start every slide, at
// offset from 1970. It needs 0 < slide ≤ size.
func Regular(size, slide, offset int64) Grid {
	g := &regular{size: size, slide: slide, starts: modulo(offset, slide)}
	g.ends = modulo(g.starts-slide+size%slide, slide)
	slides := size / slide
	panes := slides
	if g.starts != g.ends {
		panes = 2*slides + 1
	}
	if panes >= blockPanes {
		g.blockSize = slide * int64(math.Sqrt(float64(slides)))
	}
	return g
}

func (g *regular) first(t int64) Span {
	end := around(t, g.slide, g.ends).End
	return Span{saturatingAdd(end, -g.size), end}
}

func (g *regular) last(t int64) Span {
	start := around(t, g.slide, g.starts).Start
	return Span{start, saturatingAdd(start, g.size)}
}

func (g *regular) pane(t int64) Span {
	a, b := around(t, g.slide, g.starts), around(t, g.slide, g.ends)
	return Span{max(a.Start, b.Start), min(a.End, b.End)}
}

func (g *regular) block(t int64) (Span, bool) {
	if g.blockSize == 0 {
		return Span{}, false
	}
	return around(t, g.blockSize, g.starts), true
}

func (g *regular) longest() int64 { return g.size }
func (g *regular) overlaps() bool { return g.slide < g.size }

// around returns the span that holds t, among those that start at phase modulo period.
func around(t, period, phase int64) Span {
	into := modulo(t, period) - phase
	if into < 0 {
		into += period
	}
	return Span{saturatingAdd(t, -into), saturatingAdd(t, period-into)}
}

func modulo(t, period int64) int64 {
	t %= period
	if t < 0 {
		return t + period
	}
	return t
}

// saturatingAdd adds without wrapping round.
func saturatingAdd(t, d int64) int64 {
	switch sum := t + d; {
	case d > 0 && sum < t:
		return math.MaxInt64
	case d < 0 && sum > t:
		return math.MinInt64
	default:
		return sum
	}
}

// safeRange returns the times that are more than margin from both ends of an int64.
func safeRange(margin int64) (least, greatest int64) {
	return math.MinInt64 + margin + 2, math.MaxInt64 - margin - 2
}

// FirstStart returns the start of the first window that ends after t.
func FirstStart(g Grid, t int64) int64 { return g.first(t).Start }
