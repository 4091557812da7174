package sandbox

import "time"

const (
	// A share is heavy while it has used more than heavyCores would have given it, by heavyAfter or more.
	heavyCores, heavyAfter = 0.1, 200 * time.Millisecond
	// remembered is how long a share stays heavy without a call, and how long a light share's call keeps a turn free.
	remembered = time.Second
	// These bound what heavy shares lose to one slow commit of a light share, to all of them, and to one of a heavy share.
	longestHush, hushedShare, longestCommit = 20 * time.Millisecond, 0.5, 100 * time.Millisecond
)

// room is what heavy shares leave to light ones. A fair turn in the guest is not
// enough for a prompt result, which also passes through a dozen goroutines and
// the network, each of which would wait for a core. The scheduler's lock guards it.
type room struct {
	light   *share // the last to call
	lightAt time.Time

	hushed bool // a light share is committing
	hushes debt

	ownBroker bool   // see Options
	crowded   func() // likewise
	crowdedAt time.Time
}

func (a *share) heavy(now time.Time) bool { return a.load.left(now) > heavyAfter }

// weigh counts a stretch of running towards being heavy.
func (a *share) weigh(from, to time.Time) {
	if a.load.incur(from, to, heavyCores, 0); a.load.left(to) > remembered {
		a.load.paidAt = to.Add(remembered)
	}
	if a.heavy(to) {
		a.scheduler.doubt(a)
	}
}

// doubt stops keeping room for a share that may only have been setting out on much work.
func (r *room) doubt(a *share) {
	if r.light == a {
		r.light = nil
	}
}

// owedBy reports whether a share has to leave room for a light one.
func (r *room) owedBy(a *share, now time.Time) bool {
	return r.light != nil && r.light != a && now.Sub(r.lightAt) < remembered && a.heavy(now)
}

// crowds reports whether a share would be in the way of light ones, if it ran beside so many other calls.
func (s *scheduler) crowds(a *share, others int) bool {
	return (s.hushed || others >= max(s.turns-1, 1)) && s.owedBy(a, time.Now())
}

// announce tells of a heavy share that runs beside light ones, now and then.
func (r *room) announce(a *share, now time.Time) {
	if r.crowded != nil && now.Sub(r.crowdedAt) >= remembered && r.owedBy(a, now) {
		r.crowdedAt = now
		go r.crowded()
	}
}

// Committing is called before the Plugin's results are written, and done after.
// The guests of busy Plugins stand still while a quiet one commits. A busy one's
// commit may fill a core in the broker, and then waits for a turn as a call does.
func (p *Plugin) Committing() (done func()) {
	s, a, began := p.share.scheduler, &p.share, time.Now()
	s.mu.Lock()
	switch {
	case s.ownBroker && s.owedBy(a, began):
		s.mu.Unlock()
		t := &turn{share: a, uncapped: true}
		_ = t.take(p.ctx) // a closed Plugin's last commit need not wait
		return within(longestCommit, t.release)
	case s.hushed || s.hushes.left(began) > 0 || a.heavy(began):
		s.mu.Unlock()
		return func() {}
	}
	s.hushed = true
	s.mu.Unlock()
	return within(longestHush, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hushed = false
		s.hushes.incur(began, time.Now(), hushedShare, burst)
		s.dispatch()
	})
}

// within calls end once: when the function that it returns is called, or after so long.
func within(longest time.Duration, end func()) func() {
	timer := time.AfterFunc(longest, end)
	return func() {
		if timer.Stop() {
			end()
		}
	}
}
