package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Pause makes a pipeline take a checkpoint and read no further.
func (h *Host) Pause(ctx context.Context, name string) error {
	return retryForRoom(ctx, func() error {
		err := h.Definitions.Edit(ctx, name, func(d *stored.Definition) error {
			d.Paused = true
			return nil
		})
		if errors.Is(err, jetstream.ErrStorageFull) {
			return errors.Join(err, h.removeFallbacks(ctx, name))
		}
		return err
	})
}

// Resume starts a pipeline that is paused or stopped. With force, one that has stopped so as
// not to lose or repeat anything goes on all the same, and the warnings say what that costs.
func (h *Host) Resume(ctx context.Context, name string, force bool) (warnings []string, err error) {
	err = h.Definitions.Edit(ctx, name, func(d *stored.Definition) error {
		halted := map[string]uint64{}
		warnings = nil
		for _, key := range d.Keys() {
			state, _, err := h.States.Read(ctx, key)
			if err != nil {
				return err
			}
			if state.Stop == nil {
				continue
			}
			halted[key] = state.Stop.Epoch
			if cost := costOfForce(name, state.Stop.Err()); force && !slices.Contains(warnings, cost) {
				warnings = append(warnings, cost)
			}
		}
		d.Paused, d.Resume = false, nil
		switch {
		case len(halted) > 0:
			d.Resume = &stored.ResumeRequest{Epochs: halted, Force: force}
		case force:
			return refusal.Errorf("%s has not stopped over lost input or results, so there is nothing to force. "+
				"If its plugin or config is at fault, apply the fix, which goes on with the open windows; `wasmark status %[1]s` says more", name)
		}
		return nil
	})
	return warnings, err
}

// costOfForce is a halt's way on, for someone who has chosen force over a reset.
func costOfForce(name string, halt *fatal.Error) string {
	return strings.NewReplacer("; "+fatal.OrReset, "", "resume NAME", "resume "+name).Replace(halt.Remedy)
}

// Redrive has a pipeline handle once more the records that it has rejected so
// far. It is done when the pipeline's status has reached the time returned.
func (h *Host) Redrive(ctx context.Context, name string) (through int64, err error) {
	err = h.Definitions.Edit(ctx, name, func(d *stored.Definition) error {
		p, err := d.Pipeline()
		switch {
		case err != nil:
			return err
		case p.Rejected.Subject == "":
			return refusal.Errorf("%s has no `rejected.subject`, so its rejected records were not kept; `wasmark apply --reset` reads its source again", name)
		case d.Paused:
			return refusal.Errorf("%s is paused: run `wasmark resume %[1]s` first", name)
		}
		sink, err := h.Broker.Info(ctx, p.Sink.Stream)
		if errors.Is(err, jetstream.ErrNoStream) {
			return refusal.Errorf("%s has rejected nothing: its sink stream %s does not exist yet", name, p.Sink.Stream)
		}
		d.Redrive = max(d.Redrive, sink.Now)
		through = d.Redrive
		return err
	})
	return through, err
}

// Pipelines returns the definition of every pipeline, by name.
func (h *Host) Pipelines() []*stored.Definition {
	all := h.PipelinesUnsorted()
	slices.SortFunc(all, func(a, b *stored.Definition) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// PipelinesUnsorted is Pipelines for a caller who runs at each of thousands of applies.
func (h *Host) PipelinesUnsorted() []*stored.Definition {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]*stored.Definition, 0, len(h.view.pipelines))
	for _, p := range h.view.pipelines {
		if p.exists() {
			all = append(all, p.def)
		}
	}
	return all
}

// parse shares with the view the spec that a pipeline has now.
func (h *Host) parse(name, text string) (*spec.Pipeline, error) {
	d := &stored.Definition{Name: name, Spec: text}
	h.mu.Lock()
	if p := h.view.pipelines[name]; p.exists() && p.def.Spec == text {
		d = p.def
	}
	h.mu.Unlock()
	return d.Pipeline()
}

// Readers names the pipelines that have a pipeline as their source.
func (h *Host) Readers(name string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var readers []string
	for reader, p := range h.view.pipelines {
		if !p.exists() {
			continue
		}
		if _, reads := p.def.Upstreams[name]; reads {
			readers = append(readers, reader)
		}
	}
	slices.Sort(readers)
	return readers
}

// Runner returns this host's run of a pipeline or a shard, or nil.
func (h *Host) Runner(key string) *runner.Runner {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.slots[key]; s != nil {
		return s.runner
	}
	return nil
}
