package window

// markUnsaved notes that a session differs from its saved entry.
func (s *sessions[A]) markUnsaved(w *session[A]) {
	w.saved = false
	s.order.markUnsaved(&w.owner.link)
}

func (s *sessions[A]) isSaved(w *session[A]) bool { return w.saved && s.order.isCurrent(&w.owner.link) }

func (s *sessions[A]) SaveAllAgain() {
	s.markRowsUnsaved()
	s.order.startOver()
}

func (s *sessions[A]) SaveChanges(dst []byte, bytes int) (entries []byte, more bool) {
	return saveKeys(&s.spiller, &s.order, dst, bytes, entryOfRow, func(dst []byte, k *keySessions[A]) []byte {
		for w := range k.sessions.all {
			if !s.isSaved(w) {
				dst = s.entryOf(w).Append(dst)
			}
			w.saved = true
		}
		return dst
	})
}

// entryOf returns a session as an entry, which is valid until the next call.
func (s *sessions[A]) entryOf(w *session[A]) *Entry {
	s.key = append(s.key[:0], w.owner.key...)
	e := &s.entry
	*e = Entry{Span: w.Span, Expires: w.End, Group: w.owner.group, Key: s.key, Changed: w.changed != 0, Replaces: e.Replaces[:0]}
	e.setHistory(w.history)
	e.Accumulator, e.Failed = s.Evaluator.Read(&w.acc)
	return e
}

func (s *sessions[A]) SavedBytes() int64 {
	inMemory := int64(len(s.waiting) + len(s.fired))
	keyBytes := s.keyBytes / int64(max(s.keys.count, 1)) * inMemory // each entry repeats its key
	spilled := s.spilled.Bytes - int64(s.spilled.Entries)*spilledSessionBytes[A]()
	return keyBytes + s.Evaluator.Bytes() + spilled + int64(s.Len())*savedEntryBytes
}

func (s *sessions[A]) Load(e *Entry) error {
	h := s.horizonOf(e.Group)
	if e.Expires <= h.Expired {
		return nil
	}
	least, greatest := s.Range()
	outside := e.Start < least || e.Start > greatest || e.End > greatest+s.gap || e.End <= h.Expired
	if e.Kind != WindowEntry || e.CountOnly || outside || e.End < e.Start+s.gap {
		return errMisplaced
	}
	k := s.lookUp(e.Key, Hash(e.Key))
	if k != nil && k.group != e.Group {
		return ErrTwoGroups
	}
	s.fetchTouching(k, e.Span)
	for old := k.firstTouching(e.Span); old != nil; old = k.firstTouching(e.Span) {
		if old.Start < e.Start || old.End > e.End {
			return errMisplaced
		}
		s.heapOf(old).remove(old)
		s.drop(old)
	}
	k = s.keys.find(e.Key, Hash(e.Key)) // it has been removed if its only sessions were dropped
	if k == nil {
		k = s.addKey(string(e.Key), e.Group, true)
	}
	s.addEntry(k, e, e.End <= h.Fired).saved = true
	return nil
}

// addEntry opens the session that an entry holds.
func (s *sessions[A]) addEntry(k *keySessions[A], e *Entry, fired bool) *session[A] {
	w := s.open(k, e.Span, fired)
	w.history = e.history()
	if e.Changed && !fired {
		s.markChanged(w)
	}
	s.Evaluator.Write(&w.acc, Place{k.key, &w.Span}, e.Accumulator, e.Failed)
	return w
}
