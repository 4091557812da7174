package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/runner"
	"github.com/wasmark/wasmark/host/internal/spec"
)

// ApplyOptions say how to apply a pipeline.
type ApplyOptions struct {
	Reset   bool
	From    time.Time
	Cascade bool // with Reset: the pipelines that read this one start over too
}

// Apply stores a pipeline and the module that its plugin.ref stands for. One of the hosts then runs it.
func (h *Host) Apply(ctx context.Context, f *spec.File, wasm []byte, o ApplyOptions) (registry.Outcome, error) {
	c, err := h.candidate(ctx, f, wasm)
	if err != nil {
		return "", err
	}
	readers := h.Readers(f.Name)
	apply := registry.ApplyOptions{Reset: o.Reset, From: o.From, Readers: readers}
	if o.Reset && o.Cascade {
		apply.Readers = nil
	}
	outcome, err := h.Registry.Apply(ctx, c, apply)
	if err != nil || outcome == registry.Unchanged {
		return outcome, err
	}
	if outcome == registry.Reset {
		for _, name := range readers {
			if err := h.resetStored(ctx, name); err != nil {
				return outcome, fmt.Errorf("reset %s, which reads %s: %w", name, f.Name, err)
			}
		}
	}
	return outcome, nil
}

// candidate has the plugin check the config, and stores the module.
func (h *Host) candidate(ctx context.Context, f *spec.File, wasm []byte) (*registry.Candidate, error) {
	if err := f.CheckServe(); err != nil {
		return nil, err
	}
	plugin, err := registry.Open(ctx, h.Runtime, f, h.pluginOptions(&f.Pipeline, wasm))
	if err != nil {
		return nil, err
	}
	defer plugin.Close()
	c := &registry.Candidate{File: f, Digest: registry.Digest(wasm), Fingerprint: plugin.Fingerprint(), Summary: plugin.Summary()}
	_, err = h.modules.get(c.Digest, func() ([]byte, error) { return wasm, h.Registry.PutModule(ctx, wasm) })
	return c, err
}

func (h *Host) resetStored(ctx context.Context, name string) error {
	d, err := h.Registry.Get(ctx, name)
	if err != nil {
		return err
	}
	files, err := spec.Parse(name, []byte(d.Spec))
	if err != nil {
		return err
	}
	wasm, err := h.modules.get(d.Plugin, func() ([]byte, error) { return h.Registry.Module(ctx, d.Plugin) })
	if err == nil {
		_, err = h.Apply(ctx, files[0], wasm, ApplyOptions{Reset: true, Cascade: true})
	}
	return err
}

// Pause makes a pipeline take a checkpoint and read no further.
func (h *Host) Pause(ctx context.Context, name string) error {
	return h.Registry.Edit(ctx, name, func(d *registry.Definition) error {
		d.Paused = true
		return nil
	})
}

// Resume starts a pipeline that is paused or stopped. With force, one that has
// stopped so as not to lose or repeat anything goes on all the same.
func (h *Host) Resume(ctx context.Context, name string, force bool) error {
	return h.Registry.Edit(ctx, name, func(d *registry.Definition) error {
		state, _, err := h.States.Read(ctx, name)
		switch d.Paused, d.Answer = false, nil; {
		case err != nil:
			return err
		case state.Stop != nil:
			d.Answer = &registry.Answer{Epoch: state.Stop.Epoch, Force: force}
		case force:
			return fmt.Errorf("%s has not stopped over lost input or results, so there is nothing to force", name)
		}
		return nil
	})
}

// Delete removes a pipeline and its state. Its results stay in the sink.
func (h *Host) Delete(ctx context.Context, name string) error {
	if readers := h.Readers(name); len(readers) > 0 {
		return fmt.Errorf("%s cannot be deleted while %s read from it", name, strings.Join(readers, ", "))
	}
	return h.Registry.Edit(ctx, name, func(d *registry.Definition) error {
		d.Deleted = true
		return nil
	})
}

// Redrive has a pipeline handle once more the records that it has rejected so far.
func (h *Host) Redrive(ctx context.Context, name string) error {
	return h.Registry.Edit(ctx, name, func(d *registry.Definition) error {
		p, err := d.Pipeline()
		if err != nil {
			return err
		}
		if p.Rejected.Subject == "" {
			return errors.New(name + " has no `rejected.subject`, so its rejected records were not kept")
		}
		sink, err := h.Broker.Info(ctx, p.Sink.Stream)
		d.Redrive = max(d.Redrive, sink.Now)
		return err
	})
}

// Placed is a pipeline and the host that holds it, which is "" while none does.
type Placed struct {
	*registry.Definition
	Host string
}

// Pipelines returns every pipeline, by name.
func (h *Host) Pipelines() []Placed {
	h.mu.Lock()
	defer h.mu.Unlock()
	var all []Placed
	for _, name := range slices.Sorted(maps.Keys(h.view.pipelines)) {
		if e := h.view.pipelines[name]; e.def != nil && !e.def.Deleted {
			all = append(all, Placed{e.def, h.holder(e)})
		}
	}
	return all
}

// Readers names the pipelines that have a pipeline as their source.
func (h *Host) Readers(name string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var readers []string
	for reader, e := range h.view.pipelines {
		if e.def == nil || e.def.Deleted {
			continue
		}
		if _, reads := e.def.Upstreams[name]; reads {
			readers = append(readers, reader)
		}
	}
	slices.Sort(readers)
	return readers
}

// Runner returns this host's run of a pipeline, or nil.
func (h *Host) Runner(name string) *runner.Runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.slots[name]; s != nil {
		return s.runner
	}
	return nil
}
