package sandbox

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// pool holds the instances of one Plugin, or of several that share them.
//
// An instance is either idle or belongs to the holder of a slot, and a holder
// makes one only when it has none. So there are never more instances than slots.
type pool struct {
	memory        int64
	slots         chan struct{}
	members       int           // open Plugins, under Runtime.mu
	configs       int64         // the sum of their configCosts, also under Runtime.mu
	closedPlugins atomic.Uint64 // Plugins closed so far
	suspended     atomic.Bool   // see scheduler.NewShare

	mu     sync.Mutex
	idle   []*instance // longest idle first
	closed bool
}

func newPool(memory int64, slots int) *pool {
	return &pool{memory: memory, slots: make(chan struct{}, slots)}
}

// admits reports whether a shared pool can take one more Plugin. The limit keeps the configs
// to a small part of an instance's memory. It also keeps the guest's garbage collections short,
// which matters because the call that happens to be running pays for them.
func (p *pool) admits(c *Config) bool {
	return c.Shared && c.Memory == p.memory && p.configs+c.configCost() <= p.memory/limit.SharedConfigs
}

// configCost is what a config counts for in a shared instance, which keeps more than the config's text.
func (c *Config) configCost() int64 { return int64(len(c.JSON)) + 256 }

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
}

// sweep drops the instances that have been idle since a time.
func (p *pool) sweep(since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && !p.idle[0].idleSince.After(since) {
		p.idle[0].close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, in := range p.idle {
		in.close()
	}
	p.idle, p.closed = nil, true
}
