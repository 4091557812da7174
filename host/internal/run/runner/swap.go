package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Warm gets the plugin ready before Run, while the run that this one replaces
// still gives results. Run or Discard must follow.
func (r *Runner) Warm(ctx context.Context) {
	p, err := r.host.Parse(r.def.Name, r.def.Spec)
	if err != nil || r.def.Paused || r.def.Deleted {
		return
	}
	r.pipeline = p
	if plugin, err := r.host.Open(ctx, r.def.Plugin, p); err == nil { // otherwise Run meets the fault again
		r.plugin = plugin
	}
}

// Discard frees what Warm holds.
func (r *Runner) Discard() {
	if r.plugin != nil {
		r.plugin.Close()
		r.plugin = nil
	}
}

// open opens a plugin, and waits for as long as stoppable lasts if it cannot be fetched.
func (r *Runner) open(stoppable context.Context, digest string, p *spec.Pipeline) (plugin Plugin, err error) {
	err = r.retrier.Do(stoppable, "load the plugin", func() (err error) {
		plugin, err = r.host.Open(stoppable, digest, p)
		return err
	})
	return plugin, err
}

// wanted returns the plugin of the definition, which stays open until Run ends.
func (r *Runner) desiredPlugin(stoppable context.Context) (_ Plugin, err error) {
	if r.plugin == nil {
		r.plugin, err = r.open(stoppable, r.def.Plugin, r.pipeline)
	}
	return r.plugin, err
}

// changed reports whether c is to move to another spec or plugin.
func (r *Runner) changed(c *stored.Checkpoint) bool {
	return !r.swapFailed && (c.Spec != r.def.Spec || c.Plugin != r.def.Plugin)
}

// swap moves c to the definition's spec and plugin. If they cannot take its
// state, c stays as it is, and the pipeline runs on as it was.
func (r *Runner) swap(ctx context.Context, c *stored.Checkpoint) error {
	plugin, err := r.desiredPlugin(ctx)
	state := c.Engine
	if err == nil && len(state) > 0 && !abi.Compatible(plugin.Fingerprint(), string(c.Fingerprint)) {
		state, err = r.migrate(plugin, c)
	}
	switch {
	case err == nil:
		c.Spec, c.Plugin, c.Fingerprint, c.Engine = r.def.Spec, r.def.Plugin, []byte(plugin.Fingerprint()), state
		c.Revision = r.def.Revision
		return nil
	case ctx.Err() != nil || c.Spec == "":
		return err
	}
	r.swapFailed = true
	r.Discard()
	r.log.Error("swap failed", "cause", err, "running_revision", c.Revision)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.SwapError, r.status.Revision = err.Error(), c.Revision
	return nil
}

func (r *Runner) migrate(plugin Plugin, c *stored.Checkpoint) ([]byte, error) {
	old, err := r.specOf(c)
	if err != nil {
		return nil, err
	}
	e, err := engine.Restore(r.pipeline, plugin, engine.Options{Rules: c.Rules, Arrival: true, Emit: noOutputs}, c.Engine)
	if err == nil {
		err = e.Migrate(c.Fingerprint, old.Plugin.Config)
	}
	if err != nil {
		return nil, fmt.Errorf("the new plugin cannot take over the open windows: %w", err)
	}
	return e.Snapshot(nil)
}

// noOutputs is Emit for an engine that is only restored to be read or converted.
func noOutputs(o *engine.Output) error {
	if o.Kind == engine.Warning {
		return nil
	}
	return errors.New("an output was given outside a run")
}

// specOf returns the pipeline that c was made under.
func (r *Runner) specOf(c *stored.Checkpoint) (*spec.Pipeline, error) {
	if c.Spec == r.def.Spec {
		return r.pipeline, nil
	}
	return r.host.Parse(r.def.Name, c.Spec)
}

// describe fills the status of a pipeline that will not run from its newest checkpoint, if it can.
func (r *Runner) describe(ctx context.Context) {
	if r.handle.State().Generation != r.def.Generation {
		return
	}
	c, err := r.load(ctx)
	if err == nil {
		_, err = r.restoreForStatus(c)
	}
	if err != nil {
		r.log.Debug("the checkpoint cannot be described", "cause", err)
	}
}

// restoreForStatus publishes the figures of a checkpoint. The execution that it returns cannot run.
func (r *Runner) restoreForStatus(c *stored.Checkpoint) (s *execution, err error) {
	s = &execution{Runner: r, from: c}
	if s.pipeline, err = r.specOf(c); err != nil {
		return nil, err
	}
	if err := s.restore(); err != nil {
		return nil, err
	}
	s.publish(true)
	return s, nil
}
