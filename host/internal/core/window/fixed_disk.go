package window

import (
	"bytes"
	"slices"

	"github.com/wasmark/wasmark/abi"
)

// This file is the part of fixed that keeps cells on the disk.
//
// A pane spills all of its cells at once, since a table cannot drop a single one. Its table then serves as a cache: a key that is
// not in it is looked for on the disk, and a cell in it is newer than its row. A window with spilled panes fires in pages. Each
// page brings a range of keys into the tables, and then the same code runs as for windows in memory.

// paneOnDisk describes the rows of a pane.
type paneOnDisk struct {
	Spilled
	hasEarlyRows bool // each is for a key that has changed, except that Load may leave some for keys that have not
}

// maxPageBytes bounds the rows that are read at once.
const maxPageBytes = 1 << 20

// appendRowKey appends the key of a pane's row. The rows of one kind and pane lie together, in order of key.
func appendRowKey[A any](dst []byte, kind byte, p *pane[A], key string) []byte {
	return append(appendTime(append(dst, kind, flag(p.countOnly, 1)), p.End), key...)
}

// rowPrefixBytes is the length of what appendRowKey puts before the key.
const rowPrefixBytes = 10

// afterKeys sorts after every key, because keys are UTF-8.
const afterKeys = "\xff"

func (f *fixed[A]) Spill() {
	if !f.spills() || f.Memory() <= f.limit {
		return
	}
	// Panes themselves stay in memory. If they take most of it, spilling after every event would not help.
	if f.tableBytes+f.Evaluator.Bytes() <= f.limit/4 || !f.flush() {
		return
	}
	for p := range f.allPanes {
		if f.Memory() <= f.limit/2 {
			return
		}
		f.evict(p)
	}
}

// evict moves the cells of a pane to the disk. The evaluator must have been flushed.
func (f *fixed[A]) evict(p *pane[A]) {
	if len(p.cells) == 0 {
		return
	}
	f.useDisk(p)
	var row []byte
	sorted := byKey(p.cells)
	for i, r := range sorted {
		if i%prefetchFirings == 0 {
			f.prefetchSorted(p.cells, sorted[i:])
		}
		c := p.cells[r.at]
		e, unsaved := f.entryOf(p, c), p.unsaved.includes(c, r.at)
		row, f.value = appendRowKey(row[:0], entryRows, p, c.key), e.Append(f.value[:0])
		if c.copies&onDisk == 0 {
			f.set(row, f.value)
		}
		if unsaved {
			f.keepUnsaved(row, f.value)
		}
		f.countSpilled(p, e, 1)
		f.Evaluator.Evict(&c.acc)
	}
	f.writeEarlyRows(p)
	f.unqueue(p)
	f.clearBlock(p.block)
	f.tableBytes -= p.bytes
	p.table, p.changed, p.unsaved = table[A]{Span: p.Span}, nil, unsavedCells[A]{}
	f.sources, f.parts = nil, nil
}

func (f *fixed[A]) useDisk(p *pane[A]) {
	if p.disk == nil {
		p.disk = new(paneOnDisk)
		f.spilledPanes++
	}
}

func (f *fixed[A]) countSpilled(p *pane[A], e *Entry, sign int) {
	p.disk.count(e, cellBytes[A](), sign)
	f.spilled.count(e, cellBytes[A](), sign)
}

// writeEarlyRows notes on the disk which of a pane's cells in memory have changed.
func (f *fixed[A]) writeEarlyRows(p *pane[A]) {
	for _, c := range p.changed {
		if c.changed && c.copies&onDisk == 0 {
			f.useDisk(p)
			f.value, p.disk.hasEarlyRows = appendRowKey(f.value[:0], earlyRows, p, c.key), true
			f.set(f.value, present)
		}
	}
}

// removeFromDisk deletes the rows of a pane.
func (f *fixed[A]) removeFromDisk(p *pane[A]) {
	f.deleteRows(entryRows, p)
	if p.disk.hasEarlyRows {
		f.deleteRows(earlyRows, p)
	}
	f.spilled.Entries -= p.disk.Entries
	f.spilled.Failed -= p.disk.Failed
	f.spilled.Bytes -= p.disk.Bytes
	f.spilledPanes--
	p.disk = nil
}

func (f *fixed[A]) deleteRows(kind byte, p *pane[A]) {
	f.deleteRange(appendRowKey(nil, kind, p, ""), appendRowKey(nil, kind, p, afterKeys))
}

// fetch brings a key's cell from the disk into its pane. It returns nil if there is none.
func (f *fixed[A]) fetch(p *pane[A], key string, hash uint32) *cell[A] {
	if p.disk.Entries == 0 {
		return nil
	}
	f.key = appendRowKey(f.key[:0], entryRows, p, key)
	if value := f.get(f.key); value != nil {
		return f.addRow(p, f.key, value, hash)
	}
	return nil
}

// addRow adds the cell of a row to its pane, which does not have it yet.
func (f *fixed[A]) addRow(p *pane[A], row, value []byte, hash uint32) *cell[A] {
	if _, ok := f.decode(value); !ok {
		return nil
	}
	e := &f.entry
	c := addCell(f, &p.table, e.Key, hash, e.Group)
	c.copies = onDisk
	if f.rowIsSaved(row) {
		p.markNewestSaved()
	} else {
		f.queueForSaving(p)
	}
	f.fill(p, c, e)
	f.countSpilled(p, e, -1)
	if p.block != nil && p.block.built {
		f.markStale(p.block, c)
	}
	return c
}

