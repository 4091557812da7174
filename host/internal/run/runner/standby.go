package runner

import (
	"context"
	"sync/atomic"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// standbyPlugin is a checkpoint's plugin with the definition's standing by.
//
// A plugin can break in the middle of a step, some of whose outputs are already
// sent. It then breaks again in every recovery, and its fix could never take
// over. So the old plugin answers for as long as it can, which gives the outputs
// that were sent, and the new one answers from then on. The hash of those
// outputs is checked as in any recovery.
type standbyPlugin struct {
	Plugin
	standby Plugin // it takes the same accumulators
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

// openPlugin sets the plugin that made the execution's checkpoint, and returns what to do when the execution is over.
func (s *execution) openPlugin(stoppable context.Context) (release func(), err error) {
	c, nothing := s.from, func() {}
	if c.Spec == s.def.Spec && c.Plugin == s.def.Plugin {
		s.plugin, err = s.desiredPlugin(stoppable)
		return nothing, err
	}
	var standby Plugin
	if s.changed(c) {
		// If it cannot be opened, the swap says so.
		if wanted, err := s.desiredPlugin(stoppable); err == nil && abi.Compatible(wanted.Fingerprint(), string(c.Fingerprint)) {
			standby = wanted
		}
	}
	old, err := s.open(stoppable, c.Plugin, s.pipeline)
	switch {
	case err == nil && standby != nil:
		s.plugin = &standbyPlugin{Plugin: old, standby: standby}
	case err == nil:
		s.plugin = old
	case standby != nil && fatal.As(err) != nil: // the old plugin is too broken to open
		s.plugin = standby
		return nothing, nil //nolint:nilerr // the new plugin stands in from the start
	default:
		return nothing, err
	}
	return old.Close, nil
}

// onStandby reports whether the definition's plugin has taken the place of the checkpoint's.
func (s *execution) onStandby() bool {
	p, ok := s.plugin.(*standbyPlugin)
	return ok && p.broken.Load()
}
