package sandbox

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// pool holds the instances of one Plugin, or of all that share a module.
//
// An instance is either idle or belongs to the holder of a slot, and a holder
// makes one only when it has none. So there are never more instances than slots.
type pool struct {
	memory     int64
	quiet      time.Duration
	slots      chan struct{}
	members    int           // open Plugins, under Runtime.mu
	departures atomic.Uint64 // Plugins closed so far
	parked     atomic.Bool   // see share.parked

	mu     sync.Mutex
	idle   []*instance // longest idle first
	timer  *time.Timer // nil unless a sweep is due
	closed bool
}

func newPool(memory int64, quiet time.Duration) *pool {
	return &pool{memory: memory, quiet: quiet, slots: make(chan struct{}, runtime.GOMAXPROCS(0)+1)}
}

// acquire takes a slot, and with it the instance that was used last, or nil.
func (p *pool) acquire(ctx context.Context) (*instance, error) {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil, nil
	}
	in := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return in, nil
}

// release gives back a slot, and its instance if it has one.
func (p *pool) release(in *instance) {
	defer func() { <-p.slots }()
	if in == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		in.close()
		return
	}
	in.idleSince = time.Now()
	p.idle = append(p.idle, in)
	if p.timer == nil {
		p.timer = time.AfterFunc(p.quiet, p.sweep)
	}
}

func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = nil
	for len(p.idle) > 0 {
		if wait := p.quiet - time.Since(p.idle[0].idleSince); wait > 0 {
			p.timer = time.AfterFunc(wait, p.sweep)
			return
		}
		p.idle[0].close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
	for _, in := range p.idle {
		in.close()
	}
	p.idle, p.closed = nil, true
}
