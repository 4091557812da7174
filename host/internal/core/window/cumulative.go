package window

import "math"

type cumulative struct {
	size, step int64
	starts     int64 // where windows start, modulo size
	blockSize  int64
}

// Cumulative returns the grid of windows that start every size, at offset from 1970, and end at each multiple of step up to size.
// step must divide size.
func Cumulative(size, step, offset int64) Grid {
	g := &cumulative{size: size, step: step, starts: modulo(offset, size)}
	if steps := size / step; steps >= blockPanes {
		g.blockSize = step * int64(math.Sqrt(float64(steps)))
	}
	return g
}

func (g *cumulative) first(t int64) Span { return Span{g.last(t).Start, g.pane(t).End} }
func (g *cumulative) last(t int64) Span  { return around(t, g.size, g.starts) }
func (g *cumulative) pane(t int64) Span  { return around(t, g.step, g.starts%g.step) }
func (g *cumulative) longest() int64     { return g.size }
func (g *cumulative) overlaps() bool     { return g.step < g.size }

// block counts from the start of the windows, so that all of them can use it.
func (g *cumulative) block(t int64) (Span, bool) {
	if g.blockSize == 0 {
		return Span{}, false
	}
	whole := g.last(t)
	start := t - (t-whole.Start)%g.blockSize
	return Span{start, min(saturatingAdd(start, g.blockSize), whole.End)}, true
}
