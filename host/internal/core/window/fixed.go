package window

import (
	"iter"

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
//
// fixed_save.go saves and loads its entries, and fixed_disk.go spills them.
type fixed[A any] struct {
	spiller[A]
	grid     Grid
	overlaps bool
	kind     EntryKind // of its entries

	panes        timeline[pane[A]]
	changed      timeline[pane[A]] // with Early: the panes that have changed cells
	resultCounts timeline[pane[A]]
	recent       *pane[A]

	unsavedPanes, unsavedCounts timeline[pane[A]] // those that may have unsaved cells in memory

	fires   Span // what Next returns
	expires int64

	cells, countCells int   // of the panes and of the result counts, in memory or on the disk
	paneCount         int   // with the result counts
	spilledPanes      int   // those of them that have rows on the disk
	tableBytes        int64 // of all tables, those of blocks too

	sources []source[A] // scratch
	parts   []*A

	prefetched uint32 // the sum of what prefetch.go reads, which keeps the compiler from removing those reads
}

// pane holds the cells of a pane or, if countOnly is set, the result counts of a window.
type pane[A any] struct {
	table[A]
	firstEnd, lastEnd int64 // of the windows that hold it
	block             *block[A]
	changed           []*cell[A]  // after Load, it may also list cells that have not changed, or list one twice
	disk              *paneOnDisk // nil unless it has spilled
	unsaved           unsavedCells[A]

	countOnly  bool
	hasChanged bool // it is in fixed.changed
}

const paneBytes = 290

// NewFixed returns a store for the windows of a grid.
func NewFixed[A any](g Grid, o Options[A]) Store { return newFixed(g, o) }

func newFixed[A any](g Grid, o Options[A]) *fixed[A] {
	return &fixed[A]{spiller: spiller[A]{Options: o}, grid: g, overlaps: g.overlaps(), fires: Span{End: Never}, expires: Never}
}

func (f *fixed[A]) Range() (least, greatest int64)    { return safeRange(f.grid.longest()) }
func (f *fixed[A]) Boundary(t int64) int64            { return f.grid.pane(t).End }
func (f *fixed[A]) LastEnd(t int64) int64             { return f.grid.last(t).End }
func (f *fixed[A]) Next() (fires Span, expires int64) { return f.fires, f.expires }
func (f *fixed[A]) Changed() bool                     { return f.changed.first() != nil }
func (f *fixed[A]) Len() int                          { return f.cells }

func (f *fixed[A]) Memory() int64 {
	return int64(f.paneCount)*paneBytes + f.tableBytes + f.Evaluator.Bytes()
}

func (f *fixed[A]) Add(e *Event) Outcome {
	h := f.horizonOf(e.Group)
	if f.Ahead != nil && f.grid.last(e.Time).End <= h.Expired {
		return Refused
	}
	p := f.recent
	if p == nil || e.Time < p.Start || e.Time >= p.End {
		p = f.paneAt(e.Time)
		if p == nil {
			return Refused
		}
	}
	c := lookUp(f, p, e.Key, e.Hash)
	if c == nil {
		c = addNewCell(f, p, e.Key, e.Hash, f.groupOf(e))
	}
	e.Place = Place{c.key, &p.Span}
	f.Evaluator.Add(&c.acc, e)
	f.markUnsaved(p, c)
	if !c.changed {
		f.markChanged(p, c)
	}
	if p.block != nil && p.block.built {
		f.markStale(p.block, c)
	}
	if p.firstEnd > h.Fired {
		return Taken
	}
	last := min(p.lastEnd, h.Fired)
	for w := f.grid.first(max(e.Time, h.Expired)); w.End <= last; w = f.grid.first(w.End) {
		f.fetchKey(w, c.key, c.hash)
		f.fire(w, []*cell[A]{c}, abi.Late, false)
	}
	if p.firstEnd <= h.Expired {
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
		f.paneCount++
		f.updateNext()
	}
	f.recent = p
	return p
}

// lookUp returns a key's cell in a pane, from the disk if need be. It returns nil if there is none.
func lookUp[A any, K string | []byte](f *fixed[A], p *pane[A], key K, hash uint32) *cell[A] {
	c := find(&p.index, key, hash)
	if c == nil && p.disk != nil {
		return f.fetch(p, string(key), hash)
	}
	return c
}

// addNewCell adds a cell for a key that the pane has neither in memory nor on the disk.
func addNewCell[A any, K string | []byte](f *fixed[A], p *pane[A], key K, hash uint32, group uint16) *cell[A] {
	*f.cellCount(p)++
	f.queueForSaving(p)
	return addCell(f, &p.table, key, hash, group)
}

func (f *fixed[A]) cellCount(p *pane[A]) *int {
	if p.countOnly {
		return &f.countCells
	}
	return &f.cells
}

func addCell[A any, K string | []byte](f *fixed[A], t *table[A], key K, hash uint32, group uint16) *cell[A] {
	before := t.bytes
	c := insert(t, key, hash, group)
	f.tableBytes += t.bytes - before
	return c
}

func (f *fixed[A]) markChanged(p *pane[A], c *cell[A]) {
	c.changed = true
	if !f.Options.Early {
		return
	}
	if !p.hasChanged {
		p.hasChanged = true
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
		if final := w.End <= h.Expired; f.needsDisk(w) {
			f.fireFromDisk(w, final)
		} else {
			f.fireFromMemory(w, final)
		}
		f.expire(min(w.End, h.Expired))
		f.Spill()
	}
	f.expire(h.Expired)
	f.updateNext()
}

// fireFromMemory gives a window's on-time results for the keys that are in memory.
func (f *fixed[A]) fireFromMemory(w Span, final bool) {
	if f.overlaps {
		f.fireEveryKey(w, final)
	} else {
		f.fire(w, f.panes.after(w.Start).cells, abi.OnTime, final)
	}
}

func (f *fixed[A]) Early() {
	for w := f.nextWindow(f.Horizon.Fired, &f.changed); w.End != Never; w = f.nextWindow(w.End, &f.changed) {
		if f.earlyNeedsDisk(w) {
			f.fireEarlyFromDisk(w)
		} else {
			var keys index[A]
			for p := range within(&f.changed, w) {
				keys.includeChanged(p.changed)
			}
			f.fire(w, keys.cells, abi.Early, false)
		}
		f.Spill()
	}
	for p := range f.changed.all {
		f.clearChanged(p)
		f.clearChangedOnDisk(p)
		p.hasChanged = false
	}
	f.changed = timeline[pane[A]]{}
	f.updateNext()
}

// within yields the panes of a timeline that lie in w.
func within[A any](panes *timeline[pane[A]], w Span) iter.Seq[*pane[A]] {
	return func(yield func(*pane[A]) bool) {
		for p := panes.after(w.Start); p != nil && p.End <= w.End && yield(p); {
			p = panes.after(p.End)
		}
	}
}

// clearChanged notes that a pane's cells in memory have given their early results.
func (f *fixed[A]) clearChanged(p *pane[A]) {
	for _, c := range p.changed {
		c.changed = false
		f.markUnsaved(p, c)
	}
	p.changed = nil
}

// fire asks for the results of the keys of cells in w, in order of key.
func (f *fixed[A]) fire(w Span, cells []*cell[A], timing abi.Timing, final bool) {
	var p *pane[A] // the window's only pane
	if f.overlaps {
		f.collectSources(w)
	} else {
		p = f.panes.after(w.Start)
	}
	sorted := byKey(cells)
	for i, r := range sorted {
		if i%prefetchFirings == 0 {
			f.prefetchSorted(cells, sorted[i:])
		}
		c := cells[r.at]
		if timing != abi.Late && f.firedAhead(w, c.group) {
			continue
		}
		firing := Firing[A]{Span: w, Key: c.key, Acc: &c.acc, Timing: timing, Final: final, sent: &c.sent}
		if final && c.sent == 0 && !f.Options.Early {
			firing.sent = nil // This is the only firing, so the cell need not be read again to count it.
		}
		if f.overlaps {
			f.fireMerged(firing, c.hash, c.group, f.partsOf(c))
			continue
		}
		if !final {
			f.markUnsaved(p, c)
		}
		f.Evaluator.Fire(firing)
	}
}

// expire drops the panes and result counts that no window ending after t needs.
func (f *fixed[A]) expire(t int64) {
	for p := f.panes.first(); p != nil && p.lastEnd <= t; p = f.panes.first() {
		f.panes.remove(p.End)
		f.drop(p)
		if f.recent != nil && f.recent.lastEnd > t {
			f.recent.reuseArrays(&p.index)
		}
		f.clearBlock(p.block) // no window that is left starts early enough to hold the whole block
	}
	for counts := f.resultCounts.first(); counts != nil && counts.End <= t; counts = f.resultCounts.first() {
		f.resultCounts.remove(counts.End)
		f.drop(counts)
	}
	f.recent, f.sources, f.parts = nil, nil, nil
}

// drop forgets a pane that has left its timeline.
func (f *fixed[A]) drop(p *pane[A]) {
	if p.hasChanged {
		f.changed.remove(p.End)
	}
	f.unqueue(p)
	f.paneCount--
	*f.cellCount(p) -= len(p.cells)
	if p.disk != nil {
		*f.cellCount(p) -= p.disk.Entries
		f.removeFromDisk(p)
	}
	f.release(&p.table)
}

func (f *fixed[A]) release(t *table[A]) {
	f.tableBytes -= t.bytes
	for _, c := range t.cells {
		f.Evaluator.Release(&c.acc)
	}
}
