package window

// A timer is a row of the disk that sorts by the window for which something that has spilled is next due.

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

func (s *spiller[A]) setTimer(t *timers, p position) {
	s.key = t.appendKey(s.key[:0], p)
	s.set(s.key, present)
	if t.count == 0 || p.compare(t.first) <= 0 {
		t.first, t.exact = p, true
	}
	t.count++
}

func (s *spiller[A]) deleteTimer(t *timers, p position) {
	s.key = t.appendKey(s.key[:0], p)
	s.delete(s.key)
	t.count--
	t.exact = t.exact && p != t.first
}

// readTimers returns up to n timers, from the first on.
func (s *spiller[A]) readTimers(t *timers, n int) (page []position) {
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
func (s *spiller[A]) firstTimer(t *timers) (position, bool) {
	if t.count > 0 && !t.exact {
		for _, p := range s.readTimers(t, 1) {
			t.first, t.exact = p, true
		}
	}
	return t.first, t.count > 0 && s.err == nil
}
