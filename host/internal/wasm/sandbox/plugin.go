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
	Pointer  string // the JSON Pointer of the value at fault, or empty
	Message  string
	Position int // the faulty byte of that value, from 1; 0 for the whole value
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

	holder *pool // for the one instance that holds accumulators; nil until it is needed, and under Runtime.mu

	*description // Open sets it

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
		p.closeHolder()
		p.share.Close()
	})
	context.AfterFunc(ctx, p.close)

	l, err := p.borrow(p.pool)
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
	p.share.SetCap(c.CPUMax) // set last, so that a low cap does not slow down opening
	return p, nil
}

// Module returns what the Plugin was opened from.
func (p *Plugin) Module() *Module { return p.module }

// Close ends running calls and frees the instances that no other Plugin shares.
func (p *Plugin) Close() { p.close() }

// borrowed is what one call holds: a core, a slot of its Plugin's pool, and the instance in that slot.
type borrowed struct {
	*Plugin
	caller   caller // the Plugin's, with this call's place in the scheduler
	pool     *pool  // the Plugin's own, or its holder
	instance *instance
	fresh    bool // the instance was made for this call, and has seen no item
}

func (p *Plugin) borrow(from *pool) (borrowed, error) {
	if p.ctx.Err() != nil {
		return borrowed{}, context.Cause(p.ctx)
	}
	if err := p.module.runtime.enter(); err != nil {
		return borrowed{}, err
	}
	l := borrowed{Plugin: p, caller: p.caller, pool: from}
	l.caller.cpu = p.share.NewCall()
	err := l.begin()
	if err != nil {
		l.caller.cpu.Finish()
		p.module.runtime.running.Done()
	}
	return l, err
}

// begin waits for a core and a slot, in an order that cannot block another Plugin.
// A call must not wait for a core while it holds a slot of a shared pool. Nor may it
// wait for a slot of a private pool while it holds a core.
func (l *borrowed) begin() (err error) {
	if err := l.share.AwaitCap(l.ctx); err != nil {
		return err
	}
	cpu := l.caller.cpu
	if l.shared && l.pool == l.Plugin.pool {
		err = cpu.Start(l.ctx)
		if err == nil {
			l.instance, err = l.pool.acquire(l.ctx)
			cpu.ResetTimer()
		}
		return err
	}
	l.instance, err = l.pool.acquire(l.ctx)
	if err != nil {
		return err
	}
	err = cpu.Start(l.ctx)
	if err != nil {
		l.pool.release(l.instance)
	}
	return err
}

func (l *borrowed) end() {
	l.pool.release(l.instance)
	l.caller.cpu.Finish()
	l.module.runtime.running.Done()
}

func (l *borrowed) discard() {
	l.instance.close()
	l.instance = nil
}

// prepare makes sure that there is an instance that holds the config, and returns the config's handle.
func (l *borrowed) prepare() (handle uint32, err error) {
	if l.instance != nil {
		err = l.releaseClosed()
		if err == nil {
			handle, err = l.configure()
		}
		// Only Open can refuse the config. Any other failure of a used instance may
		// be caused by its earlier calls, so a new instance is tried.
		if _, refused := errors.AsType[*ConfigError](err); err == nil || refused && l.description == nil {
			return handle, err
		}
		l.discard()
	}
	l.instance, err = l.module.instantiate(&l.caller, l.pool.memory)
	if err != nil {
		return 0, err
	}
	l.fresh = true
	handle, err = l.configure()
	if err != nil {
		l.discard()
	}
	return handle, err
}

func (l *borrowed) configure() (uint32, error) {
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
		return 0, &ConfigError{Pointer: printable(reply.Pointer), Message: printable(reply.Body), Position: int(reply.Position)}
	}
	var c abi.Configured
	switch frame, _, ok := abi.Next(reply.Body); {
	case !ok || !c.Decode(frame):
		return 0, errors.New("configure: the reply holds no fingerprint")
	case len(c.Fingerprint) > limit.PipelineBytes:
		return 0, fmt.Errorf("configure: the fingerprint is longer than %d bytes", limit.PipelineBytes)
	case l.description == nil:
		l.description, err = newDescription(&c)
		if err != nil {
			return 0, fmt.Errorf("configure: %w", err)
		}
	case l.fingerprint != string(c.Fingerprint):
		return 0, errors.New("configure: the same config gave another fingerprint")
	}
	in.handles[l.Plugin], in.free = handle, in.free[:len(in.free)-1]
	return handle, nil
}

// releaseClosed frees what a shared instance holds for Plugins that are gone.
func (l *borrowed) releaseClosed() error {
	in, closedPlugins := l.instance, l.pool.closedPlugins.Load()
	if in.closedPlugins == closedPlugins {
		return nil
	}
	in.closedPlugins = closedPlugins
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
