package sandbox

import "time"

const (
	// A share is heavy while it has used more than heavyCores would have given it, by heavyAfter or more.
	heavyCores, heavyAfter = 0.1, 200 * time.Millisecond
	// remembered is how long a share stays heavy without a call, and how long a light share's call keeps a turn free.
	remembered = time.Second
	// longestHush bounds what heavy shares lose to one slow commit.
	longestHush = 10 * time.Millisecond
)

// room is what heavy shares leave to light ones. A fair turn in the guest is not
// enough for a prompt result, which also passes through a dozen goroutines and
// the network, each of which would wait for a core. The scheduler's lock guards it.
type room struct {
	light   *share // the last to call
	lightAt time.Time

	hushed   bool // a light share is committing
	nextHush time.Time

	crowded   func() // see Options
	crowdedAt time.Time
}

func (a *share) heavy(now time.Time) bool { return a.lightAt.Sub(now) > heavyAfter }

// weigh counts a stretch of running towards being heavy.
func (a *share) weigh(from, to time.Time) {
	took := to.Sub(from)
	owed := max(a.lightAt.Sub(from), 0) + time.Duration(float64(min(took, remembered))/heavyCores)
	a.lightAt = to.Add(min(owed-min(took, remembered), remembered))
	if a.heavy(to) {
		a.scheduler.doubt(a)
	}
}

// doubt stops keeping room for a share that may only have been setting out on much work.
func (s *scheduler) doubt(a *share) {
	if s.light == a {
		s.light, s.lightAt = nil, time.Time{}
	}
}

// crowds reports whether a share would be in the way of light ones, if it ran beside so many other calls.
func (s *scheduler) crowds(a *share, others int) bool {
	now := time.Now()
	if s.light == a || !a.heavy(now) || now.Sub(s.lightAt) >= remembered {
		return false
	}
	if s.crowded != nil && now.Sub(s.crowdedAt) >= remembered {
		s.crowdedAt = now
		go s.crowded()
	}
	return s.hushed || others >= max(s.turns-1, 1)
}

// Hush holds up the guests of busy Plugins while a quiet one's results are
// written, until done is called. They are held up half of the time at most.
func (p *Plugin) Hush() (done func()) {
	s, began := p.share.scheduler, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hushed || began.Before(s.nextHush) || p.share.heavy(began) {
		return func() {}
	}
	s.hushed = true
	end := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hushed, s.nextHush = false, time.Now().Add(time.Since(began))
		s.dispatch()
	}
	timer := time.AfterFunc(longestHush, end)
	return func() {
		if timer.Stop() {
			end()
		}
	}
}
