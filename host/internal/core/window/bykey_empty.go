package window

import "slices"

// This file is the part of ByKey that finds the windows which fire although they hold no event.

// reach is a span of time shortly after some events of a key. Every window that starts in it fires. A key's reaches do not touch.
type reach struct {
	Span
	expires int64
	saved   bool
}

// firstStartingFrom returns the first window that starts at t or later.
func (s *ByKey[A]) firstStartingFrom(t int64) Span { return s.Grid.first(s.Grid.last(t - 1).End) }

// nextInReach returns the first window that ends after t and starts in one of the key's reaches.
func (s *ByKey[A]) nextInReach(k *keyState[A], t int64) Span {
	w := s.Grid.first(t)
	for _, r := range k.extra.reaches[firstEndingAfter(k.extra.reaches, w.Start):] {
		if w.Start < r.Start {
			w = s.firstStartingFrom(r.Start)
		}
		if w.End == Never || s.ending && w.Start > s.newestFor(k) {
			break
		}
		if w.Start < r.End {
			return w
		}
	}
	return never
}

// newestFor returns the greatest event time that a key goes by.
func (s *ByKey[A]) newestFor(k *keyState[A]) int64 {
	switch {
	case s.HorizonAt == nil:
		return s.Newest()
	case k.latest == nil:
		return beforeAll
	}
	return slices.Max(k.latest)
}

func (k *keyState[A]) reaches(t int64) bool {
	list := k.extras().reaches
	i := firstEndingAfter(list, t)
	return i < len(list) && list[i].Start <= t
}

// extendReach notes an event. The empty windows that are past their time to fire, and that only this event reaches, count as
// corrected.
func (s *ByKey[A]) extendReach(k *keyState[A], t int64, h Horizon) {
	_, greatest := s.Range()
	span := Span{t + 1, min(saturatingAdd(t, s.Empty), greatest) + 1}
	if t < h.Fired {
		for w := s.firstStartingFrom(span.Start); w.Start < span.End && w.End <= h.Fired && w.End != Never; w = s.Grid.first(w.End) {
			if !k.reaches(w.Start) && len(k.panesIn(w)) == 0 {
				s.correct(k, w)
			}
		}
	}
	if span.Start < span.End {
		s.markUnsaved(k, &s.addReach(k, span).saved)
	}
}

// addReach joins a span with the reaches that it touches.
func (s *ByKey[A]) addReach(k *keyState[A], span Span) *reach {
	x := k.changeExtras()
	first := firstEndingAfter(x.reaches, span.Start-1)
	last := first
	for ; last < len(x.reaches) && x.reaches[last].Start <= span.End; last++ {
		span = Span{min(span.Start, x.reaches[last].Start), max(span.End, x.reaches[last].End)}
	}
	x.reaches = slices.Replace(x.reaches, first, last, reach{Span: span, expires: s.Grid.last(span.End - 1).End})
	return &x.reaches[first]
}
