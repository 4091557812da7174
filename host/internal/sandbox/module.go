package sandbox

import (
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/limit"
	"github.com/wasmark/wasmark/host/internal/meter"
)

// Module is a compiled plugin. It lives as long as its Runtime.
type Module struct {
	runtime  *Runtime
	code     *code
	digest   string
	name     string
	features abi.Feature
	memory   int64           // what an instance starts with
	pools    map[int64]*pool // by memory limit, under runtime.mu; nil unless instances are shared
}

// Digest returns "sha256:" and the hash of the bytes that were loaded.
func (m *Module) Digest() string { return m.digest }

// Name returns what the plugin calls itself.
func (m *Module) Name() string { return m.name }

// Features returns the optional operations that the plugin offers.
func (m *Module) Features() abi.Feature { return m.features }

func (r *Runtime) newModule(digest string, wasm []byte, trusted bool) (*Module, error) {
	entry := r.cache.entry(digest)
	if outline, c, ok := entry.read(r.ctx); ok {
		// An answer to describe proves that wazero took the cached code.
		if m, err := r.describe(digest, outline, c); err == nil {
			return m, nil
		}
	}
	metered, err := meter.Rewrite(wasm)
	if err != nil {
		return nil, err
	}
	if err := checkInterface(metered); err != nil {
		return nil, err
	}
	c, err := entry.compile(r.ctx, metered, trusted)
	if err != nil {
		return nil, err
	}
	m, err := r.describe(digest, metered, c)
	if err != nil {
		entry.remove()
	}
	return m, err
}

// describe takes ownership of c.
func (r *Runtime) describe(digest string, metered *meter.Module, c *code) (*Module, error) {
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
	who := &caller{ctx: m.runtime.ctx, log: newGuestLog(nil)}
	in, err := m.instantiate(who, min(m.memory+limit.DefaultGuestMemory, limit.GuestMemory))
	if err != nil {
		return err
	}
	defer in.close()
	reply, err := in.callOne(who, abi.OpDescribe, 0, emptyFrame)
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
func (m *Module) join(memory int64) *pool {
	r := m.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	p := m.pools[memory]
	if p == nil {
		p = newPool(memory, r.quiet)
		r.pools[p] = struct{}{}
		if m.pools != nil {
			m.pools[memory] = p
		}
	}
	p.members++
	return p
}

func (m *Module) leave(p *pool) {
	r := m.runtime
	r.mu.Lock()
	defer r.mu.Unlock()
	p.departures.Add(1)
	if p.members--; p.members == 0 {
		delete(r.pools, p)
		delete(m.pools, p.memory)
		p.close()
	}
}
