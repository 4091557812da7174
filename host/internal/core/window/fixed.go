package window

import (
	"math"

	"github.com/wasmark/wasmark/abi"
)

// fixed stores the windows of a Grid.
//
// A pane is a span of time that no window's start or end divides. An event goes into one pane, however many
// windows hold it, and a window's value is its panes merged. A pane exists from its first event until the last
// window that holds it expires. Spans without events are never visited.
//
// Where windows do not overlap, a pane is a window and counts its own results. Where they overlap, resultCounts
// holds the count for each window that gives more than one result.
type fixed[A any] struct {
	Options[A]
	grid     Grid
	overlaps bool

	panes        timeline[pane[A]]
	changed      timeline[pane[A]] // with Early: the panes that have changed cells
	resultCounts timeline[table[A]]
	recent       *pane[A]

	fires   Span // what Next returns
	expires int64

	cells int
	bytes int64

	sources []source[A] // scratch
	parts   []*A

	prefetched uint32 // the sum of what prefetch.go reads, which keeps the compiler from removing those reads
}

type pane[A any] struct {
	table[A]
	firstEnd, lastEnd int64 // of the windows that hold it
	block             *block[A]
	changed           []*cell[A]
}

const paneBytes = 240

// NewFixed returns a store for the windows of a grid.
func NewFixed[A any](g Grid, o Options[A]) Store[A] {
	return &fixed[A]{Options: o, grid: g, overlaps: g.overlaps(), fires: Span{End: Never}, expires: Never}
}

func (f *fixed[A]) Range() (least, greatest int64)    { return safeRange(f.grid.longest()) }
func (f *fixed[A]) Boundary(t int64) int64            { return f.grid.pane(t).End }
func (f *fixed[A]) LastEnd(t int64) int64             { return f.grid.last(t).End }
func (f *fixed[A]) Next() (fires Span, expires int64) { return f.fires, f.expires }
func (f *fixed[A]) Changed() bool                     { return f.changed.first() != nil }
func (f *fixed[A]) Len() int                          { return f.cells }
func (f *fixed[A]) Bytes() int64                      { return f.bytes }

func (f *fixed[A]) Add(e *Event) Outcome {
	p := f.recent
	if p == nil || e.Time < p.Start || e.Time >= p.End {
		p = f.paneAt(e.Time)
		if p == nil {
			return Refused
		}
	}
	c := find(&p.index, e.Key, e.Hash)
	if c == nil {
		c = addCell(f, &p.table, e.Key, e.Hash)
		f.cells++
	}
	e.Place = Place{c.key, &p.Span}
	f.Evaluator.Add(&c.acc, e)
	if !c.changed {
		f.markChanged(p, c)
	}
	if p.block != nil && p.block.built {
		f.cellIn(&p.block.table, c.key, e.Hash).changed = true
	}
	if p.firstEnd > f.Horizon.Fired {
		return Taken
	}
	last := min(p.lastEnd, f.Horizon.Fired)
	for w := f.grid.first(max(e.Time, f.Horizon.Expired)); w.End <= last; w = f.grid.first(w.End) {
		f.fire(w, []*cell[A]{c}, abi.Late, false)
	}
	if p.firstEnd <= f.Horizon.Expired {
		return PartlyTaken
	}
	return Taken
}

// paneAt returns the pane that holds t, or nil if all of its windows have expired.
func (f *fixed[A]) paneAt(t int64) *pane[A] {
	p := f.panes.after(t)
	if p == nil || p.Start > t {
		lastEnd := f.grid.last(t).End
		if lastEnd <= f.Horizon.Expired {
			return nil
		}
		p = &pane[A]{firstEnd: f.grid.first(t).End, lastEnd: lastEnd, block: f.blockAt(t)}
		p.Span = f.grid.pane(t)
		f.panes.insert(p.End, p)
		f.bytes += paneBytes
		f.updateNext()
	}
	f.recent = p
	return p
}

func addCell[A any, K string | []byte](f *fixed[A], t *table[A], key K, hash uint32) *cell[A] {
	before := t.bytes
	c := insert(t, key, hash)
	f.bytes += t.bytes - before
	return c
}

func (f *fixed[A]) cellIn(t *table[A], key string, hash uint32) *cell[A] {
	if c := find(&t.index, key, hash); c != nil {
		return c
	}
	return addCell(f, t, key, hash)
}

func (f *fixed[A]) markChanged(p *pane[A], c *cell[A]) {
	c.changed = true
	if !f.Options.Early {
		return
	}
	if p.changed == nil {
		f.changed.insert(p.End, p)
	}
	p.changed = append(p.changed, c)
}

// nextWindow returns the first window that ends after t and holds one of panes.
func (f *fixed[A]) nextWindow(t int64, panes *timeline[pane[A]]) Span {
	w := f.grid.first(t)
	p := panes.after(w.Start)
	if p == nil || w.End == Never {
		return Span{End: Never}
	}
	if p.Start >= w.End {
		return f.grid.first(p.Start)
	}
	return w
}

// updateNext recomputes what Next returns.
func (f *fixed[A]) updateNext() {
	f.fires, f.expires = f.nextWindow(f.Horizon.Fired, &f.panes), Never
	if p := f.panes.first(); p != nil {
		f.expires = p.lastEnd
	}
	if t := f.resultCounts.first(); t != nil {
		f.expires = min(f.expires, t.End)
	}
}

