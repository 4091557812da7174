package window

import "math"

// unsavedCells says which of a pane's cells in memory have yet to be saved. A table only grows, so new cells need no list.
type unsavedCells[A any] struct {
	next    int        // SaveChanges has passed the cells before this index
	all     int        // the cells from next up to this index count as not saved, whatever they say
	changed []*cell[A] // the cells that have changed after they were saved
	queued  bool       // the pane is in one of the store's timelines of unsaved panes
}

// includes reports whether the cell at an index has yet to be saved.
func (u *unsavedCells[A]) includes(c *cell[A], index int) bool {
	return c.copies&saved == 0 || u.next <= index && index < u.all
}

// markUnsaved notes that a cell differs from its copies.
func (f *fixed[A]) markUnsaved(p *pane[A], c *cell[A]) {
	if c.copies&saved != 0 {
		p.unsaved.changed = append(p.unsaved.changed, c)
		f.queueForSaving(p)
	}
	c.copies = 0
}

// markNewestSaved notes that the cell that was last added to a pane is saved.
func (p *pane[A]) markNewestSaved() {
	last := len(p.cells) - 1
	p.cells[last].copies |= saved
	if p.unsaved.next == last {
		p.unsaved.next++
	}
}

func (f *fixed[A]) queueOf(p *pane[A]) *timeline[pane[A]] {
	if p.countOnly {
		return &f.unsavedCounts
	}
	return &f.unsavedPanes
}

func (f *fixed[A]) queueForSaving(p *pane[A]) {
	if !p.unsaved.queued {
		p.unsaved.queued = true
		f.queueOf(p).insert(p.End, p)
	}
}

func (f *fixed[A]) unqueue(p *pane[A]) {
	if p.unsaved.queued {
		p.unsaved.queued = false
		f.queueOf(p).remove(p.End)
	}
}

// allPanes yields the panes, earliest first, and then the result counts.
func (f *fixed[A]) allPanes(yield func(*pane[A]) bool) {
	for _, panes := range []*timeline[pane[A]]{&f.panes, &f.resultCounts} {
		for p := range panes.all {
			if !yield(p) {
				return
			}
		}
	}
}

func (f *fixed[A]) SaveAllAgain() {
	f.markRowsUnsaved()
	for p := range f.allPanes {
		p.unsaved.next, p.unsaved.all, p.unsaved.changed = 0, len(p.cells), nil
		f.queueForSaving(p)
	}
}

func (f *fixed[A]) SaveChanges(dst []byte, bytes int) (entries []byte, more bool) {
	if !f.flush() {
		return dst, false
	}
	size := len(dst) + max(bytes, 1)
	dst, done := f.saveSpilled(dst, size, f.unlessInMemory)
	if !done {
		return dst, true
	}
	for _, queue := range []*timeline[pane[A]]{&f.unsavedPanes, &f.unsavedCounts} {
		for p := queue.first(); p != nil; p = queue.first() {
			dst, done = f.saveCells(dst, size, p)
			if !done {
				return dst, true
			}
			f.unqueue(p)
		}
	}
	return dst, false
}

// saveCells appends a pane's unsaved cells until dst has grown to a size, and reports whether it has saved all.
func (f *fixed[A]) saveCells(dst []byte, size int, p *pane[A]) (_ []byte, done bool) {
	u := &p.unsaved
	save := func(c *cell[A]) {
		dst = f.entryOf(p, c).Append(dst)
		c.copies |= saved
	}
	for ; u.next < len(p.cells) && len(dst) < size; u.next++ {
		if c := p.cells[u.next]; u.includes(c, u.next) {
			save(c)
		}
	}
	for ; len(u.changed) > 0 && len(dst) < size; u.changed = u.changed[1:] {
		if c := u.changed[0]; c.copies&saved == 0 {
			save(c)
		}
	}
	if u.next < len(p.cells) || len(u.changed) > 0 {
		return dst, false
	}
	u.changed = nil
	return dst, true
}

// unlessInMemory returns the entry in a row of the disk, or nothing if there is a cell for it, which may be newer.
func (f *fixed[A]) unlessInMemory(entry []byte) []byte {
	if _, ok := f.decode(entry); !ok {
		return nil
	}
	e, panes := &f.entry, &f.panes
	if e.CountOnly {
		panes = &f.resultCounts
	}
	if p := panes.at(e.End); p == nil || find(&p.index, e.Key, Hash(e.Key)) != nil {
		return nil
	}
	return entry
}

// entryOf returns a cell as an entry, which is valid until the next call.
func (f *fixed[A]) entryOf(p *pane[A], c *cell[A]) *Entry {
	f.key = append(f.key[:0], c.key...)
	f.entry = Entry{
		Kind: f.kind, Span: p.Span, Expires: p.lastEnd, Group: c.group, Key: f.key, CountOnly: p.countOnly, Changed: c.changed, Sent: c.sent,
	}
	f.entry.Accumulator, f.entry.Failed = f.Evaluator.Read(&c.acc)
	return &f.entry
}

func (f *fixed[A]) SavedBytes() int64 {
	return f.tableBytes + f.Evaluator.Bytes() + f.spilled.Bytes - int64(f.cells+f.countCells)*(cellBytes[A]()-savedEntryBytes)
}

func (f *fixed[A]) Load(e *Entry) error {
	if e.Expires <= f.horizonOf(e.Group).Expired {
		return nil
	}
	p := f.paneFor(e)
	if p == nil {
		return errMisplaced
	}
	hash := Hash(e.Key)
	c := lookUp(f, p, e.Key, hash)
	switch {
	case c == nil:
		*f.cellCount(p)++
		c = addCell(f, &p.table, e.Key, hash, e.Group)
		p.markNewestSaved()
	case c.group != e.Group:
		return ErrTwoGroups
	}
	c.copies &^= onDisk
	f.fill(p, c, e)
	return nil
}

// paneFor returns the pane or the result counts that an entry belongs in, or nil if this store cannot have such an entry.
func (f *fixed[A]) paneFor(e *Entry) *pane[A] {
	if e.Kind != f.kind || e.Start >= e.End || e.Start == math.MinInt64 || e.End == Never || len(e.Replaces) > 0 {
		return nil
	}
	if e.CountOnly {
		if !f.overlaps || f.grid.first(e.End-1) != e.Span || e.End <= f.Horizon.Expired {
			return nil
		}
		if counts := f.resultCounts.at(e.End); counts != nil {
			return counts
		}
		return f.addResultCounts(e.Span)
	}
	if t, ok := middleOf(e, f.grid); ok {
		return f.paneAt(t)
	}
	return nil
}

// middleOf returns the middle of an entry's span, if an event can have a time in that. It finds a calendar window again even if the
// rules of its zone have been revised.
func middleOf(e *Entry, g Grid) (t int64, ok bool) {
	least, greatest := safeRange(g.longest())
	t = min(max(e.Start+int64(uint64(e.End-e.Start)/2), least), greatest)
	return t, e.Start <= t && t < e.End
}

// fill sets a cell to what an entry holds.
func (f *fixed[A]) fill(p *pane[A], c *cell[A], e *Entry) {
	c.sent = e.Sent
	if p.countOnly {
		return
	}
	f.Evaluator.Write(&c.acc, Place{c.key, &p.Span}, e.Accumulator, e.Failed)
	if e.Changed && !c.changed {
		f.markChanged(p, c)
	}
	c.changed = e.Changed
}
