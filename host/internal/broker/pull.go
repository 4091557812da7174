package broker

import (
	"sync"
	"time"
)

const (
	// One request asks for this much, and half as much again can be on its way or waiting.
	leastPull, mostPull = 64 << 10, 2 << 20
	// fullSpeed is about the most that one feed takes, in bytes a second.
	fullSpeed = 64 << 20
	// liveFor is how long a feed counts as live after it was given a stream's newest message.
	liveFor = 5 * time.Second
)

// pulls sizes the requests of one connection's feeds. The server sends a pull in
// one go, and all else on the connection waits behind it. So while one feed is
// live, the others ask for little more than covers the way to the server and back.
type pulls struct {
	mu        sync.Mutex
	roundTrip time.Duration // the shortest seen
	live      *feed
	liveAt    time.Time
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

func (p *pulls) size(f *feed) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live == f || time.Since(p.liveAt) > liveFor {
		return mostPull
	}
	return min(max(int(2*fullSpeed*p.roundTrip.Seconds()), leastPull), mostPull)
}