// fetchKey brings a key's cells in all panes of a window into memory. It returns one that has changed, or nil.
func (f *fixed[A]) fetchKey(w Span, key string, hash uint32) (changed *cell[A]) {
	if f.spilledPanes == 0 {
		return nil
	}
	for p := range within(&f.panes, w) {
		if c := lookUp(f, p, key, hash); c != nil && c.changed {
			changed = c
		}
	}
	return changed
}

// pageRow is a row that has been read from the disk.
type pageRow[A any] struct {
	pane       *pane[A]
	row, value []byte
}

func (r *pageRow[A]) key() []byte { return r.row[rowPrefixBytes:] }

// pages yields the rows of one kind that some panes have. Each page has all their rows for the next range of keys.
func (f *fixed[A]) pages(kind byte, panes []*pane[A]) func(yield func([]pageRow[A]) bool) {
	return func(yield func([]pageRow[A]) bool) {
		var page []pageRow[A]
		var text []byte
		quota := int(min(f.limit/16, maxPageBytes)) / len(panes)
		if f.limit == 0 {
			quota = maxPageBytes / len(panes)
		}
		for from := ""; from != afterKeys && f.err == nil; {
			to := afterKeys
			page, text = page[:0], text[:0]
			for _, p := range panes {
				if p.disk == nil {
					continue
				}
				full := len(text) + quota
				f.scan(appendRowKey(nil, kind, p, from), appendRowKey(nil, kind, p, to), func(row, value []byte) bool {
					if len(text) > full {
						to = string(row[rowPrefixBytes:])
						return false
					}
					at := len(text)
					text = append(append(text, row...), value...)
					page = append(page, pageRow[A]{p, text[at:][:len(row)], text[at+len(row):]})
					return true
				})
			}
			if !yield(slices.DeleteFunc(page, func(r pageRow[A]) bool { return string(r.key()) >= to })) {
				return
			}
			from = to
		}
	}
}

// spilledIn returns the panes of a window that have rows on the disk.
func (f *fixed[A]) spilledIn(w Span) (panes []*pane[A]) {
	if f.spilledPanes == 0 {
		return nil
	}
	for p := range within(&f.panes, w) {
		if p.disk != nil {
			panes = append(panes, p)
		}
	}
	return panes
}

// needsDisk reports whether a window has to fire in pages. If its panes fit into memory again, it brings them back instead.
// Firing in pages spills all of a window's panes, so overlapping windows would otherwise never leave the disk.
func (f *fixed[A]) needsDisk(w Span) bool {
	panes, memory := f.spilledIn(w), f.Memory()
	for _, p := range panes {
		memory += p.disk.Bytes
	}
	if len(panes) == 0 || f.limit > 0 && memory > f.limit/2 {
		return len(panes) > 0
	}
	for _, p := range panes {
		for page := range f.pages(entryRows, []*pane[A]{p}) {
			f.addPage(page)
		}
		for _, c := range p.cells {
			c.copies &^= onDisk
		}
		f.removeFromDisk(p)
	}
	return false
}

// addPage brings the cells of a page into memory, apart from those that are there.
func (f *fixed[A]) addPage(page []pageRow[A]) {
	for _, r := range page {
		if hash := Hash(r.key()); find(&r.pane.index, r.key(), hash) == nil {
			f.addRow(r.pane, r.row, r.value, hash)
		}
	}
}

// fireFromDisk gives the on-time results of a window that has spilled panes.
func (f *fixed[A]) fireFromDisk(w Span, final bool) {
	panes := slices.Collect(within(&f.panes, w))
	evictAll := func() {
		if f.flush() {
			for _, p := range panes {
				f.evict(p)
			}
		}
	}
	evictAll()
	for page := range f.pages(entryRows, panes) {
		f.addPage(page)
		f.fireFromMemory(w, final)
		evictAll()
		f.Spill() // the result counts may have grown
	}
}

// earlyNeedsDisk reports whether a window's early results need rows that are on the disk.
func (f *fixed[A]) earlyNeedsDisk(w Span) bool {
	return slices.ContainsFunc(f.spilledIn(w), func(p *pane[A]) bool { return f.overlaps || p.disk.hasEarlyRows })
}

// fireEarlyFromDisk gives the early results of a window that has spilled panes.
func (f *fixed[A]) fireEarlyFromDisk(w Span) {
	panes := slices.Collect(within(&f.changed, w))
	for _, p := range panes {
		f.writeEarlyRows(p)
	}
	for page := range f.pages(earlyRows, panes) {
		slices.SortFunc(page, func(a, b pageRow[A]) int { return bytes.Compare(a.key(), b.key()) })
		for _, r := range slices.CompactFunc(page, func(a, b pageRow[A]) bool { return bytes.Equal(a.key(), b.key()) }) {
			if c := f.fetchKey(w, string(r.key()), Hash(r.key())); c != nil {
				f.fire(w, []*cell[A]{c}, abi.Early, false)
			}
			f.Spill()
		}
	}
}

// clearChangedOnDisk notes that a pane's spilled cells have given their early results.
func (f *fixed[A]) clearChangedOnDisk(p *pane[A]) {
	if p.disk == nil || !p.disk.hasEarlyRows {
		return
	}
	for page := range f.pages(earlyRows, []*pane[A]{p}) {
		for _, r := range page {
			lookUp(f, p, r.key(), Hash(r.key()))
			f.clearChanged(p)
			f.Spill()
		}
	}
	f.deleteRows(earlyRows, p)
	p.disk.hasEarlyRows = false
}
