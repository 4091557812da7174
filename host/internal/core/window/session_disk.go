package window

import (
	"container/heap"
	"encoding/binary"
)

// This file is the part of sessions that keeps keys on the disk.
//
// The sessions of a key are either all in memory or all on the disk. There they are one row, whose value is the number of them
// that have fired, in four bytes, and then their entries in order. Each also has a timer, which is a row that sorts by when the
// session fires or expires. It has a second timer if an early result is due. When a timer is due, its key comes back into memory.

const (
	firedCountBytes = 4
	// maxPageKeys is the most timers that are read at once.
	maxPageKeys = 256
)

func entriesOfRow(value []byte) []byte { return value[min(firedCountBytes, len(value)):] }

// spilledSessionBytes returns about the memory that a session would take if it were the only one of its key.
func spilledSessionBytes[A any]() int64 { return sessionBytes[A]() + perKeyBytes }

// timers describes the timers of one kind.
type timers struct {
	kind  byte
	count int
	first position // no timer comes before it
	exact bool     // there is a timer at first
}

func (t *timers) appendKey(dst []byte, p position) []byte {
	return append(appendTime(appendTime(append(dst, t.kind), p.End), p.Start), p.key...)
}

func positionOf(timer []byte) position {
	return position{Span{End: readTime(timer[1:]), Start: readTime(timer[9:])}, string(timer[17:])}
}

// timersOf returns the kinds of timer that a session has while it is on the disk.
func (s *sessions[A]) timersOf(w *session[A]) []*timers {
	switch {
	case w.fired:
		return []*timers{&s.expiryTimers}
	case w.changed != 0 && s.Options.Early:
		return []*timers{&s.fireTimers, &s.earlyTimers}
	}
	return []*timers{&s.fireTimers}
}

func (s *sessions[A]) setTimer(t *timers, p position) {
	s.key = t.appendKey(s.key[:0], p)
	s.set(s.key, present)
	if t.count == 0 || p.compare(t.first) <= 0 {
		t.first, t.exact = p, true
	}
	t.count++
}

func (s *sessions[A]) deleteTimer(t *timers, p position) {
	s.key = t.appendKey(s.key[:0], p)
	s.delete(s.key)
	t.count--
	t.exact = t.exact && p != t.first
}

// readTimers returns up to n timers, from the first on.
func (s *sessions[A]) readTimers(t *timers, n int) (page []position) {
	s.scan(t.appendKey(nil, t.first), []byte{t.kind + 1}, func(timer, _ []byte) bool {
		page = append(page, positionOf(timer))
		return len(page) < min(n, t.count)
	})
	if len(page) == 0 {
		s.check(errRowMissing)
	}
	return page
}

// firstTimer returns the position of the first timer, if there is one.
func (s *sessions[A]) firstTimer(t *timers) (position, bool) {
	if t.count > 0 && !t.exact {
		for _, p := range s.readTimers(t, 1) {
			t.first, t.exact = p, true
		}
	}
	return t.first, t.count > 0 && s.err == nil
}

// inPages has handle deal with all sessions whose timers of one kind end by a time, however many are on the disk. Before each call
// it fetches as many of them as fit into memory. handle gets the first timer that is due and still on the disk, or afterAll.
// It must deal with the due sessions in memory that come before that one.
func (s *sessions[A]) inPages(t *timers, until int64, handle func(limit position)) {
	for fetched := false; ; {
		first, ok := s.firstTimer(t)
		switch {
		case !ok || first.End > until:
			handle(afterAll)
			return
		case fetched && s.limit > 0 && s.Memory() > s.limit:
			handle(first)
			s.Spill()
			fetched = false
		default:
			s.fetchFirst(t)
			fetched = true
		}
	}
}

// fetchFirst fetches the keys of the first timers. Some of those may not be due yet, but they would be read soon anyway.
func (s *sessions[A]) fetchFirst(t *timers) {
	const limitPerKey = 64 << 10
	n := maxPageKeys
	if s.limit > 0 {
		n = int(min(s.limit/limitPerKey+1, maxPageKeys))
	}
	for _, p := range s.readTimers(t, n) {
		if s.keys[p.key] == nil && s.fetch(p.key) == nil {
			s.check(errRowMissing)
		}
		t.first = p // the next scan need not step over the timers that have been deleted
		if s.limit > 0 && s.Memory() > s.limit {
			return
		}
	}
}

// fetch moves a key's sessions from the disk into memory. It returns nil if there are none.
func (s *sessions[A]) fetch(key string) *keySessions[A] {
	row := append([]byte{entryRows}, key...)
	value := s.get(row)
	if len(value) <= firedCountBytes {
		return nil
	}
	fired, saved := int(binary.LittleEndian.Uint32(value)), s.rowIsSaved(row)
	var k *keySessions[A]
	for list := entriesOfRow(value); len(list) > 0; fired-- {
		var ok bool
		list, ok = s.decode(list)
		if !ok {
			return k
		}
		if k == nil {
			k = s.addKey(key, s.entry.Group, saved)
		}
		s.addEntry(k, &s.entry, fired > 0).saved = saved
		s.spilled.count(&s.entry, spilledSessionBytes[A](), -1)
	}
	s.delete(row)
	for w := range k.sessions.all {
		for _, t := range s.timersOf(w) {
			s.deleteTimer(t, w.position())
		}
	}
	return k
}

func (s *sessions[A]) Spill() {
	s.firstTimer(&s.fireTimers) // so that Next names a session that exists, without reading the disk itself
	if !s.spills() || s.Memory() <= s.limit || !s.flush() {
		return
	}
	for s.ring.next != &s.ring && s.Memory() > s.limit/2 {
		s.evict(s.ring.next)
	}
}

// evict moves a key's sessions to the disk. The evaluator must have been flushed.
func (s *sessions[A]) evict(k *keySessions[A]) {
	row, fired := append([]byte{entryRows}, k.key...), uint32(0)
	s.value = append(s.value[:0], make([]byte, firedCountBytes)...)
	for w := range k.sessions.all {
		e, from := s.entryOf(w), len(s.value)
		s.value = e.Append(s.value)
		s.spilled.count(e, spilledSessionBytes[A](), 1)
		if !s.isSaved(w) {
			s.keepUnsaved(row, s.value[from:])
		}
		if w.fired {
			fired++
		}
		for _, t := range s.timersOf(w) {
			s.setTimer(t, w.position())
		}
		s.unmark(w)
		heap.Remove(s.heapOf(w), int(w.index))
		s.Evaluator.Evict(&w.acc)
	}
	binary.LittleEndian.PutUint32(s.value, fired)
	s.set(row, s.value)
	s.removeKey(k)
}
