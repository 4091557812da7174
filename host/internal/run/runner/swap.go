package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Warm opens the plugin ahead of Run, while the run that this one replaces is still
// producing results. It must be followed by Run or Discard.
func (r *Runner) Warm(ctx context.Context) {
	p, err := r.host.Parse(r.def.Name, r.def.Spec)
	if err != nil || r.def.Paused || r.def.Deleted {
		return
	}
	r.desired.spec = p
	if plugin, err := r.host.Open(ctx, r.def.Plugin, p); err == nil { // Run reports any error when it tries again
		r.desired.plugin = plugin
	}
}

// Discard closes the plugin that Warm has opened.
func (r *Runner) Discard() {
	if r.desired.plugin != nil {
		r.desired.plugin.Close()
		r.desired.plugin = nil
	}
}

// open opens a plugin. If the plugin cannot be fetched, it retries until stoppable ends.
func (r *Runner) open(stoppable context.Context, digest string, p *spec.Pipeline) (plugin Plugin, err error) {
	err = r.retrier.Do(stoppable, "load the plugin", func() (err error) {
		plugin, err = r.host.Open(stoppable, digest, p)
		return err
	})
	return plugin, err
}

// desiredPlugin returns the definition's plugin, which stays open until Run returns.
func (r *Runner) desiredPlugin(stoppable context.Context) (_ Plugin, err error) {
	if r.desired.plugin == nil {
		r.desired.plugin, err = r.open(stoppable, r.def.Plugin, r.desired.spec)
	}
	return r.desired.plugin, err
}

// changed reports whether c has yet to be moved to the desired program.
func (r *Runner) changed(c *stored.Checkpoint) bool {
	return !r.swapFailed && (c.Spec != r.def.Spec || c.Plugin != r.def.Plugin)
}

// swap moves c to the desired program. If that cannot take over the state, c is left
// unchanged, the status says why, and the pipeline goes on with its old program.
func (r *Runner) swap(ctx context.Context, c *stored.Checkpoint) error {
	plugin, err := r.desiredPlugin(ctx)
	if err == nil && len(c.Engine) > 0 && !abi.Compatible(plugin.Fingerprint(), string(c.Fingerprint)) {
		err = r.migrate(ctx, plugin, c)
	}
	switch {
	case err == nil:
		c.Spec, c.Plugin, c.Fingerprint, c.Revision = r.def.Spec, r.def.Plugin, []byte(plugin.Fingerprint()), r.def.Revision
		return nil
	case ctx.Err() != nil, c.Spec == "", errors.Is(err, stored.ErrDamaged), errors.Is(err, fatal.ErrFenced):
		return err
	}
	r.swapFailed = true
	r.Discard()
	r.observer.swapFailed(err, c.Revision)
	return nil
}

// migrate gives c new segments, in which the accumulators have the format of a new plugin. It leaves c unchanged if it fails.
func (r *Runner) migrate(ctx context.Context, plugin Plugin, c *stored.Checkpoint) error {
	old, err := r.specOf(c)
	if err != nil {
		return err
	}
	e, err := r.describeEngine(c, old)
	if err != nil {
		return err
	}
	return r.handle.WriteEntries(ctx, c, func(yield func([]byte, error) bool) {
		for entries, err := range r.handle.Entries(ctx, c, nil) {
			if err == nil {
				entries, err = engine.Migrate(plugin, c.Fingerprint, old.Plugin.Config, entries, e.Expired())
				if err != nil {
					err = fmt.Errorf("the new plugin cannot take over the open windows: %w", err)
				}
			}
			if !yield(entries, err) {
				return
			}
		}
	})
}

// specOf returns the spec that c was made under.
func (r *Runner) specOf(c *stored.Checkpoint) (*spec.Pipeline, error) {
	if c.Spec == r.def.Spec {
		return r.desired.spec, nil
	}
	return r.host.Parse(r.def.Name, c.Spec)
}
