package window

// A session on the disk has a timer, which is a row that sorts by when the session fires or expires. It has a second one if an early
// result is due. When a timer is due, its session comes back into memory.

// maxPageTimers is the most timers that are read at once.
const maxPageTimers = 256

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

// fetchFirst fetches the sessions of the first timers. Some of those may not be due yet, but they would be read soon anyway.
func (s *sessions[A]) fetchFirst(t *timers) {
	const limitPerTimer = 64 << 10
	n := maxPageTimers
	if s.limit > 0 {
		n = int(min(s.limit/limitPerTimer+1, maxPageTimers))
	}
	for _, p := range s.readTimers(t, n) {
		k := s.lookUp([]byte(p.key))
		if k == nil || k.sessions.at(p.End) == nil && !s.fetchOlder(k, p.End) {
			s.check(errRowMissing)
		}
		t.first = p // the next scan need not step over the timers that have been deleted
		if s.limit > 0 && s.Memory() > s.limit {
			return
		}
	}
}
