package runner

import (
	"context"
	"sync/atomic"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// standbyPlugin calls the checkpoint's plugin until that fails, and the desired plugin from then on.
//
// A plugin can fail in the middle of a step when some of the step's outputs have
// been sent. It would then fail again in every recovery, and its fix could never
// take over. So the old plugin answers for as long as it can, which reproduces the
// outputs that were sent, and the new one finishes the step. The digest of those
// outputs is checked as in any recovery.
type standbyPlugin struct {
	Plugin
	standby Plugin // uses the same accumulator format
	broken  atomic.Bool
}

func (p *standbyPlugin) Call(op abi.Op, request, reply []byte) ([]byte, error) {
	if !p.broken.Load() {
		if replies, err := p.Plugin.Call(op, request, reply); err == nil {
			return replies, nil
		}
		p.broken.Store(true)
	}
	return p.standby.Call(op, request, reply)
}

func (p *standbyPlugin) Close() {
	p.Plugin.Close()
	p.standby.Close()
}

// callsInOrder returns an [engine.Begin] for a standbyPlugin, which makes each call only when the
// engine waits for it. The engine then cuts its calls at the same places as in the run that broke,
// but a later call cannot break the old plugin before it has answered the earlier ones.
func callsInOrder(plugin engine.Plugin) engine.Begin {
	return func(op abi.Op, request, reply []byte) func() ([]byte, error) {
		return func() ([]byte, error) { return plugin.Call(op, request, reply) }
	}
}

// usesStandby reports whether a plugin is a standbyPlugin whose standby has taken over.
func usesStandby(plugin Plugin) bool {
	p, ok := plugin.(*standbyPlugin)
	return ok && p.broken.Load()
}

// openProgram returns the program that made c, and a function to call when it is no longer needed.
func (r *Runner) openProgram(stoppable context.Context, c *stored.Checkpoint) (_ program, release func(), err error) {
	p, err := r.specOf(c)
	if err != nil {
		return program{}, nil, err
	}
	keepOpen := func() {} // the desired plugin stays open until Run returns
	if c.Spec == r.def.Spec && c.Plugin == r.def.Plugin {
		plugin, err := r.desiredPlugin(stoppable)
		return program{p, plugin}, keepOpen, err
	}
	var standby Plugin
	if r.changed(c) {
		// If the desired plugin cannot be opened, swap reports that later.
		desired, err := r.desiredPlugin(stoppable)
		if err == nil && abi.Compatible(desired.Fingerprint(), string(c.Fingerprint)) {
			standby = desired
		}
	}
	old, err := r.open(stoppable, c.Plugin, p)
	switch {
	case err == nil && standby != nil:
		return program{p, &standbyPlugin{Plugin: old, standby: standby}}, old.Close, nil
	case err == nil:
		return program{p, old}, old.Close, nil
	case standby != nil && fatal.As(err) != nil:
		return program{p, standby}, keepOpen, nil //nolint:nilerr // the old plugin cannot even be opened, so the new one replaces it
	default:
		return program{}, nil, err
	}
}
