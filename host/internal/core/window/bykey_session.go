package window

import "slices"

// This file is the part of ByKey that lays out sessions, by the rules of session.go.

func (s *ByKey[A]) addToSession(k *keyState[A], e *Event, h Horizon) Outcome {
	span := Span{e.Time, e.Time + s.Gap}
	i := k.partAfter(span.Start - 1)
	switch {
	case i < len(k.parts) && k.parts[i].Start <= span.End:
		s.extendSession(k, i, span)
	case span.End <= h.Expired:
		return Refused
	default:
		k.parts = slices.Insert(k.parts, i, &part[A]{Span: span, expires: span.End})
	}
	w := k.parts[i]
	s.addToPart(k, w, e)
	if w.End <= h.Fired {
		s.correct(k, w.Span)
	} else {
		s.markChanged(k, w)
	}
	return Taken
}

// extendSession grows the key's session with an index to cover span, and absorbs the next one if it then meets it.
func (s *ByKey[A]) extendSession(k *keyState[A], i int, span Span) {
	w := k.parts[i]
	k.setCorrection(w.Span, false)
	w.Span = Span{min(w.Start, span.Start), max(w.End, span.End)}
	if i+1 < len(k.parts) && k.parts[i+1].Start <= w.End {
		next := k.parts[i+1]
		s.parts = append(s.parts[:0], &w.acc, &next.acc)
		s.Evaluator.Merge(&w.acc, s.parts)
		w.End, w.history = next.End, joinHistories(w.history, next.history)
		s.dropSession(k, i+1)
	}
	w.expires = w.End
}

func (s *ByKey[A]) dropSession(k *keyState[A], i int) {
	k.setCorrection(k.parts[i].Span, false)
	s.Evaluator.Release(&k.parts[i].acc)
	k.parts = slices.Delete(k.parts, i, i+1)
}

func (s *ByKey[A]) fireSession(k *keyState[A], firing Firing[A]) {
	w := k.parts[k.partAfter(firing.End-1)]
	firing.Acc, w.changed = &w.acc, false
	w.history = firing.continueHistory(w.history)
	s.markUnsaved(k, &w.saved)
	s.Evaluator.Fire(firing)
}
