package window

import (
	"slices"

	"github.com/wasmark/wasmark/abi"
)

// This file is the part of fixed that only overlapping windows need.
//
// Merging sixty panes for every slide would be slow, so consecutive panes are grouped in blocks, and each
// block's merged value is kept. Blocks lie on a grid of their own, and a window uses exactly those that fit
// inside it. The grouping therefore depends only on the window's bounds, and a block is only a cache, which is
// never saved or spilled. Sliding aggregation with two stacks would do less work, but its grouping depends on when events
// came, and a late event breaks it.

// block has, once it is built, a cell for each key in its panes.
type block[A any] struct {
	table[A]
	built bool
}

// source is a pane or a block that is part of a window.
type source[A any] struct {
	*table[A]
	block bool
}

func (f *fixed[A]) blockAt(t int64) *block[A] {
	span, ok := f.grid.block(t)
	if !ok {
		return nil
	}
	if p := f.panes.after(span.Start); p != nil && p.Start < span.End {
		return p.block
	}
	return &block[A]{table: table[A]{Span: span}}
}

// collectSources sets f.sources to the panes and blocks that make up w.
func (f *fixed[A]) collectSources(w Span) {
	f.sources = f.sources[:0]
	for p := f.panes.after(w.Start); p != nil && p.End <= w.End; {
		s := source[A]{table: &p.table}
		if b := p.block; b != nil && w.Start <= b.Start && b.End <= w.End {
			f.build(b)
			s = source[A]{&b.table, true}
		}
		f.sources = append(f.sources, s)
		p = f.panes.after(s.End)
	}
}

func (f *fixed[A]) build(b *block[A]) {
	if b.built {
		return
	}
	b.built = true
	for p := range within(&f.panes, b.Span) {
		for _, c := range p.cells {
			f.markStale(b, c)
		}
	}
}

// markStale notes that a block's value for the key of c has to be merged again.
func (f *fixed[A]) markStale(b *block[A], c *cell[A]) {
	merged := find(&b.index, c.key, c.hash)
	if merged == nil {
		merged = addCell(f, &b.table, c.key, c.hash, c.group)
	}
	merged.changed = true
}

// clearBlock forgets a block's merged values. The block may be nil.
func (f *fixed[A]) clearBlock(b *block[A]) {
	if b != nil && b.built {
		f.release(&b.table)
		*b = block[A]{table: table[A]{Span: b.Span}}
	}
}

// fireEveryKey gives a window's on-time results. It reads each source once, from
// first cell to last, which is far cheaper than looking for every key in each.
func (f *fixed[A]) fireEveryKey(w Span, final bool) {
	f.collectSources(w)
	type link struct {
		part *A
		next int // counted from 1
	}
	cells := 0
	for _, s := range f.sources {
		cells += len(s.cells)
	}
	links := make([]link, 0, cells)
	var keys table[int] // the first link of each
	for _, s := range slices.Backward(f.sources) {
		for _, c := range s.cells {
			k := find(&keys.index, c.key, c.hash)
			if k == nil {
				k = insert(&keys, c.key, c.hash, c.group)
			}
			links = append(links, link{f.valueOf(s, c), k.acc})
			k.acc = len(links)
		}
	}
	for _, r := range byKey(keys.cells) {
		k := keys.cells[r.at]
		if f.firedAhead(w, k.group) {
			continue
		}
		f.parts = f.parts[:0]
		for i := k.acc; i != 0; i = links[i-1].next {
			f.parts = append(f.parts, links[i-1].part)
		}
		f.fireMerged(Firing[A]{Span: w, Key: k.key, Timing: abi.OnTime, Final: final}, k.hash, k.group, f.parts)
	}
}

// partsOf returns the accumulators that f.sources hold for the key of c, earliest first.
func (f *fixed[A]) partsOf(c *cell[A]) []*A {
	f.parts = f.parts[:0]
	for _, s := range f.sources {
		if part := find(&s.index, c.key, c.hash); part != nil {
			value := f.valueOf(s, part)
			f.parts = append(f.parts, value)
		}
	}
	return f.parts
}

func (f *fixed[A]) valueOf(s source[A], c *cell[A]) *A {
	if s.block && c.changed {
		return f.refresh(s.Span, c)
	}
	return &c.acc
}

// refresh merges the panes of a block again for a cell that is out of date, and returns the cell's value.
func (f *fixed[A]) refresh(b Span, c *cell[A]) *A {
	from := len(f.parts)
	for p := range within(&f.panes, b) {
		if part := find(&p.index, c.key, c.hash); part != nil {
			f.parts = append(f.parts, &part.acc)
		}
	}
	parts := f.parts[from:]
	f.parts = f.parts[:from]
	if len(parts) == 1 {
		return parts[0]
	}
	f.Evaluator.Merge(&c.acc, parts)
	c.changed = false
	return &c.acc
}

// fireMerged asks for the result of a key whose events lie in parts.
func (f *fixed[A]) fireMerged(firing Firing[A], hash uint32, group uint16, parts []*A) {
	firing.Acc, firing.sent = parts[0], f.resultCount(&firing, hash, group)
	if len(parts) > 1 {
		firing.Acc = new(A)
		f.Evaluator.Merge(firing.Acc, parts)
		defer f.Evaluator.Release(firing.Acc)
	}
	f.Evaluator.Fire(firing)
}

// resultCount returns the counter of a key's results in a sliding window. It returns nil if the window's first
// result is also its final one.
func (f *fixed[A]) resultCount(firing *Firing[A], hash uint32, group uint16) *uint64 {
	counts := f.resultCounts.at(firing.End)
	if counts == nil {
		if firing.Final {
			return nil
		}
		counts = f.addResultCounts(firing.Span)
	}
	c := lookUp(f, counts, firing.Key, hash)
	if c == nil {
		c = addNewCell(f, counts, firing.Key, hash, group)
	}
	f.markUnsaved(counts, c)
	return &c.sent
}

func (f *fixed[A]) addResultCounts(w Span) *pane[A] {
	counts := &pane[A]{table: table[A]{Span: w}, lastEnd: w.End, countOnly: true}
	f.resultCounts.insert(w.End, counts)
	f.paneCount++
	f.expires = min(f.expires, w.End)
	return counts
}
