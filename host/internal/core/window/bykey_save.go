package window

import (
	"encoding/binary"
	"slices"
)

// This file is the part of ByKey that saves and loads entries. It can also load those of the other stores.

// markUnsaved notes that one of a key's entries, which has that mark, differs from its saved form.
func (s *ByKey[A]) markUnsaved(k *keyState[A], saved *bool) {
	*saved = false
	s.order.markUnsaved(&k.link)
}

// entriesOf passes each of a key's entries to yield, with the mark that says whether it is saved. An entry is valid only during
// that call, and is filled in by get.
//
// The key's time comes first, because that removes the entries which its horizon has passed, and a new session may overlap those.
func (s *ByKey[A]) entriesOf(k *keyState[A], yield func(saved *bool, get func() *Entry)) {
	entry := func(kind EntryKind, span Span, expires int64) *Entry {
		s.key = append(s.key[:0], k.key...)
		s.entry = Entry{Kind: kind, Span: span, Expires: expires, Group: k.group, Key: s.key, Replaces: s.entry.Replaces[:0]}
		return &s.entry
	}
	if k.latest != nil {
		yield(&k.timeSaved, func() *Entry {
			e := entry(KeyTimeEntry, Span{k.own.Expired, k.own.Fired}, k.keptTo)
			for _, t := range k.latest {
				e.Accumulator = binary.AppendVarint(e.Accumulator, t)
			}
			return e
		})
	}
	for _, p := range k.parts {
		yield(&p.saved, func() *Entry {
			e := entry(WindowEntry, p.Span, p.expires)
			e.Accumulator, e.Failed = s.Evaluator.Read(&p.acc)
			e.Changed = p.changed
			if s.Grid == nil {
				e.setHistory(p.history)
				_, e.Correction = k.findCorrection(p.End)
			}
			return e
		})
	}
	x := k.extras()
	for _, c := range x.counts {
		yield(&c.saved, func() *Entry {
			e := entry(WindowEntry, c.Span, c.End)
			e.CountOnly, e.Sent = true, c.sent
			_, e.Correction = k.findCorrection(c.End)
			return e
		})
	}
	for i, r := range x.reaches {
		yield(&x.reaches[i].saved, func() *Entry { return entry(ReachEntry, r.Span, r.expires) })
	}
}

// SaveAllAgain is as for a [Store].
func (s *ByKey[A]) SaveAllAgain() {
	s.markRowsUnsaved()
	s.order.startOver()
}

// SaveChanges is as for a [Store].
func (s *ByKey[A]) SaveChanges(dst []byte, bytes int) (entries []byte, more bool) {
	return saveKeys(&s.spiller, &s.order, dst, bytes, entriesOfKeyRow, s.appendUnsaved)
}

func (s *ByKey[A]) appendUnsaved(dst []byte, k *keyState[A]) []byte {
	current := s.order.isCurrent(&k.link)
	s.entriesOf(k, func(saved *bool, get func() *Entry) {
		if !*saved || !current {
			dst = get().Append(dst)
		}
		*saved = true
	})
	return dst
}

// SavedBytes is as for a [Store]. Entries take about a third of the memory of their keys.
func (s *ByKey[A]) SavedBytes() int64 {
	return (s.inMemory.bytes+s.spilled.Bytes-s.accumulatorsOnDisk)/3 + s.Evaluator.Bytes() + s.accumulatorsOnDisk
}

// Load is as for a [Store].
func (s *ByKey[A]) Load(e *Entry) error {
	if e.Expires <= s.horizonOf(e.Group).Expired || e.Kind == ReachEntry && s.Empty == 0 {
		return nil
	}
	loaded := *e // fetching a key decodes other entries
	k := s.find(e.Key, Hash(e.Key))
	if k == nil {
		k = s.addKey(string(e.Key), e.Group, true)
	} else if k.group != e.Group {
		return ErrTwoGroups
	}
	err := s.take(k, &loaded, true)
	s.schedule(k, earlyAgenda)
	s.update(k)
	return err
}

// take puts an entry into its key, with a mark that says whether it is saved.
func (s *ByKey[A]) take(k *keyState[A], e *Entry, saved bool) error {
	least, greatest := s.Range()
	switch {
	case e.Expires <= k.own.Expired:
		return nil
	case e.Kind == KeyTimeEntry:
		return s.takeTime(k, e, saved)
	case e.Start >= e.End || e.Start == beforeAll || e.End == Never:
	case e.Kind == ReachEntry && s.Grid != nil:
		s.addReach(k, e.Span).saved = saved
		return nil
	case e.Kind != WindowEntry:
	case s.Grid != nil:
		return s.takePane(k, e, saved)
	case !e.CountOnly && least <= e.Start && e.Start <= greatest && e.End >= e.Start+s.Gap:
		return s.takeSession(k, e, saved)
	}
	return errMisplaced
}

func (s *ByKey[A]) takeTime(k *keyState[A], e *Entry, saved bool) error {
	latest := latestIn(e)
	if s.HorizonAt == nil || len(latest) != s.Sources {
		return errMisplaced
	}
	k.latest, k.keptTo, k.own, k.timeSaved = latest, e.Expires, Horizon{Fired: e.End, Expired: e.Start}, saved
	if s.Final {
		k.own.Fired = k.own.Expired // a window that fired before the mode changed still gets its final result
	}
	s.expire(k, k.own.Expired)
	return nil
}

// latestIn returns the times in a key's time entry, or nil if they are garbled.
func latestIn(e *Entry) (latest []int64) {
	for rest := e.Accumulator; len(rest) > 0; {
		t, size := binary.Varint(rest)
		if size <= 0 {
			return nil
		}
		latest, rest = append(latest, t), rest[size:]
	}
	return latest
}

func (s *ByKey[A]) takePane(k *keyState[A], e *Entry, saved bool) error {
	t, ok := middleOf(e, s.Grid)
	w := s.Grid.first(t)
	if s.Grid.overlaps() {
		w = s.Grid.first(e.End - 1)
	}
	if !ok || len(e.Replaces) > 0 || e.CountOnly && s.Grid.overlaps() && w != e.Span {
		return errMisplaced
	}
	if e.CountOnly || e.Sent > 0 { // fixed keeps the count in the pane, if that is a window
		count := k.countOf(w)
		count.sent, count.saved = e.Sent, saved
		k.setCorrection(w, e.Correction && !s.Final)
	}
	if !e.CountOnly {
		s.fill(k, s.paneAt(k, t, beforeAll), e, saved)
	}
	return nil
}

func (s *ByKey[A]) takeSession(k *keyState[A], e *Entry, saved bool) error {
	i := k.partAfter(e.Start - 1)
	for i < len(k.parts) && k.parts[i].Start <= e.End {
		if old := k.parts[i]; old.Start < e.Start || old.End > e.End {
			return errMisplaced
		}
		s.dropSession(k, i)
	}
	k.parts = slices.Insert(k.parts, i, &part[A]{Span: e.Span, expires: e.End, history: e.history()})
	k.setCorrection(e.Span, e.Correction && !s.Final)
	s.fill(k, k.parts[i], e, saved)
	return nil
}

func (s *ByKey[A]) fill(k *keyState[A], p *part[A], e *Entry, saved bool) {
	p.changed, p.saved = e.Changed, saved
	s.Evaluator.Write(&p.acc, Place{k.key, &p.Span}, e.Accumulator, e.Failed)
}
