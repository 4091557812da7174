package window

// A session on the disk has a timer, which is a row that sorts by when the session fires or expires. It has a second one if an early
// result is due. When a timer is due, its session comes back into memory.

// maxPageTimers is the most timers that are read at once.
const maxPageTimers = 256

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
		key := []byte(p.key)
		k := s.lookUp(key, Hash(key))
		if k == nil || k.sessions.at(p.End) == nil && !s.fetchOlder(k, p.End) {
			s.check(errRowMissing)
		}
		t.first = p // the next scan need not step over the timers that have been deleted
		if s.limit > 0 && s.Memory() > s.limit {
			return
		}
	}
}
