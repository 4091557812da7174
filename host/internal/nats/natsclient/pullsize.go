package natsclient

import (
	"math"
	"sync"
	"time"
)

const (
	// A pull asks for a size between these. Half as much again can be in flight or queued.
	// The least is a trade: smaller pulls slow a backlog down, and larger ones delay the live consumers beside it.
	minPullBytes, maxPullBytes = 256 << 10, 2 << 20
	// A server disconnects a client for which it buffers more than max_pending, and does not tell
	// clients that limit. It can buffer three pulls of one consumer. So pulls from an external server
	// start at a size that suits a limit of 2 MiB. They shrink each time the connection is lost
	// during a backlog, down to minShrunkPullBytes, and double again every regrowAfter.
	initialPullBytes, minShrunkPullBytes = 512 << 10, 16 << 10
	regrowAfter                          = 10 * time.Minute
	// A connection that is lost within shrinkWithin of a pull from a backlog makes pulls shrink.
	shrinkWithin = 5 * time.Second
	// fullSpeed is about the most that one consumer reads, in bytes a second.
	fullSpeed = 64 << 20
	// The server is fastest with larger pulls still. So a consumer that has read about steadyBytes of a backlog in the last second,
	// and is the only one with a backlog, gets an eighth of that at a time, up to steadyPullBytes. If that loses the connection, no
	// consumer gets such pulls for steadyPause.
	steadyBytes, steadyPullBytes = 32 << 20, 8 << 20
	steadyPause                  = 24 * time.Hour
	// liveFor is how long a consumer counts as live after it has received its stream's newest message.
	liveFor = 5 * time.Second
)

// pullSizer chooses the size of the pulls on one connection. The server sends a whole
// pull at once, and everything else on the connection waits behind it. So while one
// consumer is live, the others pull only about as much as covers a round trip.
type pullSizer struct {
	nearby int // the size of a pull from a server that is close; a long round trip needs more

	mu        sync.Mutex
	roundTrip time.Duration // the shortest seen
	live      *pullConsumer
	liveAt    time.Time
	askedAt   time.Time
	shrunkTo  int
	shrunkAt  time.Time

	asker      *pullConsumer // of the last pull from a backlog
	askedBytes float64       // by that consumer since another has asked; they fade in about a second
	pausedAt   time.Time
}

func (p *pullSizer) answered(after time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.roundTrip == 0 || after < p.roundTrip {
		p.roundTrip = after
	}
}

func (p *pullSizer) caughtUp(pc *pullConsumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live, p.liveAt = pc, time.Now()
}

func (p *pullSizer) askedForBacklog(pc *pullConsumer, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.askedBytes = p.recentBytes(pc) + float64(size)
	p.asker, p.askedAt = pc, time.Now()
}

// recentBytes needs the lock.
func (p *pullSizer) recentBytes(pc *pullConsumer) float64 {
	if pc != p.asker {
		return 0
	}
	return p.askedBytes * math.Exp(-time.Since(p.askedAt).Seconds())
}

// isSteady needs the lock.
func (p *pullSizer) isSteady(recentBytes float64) bool {
	return recentBytes >= steadyBytes && time.Since(p.pausedAt) > steadyPause && time.Since(p.shrunkAt) > steadyPause
}

// disconnected shrinks pulls if one may have been too much for the server.
func (p *pullSizer) disconnected() {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case time.Since(p.askedAt) >= shrinkWithin:
		return
	case p.isSteady(p.askedBytes):
		p.pausedAt = time.Now()
	default:
		p.shrunkTo, p.shrunkAt = max(p.ceiling()/4, minShrunkPullBytes), time.Now()
	}
	p.askedAt = time.Time{}
}

func (p *pullSizer) size(pc *pullConsumer) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch recent := p.recentBytes(pc); {
	case p.live != pc && time.Since(p.liveAt) <= liveFor:
		return min(max(int(2*fullSpeed*p.roundTrip.Seconds()), minPullBytes), p.ceiling())
	case p.isSteady(recent):
		return min(int(recent)/8, steadyPullBytes)
	}
	return p.ceiling()
}

// ceiling needs the lock.
func (p *pullSizer) ceiling() int {
	most := min(max(p.nearby, int(fullSpeed*p.roundTrip.Seconds())), maxPullBytes)
	if p.shrunkTo == 0 {
		return most
	}
	const enough = 8 // doublings from the smallest pull to the largest
	return min(p.shrunkTo<<min(time.Since(p.shrunkAt)/regrowAfter, enough), most)
}