func (f *fixed[A]) Advance(h Horizon) {
	f.Horizon = h
	if h.Fired < f.fires.End && h.Expired < f.expires {
		return
	}
	for w := f.fires; w.End <= h.Fired && w.End != Never; w = f.nextWindow(w.End, &f.panes) {
		if final := w.End <= h.Expired; f.overlaps {
			f.fireEveryKey(w, final)
		} else {
			f.fire(w, f.panes.after(w.Start).cells, abi.OnTime, final)
		}
		f.expire(min(w.End, h.Expired))
	}
	f.expire(h.Expired)
	f.updateNext()
}

func (f *fixed[A]) Early() {
	for w := f.nextWindow(f.Horizon.Fired, &f.changed); w.End != Never; w = f.nextWindow(w.End, &f.changed) {
		var keys index[A]
		for p := f.changed.after(w.Start); p != nil && p.End <= w.End; p = f.changed.after(p.End) {
			keys.include(p.changed)
		}
		f.fire(w, keys.cells, abi.Early, false)
	}
	for p := range f.changed.all {
		for _, c := range p.changed {
			c.changed = false
		}
		p.changed = nil
	}
	f.changed = timeline[pane[A]]{}
	f.updateNext()
}

// fire asks for the results of the keys of cells in w, in order of key.
func (f *fixed[A]) fire(w Span, cells []*cell[A], timing abi.Timing, final bool) {
	if f.overlaps {
		f.collectSources(w)
	}
	sorted := byKey(cells)
	for i, r := range sorted {
		if i%prefetchFirings == 0 {
			f.prefetchSorted(cells, sorted[i:])
		}
		c := cells[r.at]
		firing := Firing[A]{Span: w, Key: c.key, Acc: &c.acc, Timing: timing, Final: final, sent: &c.sent}
		if final && c.sent == 0 && !f.Options.Early {
			firing.sent = nil // This is the only firing, so the cell need not be read again to count it.
		}
		if f.overlaps {
			f.fireMerged(firing, c.hash, f.partsOf(c))
		} else {
			f.Evaluator.Fire(firing)
		}
	}
}

// expire drops the panes and result counts that no window ending after t needs.
func (f *fixed[A]) expire(t int64) {
	for p := f.panes.first(); p != nil && p.lastEnd <= t; p = f.panes.first() {
		f.panes.remove(p.End)
		if p.changed != nil {
			f.changed.remove(p.End)
		}
		f.cells -= len(p.cells)
		f.bytes -= paneBytes
		f.release(&p.table)
		if f.recent != nil && f.recent.lastEnd > t {
			f.recent.reuseArrays(&p.index)
		}
		// No window that is left starts early enough to hold the whole block.
		if b := p.block; b != nil && b.built {
			f.release(&b.table)
			*b = block[A]{table: table[A]{Span: b.Span}}
		}
	}
	for w := f.resultCounts.first(); w != nil && w.End <= t; w = f.resultCounts.first() {
		f.resultCounts.remove(w.End)
		f.bytes -= paneBytes + w.bytes
	}
	f.recent, f.sources, f.parts = nil, nil, nil
}

func (f *fixed[A]) release(t *table[A]) {
	f.bytes -= t.bytes
	for _, c := range t.cells {
		f.Evaluator.Release(&c.acc)
	}
}

func (f *fixed[A]) Save(yield func(*SavedState[A])) {
	var e SavedState[A]
	for p := range f.panes.all {
		for _, c := range p.cells {
			e = SavedState[A]{Span: p.Span, Key: append(e.Key[:0], c.key...), Changed: c.changed, Sent: c.sent, Acc: &c.acc}
			yield(&e)
		}
	}
	for t := range f.resultCounts.all {
		for _, c := range t.cells {
			e = SavedState[A]{Span: t.Span, Key: append(e.Key[:0], c.key...), CountOnly: true, Sent: c.sent}
			yield(&e)
		}
	}
}

func (f *fixed[A]) Load(e *SavedState[A]) (*A, error) {
	if e.Start >= e.End || e.Start == math.MinInt64 || e.End == Never || len(e.Replaces) > 0 {
		return nil, errMisplaced
	}
	hash := Hash(e.Key)
	if e.CountOnly {
		if !f.overlaps || f.grid.last(e.Start) != e.Span || e.End <= f.Horizon.Expired {
			return nil, errMisplaced
		}
		*f.resultCount(e.Span, string(e.Key), hash, false) = e.Sent
		return nil, nil
	}
	// The middle finds a calendar window again even if its zone's rules have been revised.
	least, greatest := f.Range()
	t := min(max(e.Start+int64(uint64(e.End-e.Start)/2), least), greatest)
	if t < e.Start || t >= e.End {
		return nil, errMisplaced
	}
	p := f.paneAt(t)
	if p == nil || find(&p.index, e.Key, hash) != nil {
		return nil, errMisplaced
	}
	c := addCell(f, &p.table, e.Key, hash)
	f.cells++
	c.sent = e.Sent
	if e.Changed {
		f.markChanged(p, c)
	}
	e.Place = Place{c.key, &p.Span}
	return &c.acc, nil
}
