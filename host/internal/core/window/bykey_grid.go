package window

import "slices"

// This file is the part of ByKey that lays out the windows of a Grid. It groups panes into blocks as fixed does, so that both give
// the same floating-point results.

// resultCount counts the results of a window that may give more than one.
type resultCount struct {
	Span
	sent  uint64
	saved bool
}

func (s *ByKey[A]) addToPane(k *keyState[A], e *Event, h Horizon) Outcome {
	p := s.paneAt(k, e.Time, h.Expired)
	if p == nil {
		return Refused
	}
	s.addToPart(k, p, e)
	if !p.changed {
		s.markChanged(k, p)
	}
	blocks := k.extras().blocks
	if i := firstEndingAfter(blocks, e.Time); i < len(blocks) && blocks[i].Start <= e.Time {
		blocks[i].changed = true
	}
	outcome := Taken
	if p.End <= h.Fired {
		for w := s.Grid.first(max(e.Time, h.Expired)); w.End <= min(p.expires, h.Fired); w = s.Grid.first(w.End) {
			s.correct(k, w)
		}
		if s.Grid.first(e.Time).End <= h.Expired {
			outcome = PartlyTaken
		}
	}
	if s.Empty > 0 {
		s.extendReach(k, e.Time, h)
	}
	return outcome
}

// paneAt returns the key's pane that holds t, or nil if all of its windows have expired.
func (s *ByKey[A]) paneAt(k *keyState[A], t, expired int64) *part[A] {
	i := k.partAfter(t)
	if i < len(k.parts) && k.parts[i].Start <= t {
		return k.parts[i]
	}
	lastEnd := s.Grid.last(t).End
	if lastEnd <= expired {
		return nil
	}
	k.parts = slices.Insert(k.parts, i, &part[A]{Span: s.Grid.pane(t), expires: lastEnd})
	return k.parts[i]
}

// panesIn returns the key's panes that lie in a window or a block.
func (k *keyState[A]) panesIn(w Span) []*part[A] {
	return k.parts[k.partAfter(w.Start):k.partAfter(w.End)]
}

func (k *keyState[A]) findCount(w Span) (i int, found bool) {
	counts := k.extras().counts
	i = firstEndingAfter(counts, w.End-1)
	return i, i < len(counts) && counts[i].End == w.End
}

func (k *keyState[A]) countOf(w Span) *resultCount {
	i, found := k.findCount(w)
	if !found {
		k.changeExtras().counts = slices.Insert(k.extras().counts, i, &resultCount{Span: w})
	}
	return k.extra.counts[i]
}

func (s *ByKey[A]) firePanes(k *keyState[A], firing Firing[A]) {
	if _, counted := k.findCount(firing.Span); counted || !firing.Final {
		count := k.countOf(firing.Span)
		firing.sent = &count.sent
		s.markUnsaved(k, &count.saved)
	}
	parts := s.partsOf(k, firing.Span)
	if len(parts) == 1 {
		firing.Acc = parts[0]
		s.Evaluator.Fire(firing)
		return
	}
	firing.Acc, firing.Empty = new(A), len(parts) == 0
	if !firing.Empty {
		s.Evaluator.Merge(firing.Acc, parts)
	}
	s.Evaluator.Fire(firing)
	s.Evaluator.Release(firing.Acc)
}

// partsOf returns the accumulators that make up a window, earliest first.
func (s *ByKey[A]) partsOf(k *keyState[A], w Span) []*A {
	s.parts = s.parts[:0]
	for panes := k.panesIn(w); len(panes) > 0; {
		value, used := &panes[0].acc, 1
		if b, ok := s.Grid.block(panes[0].Start); ok && w.Start <= b.Start && b.End <= w.End {
			used = firstEndingAfter(panes, b.End)
			if used > 1 {
				value = s.blockValue(k, b, panes[:used])
			}
		}
		s.parts, panes = append(s.parts, value), panes[used:]
	}
	return s.parts
}

// blockValue returns what the panes of a block merge into.
func (s *ByKey[A]) blockValue(k *keyState[A], span Span, panes []*part[A]) *A {
	x := k.changeExtras()
	i := firstEndingAfter(x.blocks, span.Start)
	if i == len(x.blocks) || x.blocks[i].Span != span {
		x.blocks = slices.Insert(x.blocks, i, &part[A]{Span: span, expires: s.Grid.last(span.Start).End, changed: true})
	}
	b := x.blocks[i]
	if b.changed {
		from := len(s.parts)
		for _, p := range panes {
			s.parts = append(s.parts, &p.acc)
		}
		s.Evaluator.Merge(&b.acc, s.parts[from:])
		s.parts, b.changed = s.parts[:from], false
	}
	return &b.acc
}
