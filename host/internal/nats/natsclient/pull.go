package natsclient

import (
	"sync"
	"time"
)

const (
	// One request asks for this much, and half as much again can be on its way or waiting.
	leastPull, mostPull = 64 << 10, 2 << 20
	// A server drops a client for which it holds more than max_pending, and tells nobody that limit.
	// It counts what it is still writing, so it can hold three pulls of one feed. Pulls from a nearby
	// server other than the embedded one therefore start at a size that suits a limit of 2 MiB. They shrink
	// at each connection that is lost during a backlog, down to smallestPull, and double every regrowAfter.
	cautiousPull, smallestPull = 512 << 10, 16 << 10
	regrowAfter                = 10 * time.Minute
	// blameFor is how long after a pull from a backlog a lost connection may be its doing.
	blameFor = 5 * time.Second
	// fullSpeed is about the most that one feed takes, in bytes a second.
	fullSpeed = 64 << 20
	// liveFor is how long a feed counts as live after it was given a stream's newest message.
	liveFor = 5 * time.Second
)

// pulls sizes the requests of one connection's feeds. The server sends a pull in
// one go, and all else on the connection waits behind it. So while one feed is
// live, the others ask for little more than covers the way to the server and back.
type pulls struct {
	nearby int // the size of a pull from a server that is close; a long round trip needs more

	mu        sync.Mutex
	roundTrip time.Duration // the shortest seen
	live      *feed
	liveAt    time.Time
	askedAt   time.Time
	shrunkTo  int
	shrunkAt  time.Time
}

func (p *pulls) answered(after time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.roundTrip == 0 || after < p.roundTrip {
		p.roundTrip = after
	}
}

func (p *pulls) caughtUp(f *feed) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live, p.liveAt = f, time.Now()
}

func (p *pulls) askedForBacklog() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.askedAt = time.Now()
}

// disconnected shrinks pulls if one may have been too much for the server.
func (p *pulls) disconnected() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.askedAt) < blameFor {
		p.shrunkTo, p.shrunkAt, p.askedAt = max(p.ceiling()/4, smallestPull), time.Now(), time.Time{}
	}
}

func (p *pulls) size(f *feed) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live == f || time.Since(p.liveAt) > liveFor {
		return p.ceiling()
	}
	return min(max(int(2*fullSpeed*p.roundTrip.Seconds()), leastPull), p.ceiling())
}

// ceiling needs the lock.
func (p *pulls) ceiling() int {
	most := min(max(p.nearby, int(fullSpeed*p.roundTrip.Seconds())), mostPull)
	if p.shrunkTo == 0 {
		return most
	}
	const enough = 8 // doublings from the smallest pull to the largest
	return min(p.shrunkTo<<min(time.Since(p.shrunkAt)/regrowAfter, enough), most)
}
