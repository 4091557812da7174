package watermark

// forgetAfter is the number of idle timeouts after which an unlisted partition is forgotten.
const forgetAfter = 10

// Timed reports whether the arrival clock can move W.
func (t *Tracker) Timed() bool {
	c := &t.config
	return c.IdleTimeout|c.Silence|c.MaxWait|c.Interval != 0 || t.Held
}

// FollowsClock reports whether W can go on rising with the arrival clock while nothing arrives.
func (t *Tracker) FollowsClock() bool { return t.config.Silence|t.config.MaxWait != 0 }

// Start turns on the rules of the arrival clock, at the first input or at StartBy. They are off until then,
// because otherwise the output would depend on when a host first read an empty stream.
func (t *Tracker) Start() {
	t.Started, t.Moved = true, t.Clock
	for p := range t.partitions {
		p.Arrival = t.Clock
	}
	at := t.Clock
	if t.config.Interval > 0 {
		at = Earlier(at, sinceMultiple(at, t.config.Interval))
	}
	t.raise(at)
}

// Record notes that a record of any kind has arrived, which ends a silence.
func (t *Tracker) Record() { t.LastRecord = max(t.LastRecord, t.Clock) }

// Advance moves the clock to now, which must be before End and not beyond what Due returns.
func (t *Tracker) Advance(now int64) {
	before := t.Clock
	t.Clock = now
	if !t.Started && t.config.StartBy != 0 && now >= t.config.StartBy {
		t.Start()
		return
	}
	if !t.Started || !t.Timed() {
		return
	}
	moves := true
	if t.config.Interval > 0 {
		multiple := Earlier(now, sinceMultiple(now, t.config.Interval))
		if before < multiple && multiple < now {
			t.raise(multiple)
		}
		moves = before < multiple && multiple == now
	}
	t.expire()
	if moves {
		t.raise(now)
	}
	t.Held = t.Held && now <= t.HeldUntil
}

// expire makes partitions idle, and forgets them, as the clock requires.
func (t *Tracker) expire() {
	timeout := t.config.IdleTimeout
	for p := t.activeByArrival.first; p != nil && Later(p.Arrival, timeout) <= t.Clock; p = t.activeByArrival.first {
		t.detach(p)
		p.idle = true
		if !p.Listed {
			t.idleByArrival.push(p)
		}
	}
	for p := t.idleByArrival.first; p != nil && uint64(t.Clock-p.Arrival)/forgetAfter >= uint64(timeout); p = t.idleByArrival.first {
		t.forget(p)
	}
}

// floor returns the W that the clock alone guarantees at an arrival time.
func (t *Tracker) floor(at int64) int64 {
	w := int64(None)
	if t.config.MaxWait > 0 && t.Started {
		w = Earlier(at, t.config.MaxWait)
	}
	if at >= t.silenceBegins() {
		w = max(w, shift(t.Greatest, t.LastRecord, at))
	}
	return w
}

func (t *Tracker) silenceBegins() int64 {
	if t.config.Silence == 0 || t.Greatest == None || t.LastRecord == None {
		return End
	}
	return Later(t.LastRecord, t.config.Silence)
}

// Due returns the next arrival time at which, with no further input, a partition goes idle, W jumps, or W
// reaches need by following the clock. That time is after the clock, and End if there is none.
func (t *Tracker) Due(need int64) int64 {
	if t.open == 0 || !t.Started && t.config.StartBy == 0 {
		return End
	}
	if !t.Started {
		return max(t.config.StartBy, Later(t.Clock, 1))
	}
	if t.Held {
		return Later(max(t.HeldUntil, t.Clock), 1)
	}
	at := int64(End)
	silence := t.silenceBegins()
	if silence > t.Clock {
		at = silence
	}
	if need <= t.ceiling && need < End {
		if t.config.MaxWait > 0 {
			at = min(at, Later(need, t.config.MaxWait))
		}
		at = min(at, max(silence, shift(t.LastRecord, t.Greatest, need)))
	}
	if t.config.Interval > 0 {
		if min(t.merged(), t.ceiling, End-1) > t.W {
			at = t.Clock
		}
		if at < End {
			at = NextMultiple(max(Earlier(at, 1), t.Clock), t.config.Interval)
		}
	}
	if p := t.activeByArrival.first; p != nil {
		at = min(at, Later(p.Arrival, t.config.IdleTimeout))
	}
	return at
}
