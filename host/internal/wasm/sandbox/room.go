package sandbox

import "time"

const (
	// A share is heavy while it has used more than heavyCores would have given it, by heavyAfter or more.
	heavyCores, heavyAfter = 0.1, 200 * time.Millisecond
	// remembered is how long a share stays heavy without a call, and how long a light share's call keeps a turn free.
	remembered = time.Second
	// These bound what heavy shares lose to one slow commit of a light share, to all of them, and to a slow answer for a heavy share.
	longestHush, hushedShare, longestBrokerTurn = 20 * time.Millisecond, 0.5, 100 * time.Millisecond
	// crowdedCommit is as many outputs as take the broker about 10 ms, in which nothing can stop it.
	crowdedCommit = 250
)

// room is what heavy shares leave to light ones. A fair turn in the guest is not
// enough for a prompt result, which also passes through a dozen goroutines and
// the network, each of which would wait for a core. The scheduler's lock guards it.
type room struct {
	// The last two to call, newest first. One may only be setting out on much work, and must not hide the other.
	lights [2]lightCall

	hushed bool // a light share is committing
	hushes debt

	ownBroker bool   // see Options
	crowded   func() // likewise
	crowdedAt time.Time
}

type lightCall struct {
	share *share
	at    time.Time
}

func (r *room) noteLight(a *share, now time.Time) {
	if r.lights[0].share != a {
		r.lights[1] = r.lights[0]
	}
	r.lights[0] = lightCall{a, now}
}

func (a *share) heavy(now time.Time) bool { return a.load.left(now) > heavyAfter }

// weigh counts a stretch of running towards being heavy.
func (a *share) weigh(from, to time.Time) {
	if a.load.incur(from, to, heavyCores, 0); a.load.left(to) > remembered {
		a.load.paidAt = to.Add(remembered)
	}
	if a.heavy(to) {
		a.scheduler.forget(a)
	}
}

// forget stops keeping room for a share that has turned out to be heavy.
func (r *room) forget(a *share) {
	if r.lights[1].share == a {
		r.lights[1] = lightCall{}
	}
	if r.lights[0].share == a {
		r.lights = [2]lightCall{r.lights[1]}
	}
}

// owedBy reports whether a share has to leave room for a light one.
func (r *room) owedBy(a *share, now time.Time) bool {
	last := r.lights[0]
	return last.share != nil && last.share != a && now.Sub(last.at) < remembered && a.heavy(now)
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

// Fetching is called before a piece of the Plugin's backlog is asked for, and done when it has come.
func (p *Plugin) Fetching() (done func()) {
	done, _ = p.brokerTurn()
	return done
}

// brokerTurn has a heavy share wait as for a call, if the broker's work for it would fill a core that light ones need.
func (p *Plugin) brokerTurn() (done func(), taken bool) {
	s := p.share.scheduler
	s.mu.Lock()
	owed := s.ownBroker && s.owedBy(&p.share, time.Now())
	s.mu.Unlock()
	if !owed {
		return func() {}, false
	}
	t := &turn{share: &p.share, uncapped: true}
	_ = t.take(p.ctx) // a closed Plugin's last commit need not wait
	return within(longestBrokerTurn, t.release), true
}

// Committing is called before the Plugin's outputs are written, and says how many
// of them to write before done. Busy Plugins stand still while a quiet one commits.
func (p *Plugin) Committing(outputs int) (now int, done func()) {
	done, crowded := p.brokerTurn()
	if crowded {
		return min(outputs, crowdedCommit), done
	}
	return outputs, p.share.hush()
}

func (a *share) hush() (end func()) {
	s, began := a.scheduler, time.Now()
	s.mu.Lock()
	if s.hushed || s.hushes.left(began) > 0 || a.heavy(began) {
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
