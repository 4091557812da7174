package window

import "container/heap"

// link puts a key at the end of the saved keys in the ring, or of the unsaved ones.
func (s *sessions[A]) link(k *keySessions[A]) {
	k.next = &s.ring
	if k.saved {
		k.next = s.firstUnsaved
	} else if s.firstUnsaved == &s.ring {
		s.firstUnsaved = k
	}
	k.prev = k.next.prev
	k.prev.next, k.next.prev = k, k
}

func (s *sessions[A]) unlink(k *keySessions[A]) {
	if s.firstUnsaved == k {
		s.firstUnsaved = k.next
	}
	k.prev.next, k.next.prev = k.next, k.prev
	k.prev, k.next = nil, nil
}

// markUnsaved notes that a session differs from its saved entry.
func (s *sessions[A]) markUnsaved(w *session[A]) {
	w.saved = false
	if k := w.owner; k.saved {
		k.saved = false
		s.unlink(k)
		s.link(k)
	}
}

func (s *sessions[A]) isSaved(w *session[A]) bool { return w.saved && w.owner.round == s.round }

func (s *sessions[A]) SaveAllAgain() {
	s.markRowsUnsaved()
	s.round++
	s.firstUnsaved = s.ring.next
}

func (s *sessions[A]) SaveChanges(dst []byte, bytes int) (entries []byte, more bool) {
	if !s.flush() {
		return dst, false
	}
	size := len(dst) + max(bytes, 1)
	dst, done := s.saveSpilled(dst, size, entryOfRow)
	if !done {
		return dst, true
	}
	for ; s.firstUnsaved != &s.ring && len(dst) < size; s.firstUnsaved = s.firstUnsaved.next {
		k := s.firstUnsaved
		for w := range k.sessions.all {
			if !s.isSaved(w) {
				dst = s.entryOf(w).Append(dst)
			}
			w.saved = true
		}
		k.round, k.saved = s.round, true
	}
	return dst, s.firstUnsaved != &s.ring
}

// entryOf returns a session as an entry, which is valid until the next call.
func (s *sessions[A]) entryOf(w *session[A]) *Entry {
	s.key = append(s.key[:0], w.owner.key...)
	e := &s.entry
	*e = Entry{Span: w.Span, Expires: w.End, Group: w.owner.group, Key: s.key, Changed: w.changed != 0, Replaces: e.Replaces[:0]}
	if h := w.history; h != nil && h.Span == w.Span && h.sent > 0 {
		e.Sent = h.sent
	} else if h != nil {
		e.Replaces = appendSent(e.Replaces, []*resultHistory{h})
	}
	e.Accumulator, e.Failed = s.Evaluator.Read(&w.acc)
	return e
}

func (s *sessions[A]) SavedBytes() int64 {
	inMemory := int64(len(s.waiting) + len(s.fired))
	keyBytes := s.keyBytes / int64(max(len(s.keys), 1)) * inMemory // each entry repeats its key
	spilled := s.spilled.Bytes - int64(s.spilled.Entries)*spilledSessionBytes[A]()
	return keyBytes + s.Evaluator.Bytes() + spilled + int64(s.Len())*savedEntryBytes
}

func (s *sessions[A]) Load(e *Entry) error {
	h := s.horizonOf(e.Group)
	if e.Expires <= h.Expired {
		return nil
	}
	least, greatest := s.Range()
	if e.CountOnly || e.Start < least || e.Start > greatest || e.End < e.Start+s.gap || e.End > greatest+s.gap || e.End <= h.Expired {
		return errMisplaced
	}
	k := s.lookUp(e.Key)
	if k != nil && k.group != e.Group {
		return ErrTwoGroups
	}
	s.fetchTouching(k, e.Span)
	for old := k.firstTouching(e.Span); old != nil; old = k.firstTouching(e.Span) {
		if old.Start < e.Start || old.End > e.End {
			return errMisplaced
		}
		heap.Remove(s.heapOf(old), int(old.index))
		s.drop(old)
	}
	k = s.keys[string(e.Key)] // it has been removed if its only sessions were dropped
	if k == nil {
		k = s.addKey(string(e.Key), e.Group, true)
	}
	s.addEntry(k, e, e.End <= h.Fired).saved = true
	return nil
}

// addEntry opens the session that an entry holds.
func (s *sessions[A]) addEntry(k *keySessions[A], e *Entry, fired bool) *session[A] {
	w := s.open(k, e.Span, fired)
	if e.Sent > 0 || len(e.Replaces) > 0 {
		w.history = &resultHistory{Span: w.Span, sent: e.Sent, absorbed: sentHistories(e.Replaces)}
	}
	if e.Changed && !fired {
		s.markChanged(w)
	}
	s.Evaluator.Write(&w.acc, Place{k.key, &w.Span}, e.Accumulator, e.Failed)
	return w
}
