package natsclient

import (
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

func (p *pullSizer) askedForBacklog() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.askedAt = time.Now()
}

// disconnected shrinks pulls if one may have been too much for the server.
func (p *pullSizer) disconnected() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.askedAt) < shrinkWithin {
		p.shrunkTo, p.shrunkAt, p.askedAt = max(p.ceiling()/4, minShrunkPullBytes), time.Now(), time.Time{}
	}
}

func (p *pullSizer) size(pc *pullConsumer) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live == pc || time.Since(p.liveAt) > liveFor {
		return p.ceiling()
	}
	return min(max(int(2*fullSpeed*p.roundTrip.Seconds()), minPullBytes), p.ceiling())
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
