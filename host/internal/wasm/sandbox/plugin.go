package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/wasm/scheduler"
)

// Config is how one pipeline uses a module.
type Config struct {
	JSON     []byte
	Settings abi.Setting
	Memory   int64        // for each instance, in bytes; 0 means limit.DefaultGuestMemory
	Log      *slog.Logger // takes what the guest prints; nil discards it
	Shared   bool         // the module is trusted to serve other Plugins from the same instances

	CPUWeight int     // 0 means limit.DefaultCPUWeight
	CPUMax    float64 // in cores; 0 is no cap
}

// ConfigError is a plugin's refusal of its config.
type ConfigError struct {
	Pointer string // the JSON Pointer of the value at fault, or empty
	Message string
}

func (e *ConfigError) Error() string {
	if e.Pointer == "" {
		return "plugin config: " + e.Message
	}
	return "plugin config at " + e.Pointer + ": " + e.Message
}

// Plugin is a module with a config. It is safe for concurrent use.
type Plugin struct {
	caller
	module *Module
	pool   *pool
	share  *scheduler.Share
	shared bool   // other Plugins may use the instances of its pool
	config []byte // the configure request
	close  func()

	described            bool // set, with the next two, before Open returns
	fingerprint, summary string

	health [len(operations)]health
}

// Open configures the module. The Plugin is closed when ctx ends, which also
// ends its running calls. If the plugin refuses the config, the error is a *ConfigError.
func (m *Module) Open(ctx context.Context, c Config) (*Plugin, error) {
	c.Memory = cmp.Or(c.Memory, limit.DefaultGuestMemory)
	if c.Memory < m.memory || c.Memory > limit.GuestMemory {
		return nil, fmt.Errorf("open plugin: limits.memory is %s, and must be between the %s that the plugin starts with and %s",
			humanize.MemorySize(c.Memory), humanize.MemorySize(m.memory), humanize.MemorySize(limit.GuestMemory))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	p := &Plugin{
		caller: caller{ctx: ctx, log: newGuestLog(c.Log), traps: new(atomic.Uint64)},
		module: m,
		pool:   m.join(&c),
		shared: c.Shared,
		config: (&abi.Config{Settings: c.Settings, JSON: c.JSON}).Append(nil),
	}
	var suspended *atomic.Bool
	if c.Shared {
		suspended = &p.pool.suspended
	}
	p.share = m.runtime.scheduler.NewShare(cmp.Or(c.CPUWeight, limit.DefaultCPUWeight), suspended)
	unwatch := context.AfterFunc(m.runtime.ctx, func() { cancel(ErrClosed) })
	p.close = sync.OnceFunc(func() {
		cancel(ErrClosed)
		unwatch()
		m.leave(p.pool, &c)
		p.share.Close()
	})
	context.AfterFunc(ctx, p.close)

	l, err := p.lease()
	if err == nil {
		_, err = l.prepare()
		l.end()
	}
	if err != nil {
		p.Close()
		if refusal, ok := errors.AsType[*ConfigError](err); ok {
			return nil, refusal
		}
		return nil, fmt.Errorf("open plugin: %w", err)
	}
	p.share.SetCap(c.CPUMax) // only now, so that a low cap does not hold up whoever opens it
	return p, nil
}

// Module returns what the Plugin was opened from.
func (p *Plugin) Module() *Module { return p.module }

// Fingerprint is equal for configs under which keys and accumulators mean the same.
func (p *Plugin) Fingerprint() string { return p.fingerprint }

// Summary is the plugin's sentence on what it computes.
func (p *Plugin) Summary() string { return p.summary }

// Close ends running calls and frees the instances that no other Plugin shares.
func (p *Plugin) Close() { p.close() }

// lease is a turn, a slot of a Plugin's pool, and the instance that fills it for now.
type lease struct {
	*Plugin
	caller   caller // the Plugin's, with the turn
	instance *instance
	fresh    bool // the instance was made for this lease, and has seen no item
}

func (p *Plugin) lease() (lease, error) {
	if p.ctx.Err() != nil {
		return lease{}, context.Cause(p.ctx)
	}
	if err := p.module.runtime.enter(); err != nil {
		return lease{}, err
	}
	l := lease{Plugin: p, caller: p.caller}
	l.caller.cpu = p.share.NewCall()
	err := l.begin()
	if err != nil {
		l.caller.cpu.Finish()
		p.module.runtime.running.Done()
	}
	return l, err
}

// begin waits in an order that holds up no other Plugin: with a shared slot
// nobody waits for a turn, and with a turn nobody waits for a private slot.
func (l *lease) begin() (err error) {
	if err := l.share.AwaitCap(l.ctx); err != nil {
		return err
	}
	cpu := l.caller.cpu
	if l.shared {
		if err = cpu.Start(l.ctx); err == nil {
			l.instance, err = l.pool.acquire(l.ctx)
			cpu.ResetTimer()
		}
	} else if l.instance, err = l.pool.acquire(l.ctx); err == nil {
		if err = cpu.Start(l.ctx); err != nil {
			l.pool.release(l.instance)
		}
	}
	return err
}

func (l *lease) end() {
	l.pool.release(l.instance)
	l.caller.cpu.Finish()
	l.module.runtime.running.Done()
}

func (l *lease) discard() {
	l.instance.close()
	l.instance = nil
}

// prepare gives the lease an instance that holds the config, and returns its handle.
func (l *lease) prepare() (handle uint32, err error) {
	if l.instance != nil {
		if err = l.releaseClosed(); err == nil {
			handle, err = l.configure()
		}
		// The config is judged once, by Open. Any other failure of a used
		// instance may be due to its past.
		if _, refused := errors.AsType[*ConfigError](err); err == nil || refused && !l.described {
			return handle, err
		}
		l.discard()
	}
	if l.instance, err = l.module.instantiate(&l.caller, l.pool.memory); err != nil {
		return 0, err
	}
	l.fresh = true
	if handle, err = l.configure(); err != nil {
		l.discard()
	}
	return handle, err
}

func (l *lease) configure() (uint32, error) {
	in := l.instance
	if handle, ok := in.handles[l.Plugin]; ok {
		return handle, nil
	}
	if len(in.free) == 0 {
		in.free = append(in.free, uint32(len(in.handles)+1))
	}
	handle := in.free[len(in.free)-1]
	reply, err := in.callOne(&l.caller, abi.OpConfigure, handle, l.config)
	if err != nil {
		return 0, fmt.Errorf("configure: %w", err)
	}
	if reply.Status != abi.StatusOK {
		return 0, &ConfigError{Pointer: printable(reply.Pointer), Message: printable(reply.Body)}
	}
	var c abi.Configured
	switch frame, _, ok := abi.Next(reply.Body); {
	case !ok || !c.Decode(frame):
		return 0, errors.New("configure: the reply holds no fingerprint")
	case len(c.Fingerprint) > limit.PipelineBytes:
		return 0, fmt.Errorf("configure: the fingerprint is longer than %d bytes", limit.PipelineBytes)
	case !l.described:
		l.described, l.fingerprint, l.summary = true, string(c.Fingerprint), printable(c.Summary)
	case l.fingerprint != string(c.Fingerprint):
		return 0, errors.New("configure: the same config gave another fingerprint")
	}
	in.handles[l.Plugin], in.free = handle, in.free[:len(in.free)-1]
	return handle, nil
}

// releaseClosed frees what a shared instance holds for Plugins that are gone.
func (l *lease) releaseClosed() error {
	in, departures := l.instance, l.pool.departures.Load()
	if in.departures == departures {
		return nil
	}
	in.departures = departures
	for p, handle := range in.handles {
		if p.ctx.Err() == nil {
			continue
		}
		if _, err := in.callOne(&l.caller, abi.OpRelease, handle, emptyFrame); err != nil {
			return err
		}
		delete(in.handles, p)
		in.free = append(in.free, handle)
	}
	return nil
}

// NewTraps returns how many calls have cost an instance since it was last asked.
func (p *Plugin) NewTraps() uint64 { return p.traps.Swap(0) }
