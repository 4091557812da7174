package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/rewrite"
)

// Module is a compiled plugin. It can be opened until its Runtime is closed.
type Module struct {
	runtime  *Runtime
	code     *code
	digest   string
	name     string
	features abi.Feature
	memory   int64 // what an instance starts with

	// Under runtime.mu.
	shared  []*pool
	plugins int       // that are open
	usedAt  time.Time // of the last Load or Close
}

// Digest returns "sha256:" and the hash of the bytes that were loaded.
func (m *Module) Digest() string { return m.digest }

// Name returns what the plugin calls itself.
func (m *Module) Name() string { return m.name }

// Features returns the optional operations that the plugin offers.
func (m *Module) Features() abi.Feature { return m.features }

func (r *Runtime) newModule(s Source) (*Module, error) {
	entry := r.cache.entry(s.Digest)
	if outline, c, ok := entry.read(r.ctx); ok {
		// An answer to describe proves that wazero took the cached code.
		if m, err := r.describe(s.Digest, outline, c); err == nil {
			return m, nil
		}
	}
	metered, err := r.rewrite(s.Wasm)
	if err != nil {
		return nil, err
	}
	if err := checkInterface(metered); err != nil {
		return nil, err
	}
	c, err := entry.compile(r.ctx, metered, s.Trusted)
	if err != nil {
		return nil, err
	}
	m, err := r.describe(s.Digest, metered, c)
	if err != nil {
		entry.remove()
	}
	return m, err
}

// describe takes ownership of c.
func (r *Runtime) describe(digest string, metered *rewrite.Module, c *code) (*Module, error) {
	m := &Module{runtime: r, code: c, digest: digest, memory: metered.Memory}
	err := m.describe()
	if err == nil {
		err = checkOperations(metered, m.features)
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return m, nil
}

func (m *Module) describe() error {
	from := &caller{ctx: m.runtime.ctx, log: newGuestLog(nil)}
	in, err := m.instantiate(from, min(m.memory+limit.DefaultGuestMemory, limit.GuestMemory))
	if err != nil {
		return err
	}
	defer in.close()
	reply, err := in.callOne(from, abi.OpDescribe, 0, emptyFrame)
	if err != nil {
		return fmt.Errorf("describe: %w", err)
	}
	if reply.Status != abi.StatusOK {
		return fmt.Errorf("describe: %s", printable(reply.Body))
	}
	var d abi.Description
	if frame, _, ok := abi.Next(reply.Body); !ok || !d.Decode(frame) {
		return errors.New("describe: the reply holds no description")
	}
	if d.Version > abi.Version {
		return newerABI(uint64(d.Version))
	}
	m.name, m.features = printable(d.Name), d.Features
	return nil
}

// join returns the pool for a new Plugin, which calls leave when it is closed.
func (m *Module) join(c *Config) *pool {
	r := m.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	var p *pool
	if i := slices.IndexFunc(m.shared, func(p *pool) bool { return p.admits(c) }); i >= 0 {
		p = m.shared[i]
	} else {
		p = newPool(c.Memory, r.scheduler.Cores()+1)
		r.pools[p] = struct{}{}
		if c.Shared {
			m.shared = append(m.shared, p)
		}
	}
	p.members++
	p.configs += c.configCost()
	m.plugins++
	return p
}

func (m *Module) leave(p *pool, c *Config) {
	r := m.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	m.plugins--
	m.usedAt = time.Now()
	p.closedPlugins.Add(1)
	p.configs -= c.configCost()
	p.members--
	if p.members == 0 {
		delete(r.pools, p)
		m.shared = slices.DeleteFunc(m.shared, func(q *pool) bool { return q == p })
		p.close()
	}
}
