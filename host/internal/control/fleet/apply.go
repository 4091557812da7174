package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// ApplyOptions say how to apply a pipeline.
type ApplyOptions struct {
	Reset    bool
	From     time.Time
	Cascade  bool    // with Reset: the pipelines that read this one start over too
	Expected *uint64 // the revision that the change is meant for; 0 for a new pipeline
	// Vet, if set, may refuse a change that would otherwise be stored.
	Vet     func(context.Context, *spec.File) error
	DryRun  bool     // store nothing
	Pending []string // with DryRun: the source pipelines that would be applied first
}

// Applied is what an apply did, or would do.
type Applied struct {
	definitions.Change
	Cascaded []string // the pipelines that started over with it
	Warnings []string // what the change costs, or does not do
}

// Apply stores a pipeline and its plugin. One of the hosts then runs it.
// wasm is the module that plugin.ref stands for, or nil if that is built in or in the registry.
func (h *Host) Apply(ctx context.Context, f *spec.File, wasm []byte, o ApplyOptions) (a Applied, err error) {
	if err := errors.Join(f.CheckServe(), h.checkSink(f)); err != nil {
		return a, err
	}
	if wasm == nil {
		if wasm, err = h.resolve(ctx, f); err != nil {
			return a, err
		}
	}
	c, err := h.candidate(ctx, f, wasm)
	if err == nil {
		err = h.catchUp(ctx)
	}
	if err != nil {
		return a, err
	}
	apply := definitions.ApplyOptions{Reset: o.Reset, From: o.From, Readers: h.Readers(f.Name), Cascade: o.Cascade, Expected: o.Expected}
	// Planning first keeps the module of a refused change out of the registry.
	a.Change, err = h.Definitions.Plan(ctx, c, apply, o.Pending)
	if a.Migrates && a.Before.Revision > 1 && h.checkpointedAs(ctx, a.Before, c.Fingerprint) {
		c.Checkpointed = true
		a.Change, err = h.Definitions.Plan(ctx, c, apply, o.Pending)
	}
	if err == nil && o.Vet != nil && a.Outcome != definitions.Unchanged {
		err = o.Vet(ctx, f)
	}
	if err != nil {
		return a, err
	}
	a.Warnings = h.Definitions.Warnings(ctx, a.Change)
	if a.Outcome == definitions.Reset {
		a.Cascaded = h.downstream(f.Name)
		a.Warnings = append(a.Warnings, h.cascadeWarnings(ctx, a.Cascaded)...)
	}
	if o.DryRun {
		return a, nil
	}
	if err := h.storeModule(ctx, c.Digest, wasm); err != nil {
		return a, err
	}
	if a.Change, err = h.Definitions.Apply(ctx, c, apply); err != nil {
		return a, err
	}
	// Again, in case it was deleted just before the definition came to need it.
	if err := h.Plugins.KeepModule(ctx, c.Digest, wasm); err != nil {
		return a, err
	}
	for _, name := range a.Cascaded {
		if err := h.startOver(ctx, name); err != nil {
			// Its faults have no place in the caller's file.
			return a, refusal.Errorf("%s was reset, but not %s, which is downstream: %s", f.Name, name, err.Error())
		}
	}
	return a, nil
}

// storeModule stores a plugin. If this host has lately stored or fetched it, it only checks that it is still there.
func (h *Host) storeModule(ctx context.Context, digest string, wasm []byte) error {
	if _, err := h.modules.get(digest, func() ([]byte, error) { return wasm, h.Plugins.PutModule(ctx, wasm) }); err != nil {
		return err
	}
	if held, err := h.Plugins.HasModule(ctx, digest); held || err != nil {
		return err
	}
	return h.Plugins.PutModule(ctx, wasm)
}

// checkpointedAs reports whether the newest checkpoint of a pipeline, or of each of its shards, can be read and has a fingerprint.
func (h *Host) checkpointedAs(ctx context.Context, d *stored.Definition, fingerprint string) bool {
	for _, key := range d.Keys() {
		state, _, err := h.States.Read(ctx, key)
		if err != nil || state.Generation != d.Generation || len(state.Checkpoints) == 0 {
			return false
		}
		data, err := h.States.Objects.Get(ctx, state.Checkpoints[0].Object)
		if err != nil {
			return false
		}
		if c, err := stored.DecodeCheckpoint(data); err != nil || !abi.Compatible(string(c.Fingerprint), fingerprint) {
			return false
		}
	}
	return true
}

// checkSink keeps a sink's private subjects, _wasmark.STREAM.>, apart from the hosts' own.
func (h *Host) checkSink(f *spec.File) error {
	if f.Sink.Stream == h.Prefix || h.Owns(f.Sink.Stream) {
		return f.Errorf("/sink/stream", "sink.stream: the hosts use the name %s themselves; choose another, such as RESULTS", f.Sink.Stream)
	}
	return nil
}

// Owns reports whether a stream is one of the hosts' own.
func (h *Host) Owns(stream string) bool {
	return stream == h.Definitions.Table.Stream || stream == h.Plugins.Objects.Stream
}

// resolve never reads a file, since the pipeline may come from anyone who can reach the API.
func (h *Host) resolve(ctx context.Context, f *spec.File) (wasm []byte, err error) {
	ref := f.Plugin.Ref
	if _, local := loader.LocalPath(ref, ""); local {
		err = fmt.Errorf("a host reads no file for a caller: send %s with the pipeline, as `wasmark apply` does, or push it and refer to NAME@VERSION", ref)
	} else if !pluginstore.IsStored(ref) {
		wasm, _, err = loader.Resolve(ref, "", nil)
	} else if _, wasm, err = h.Plugin(ctx, ref); !errors.Is(err, pluginstore.ErrNoPlugin) {
		return wasm, err
	}
	if err != nil {
		return nil, f.Errorf("/plugin/ref", "plugin.ref: %w", err)
	}
	return wasm, nil
}

// candidate has the plugin check the config.
func (h *Host) candidate(ctx context.Context, f *spec.File, wasm []byte) (*definitions.Candidate, error) {
	plugin, err := loader.Open(ctx, h.Runtime, f, h.pluginOptions(&f.Pipeline, wasm))
	if err != nil {
		return nil, err
	}
	defer plugin.Close()
	module := plugin.Module()
	return &definitions.Candidate{
		File: f, Digest: module.Digest(), Fingerprint: plugin.Fingerprint(), Summary: plugin.Summary(),
		Migrates: module.Features()&abi.FeatureMigrate != 0,
	}, nil
}

// downstream names all that reads a pipeline, however indirectly, each after those that it reads.
func (h *Host) downstream(name string) []string {
	var order []string
	seen := map[string]bool{name: true}
	var visit func(string)
	visit = func(upstream string) {
		for _, reader := range h.Readers(upstream) {
			if !seen[reader] {
				seen[reader] = true
				visit(reader)
				order = append(order, reader)
			}
		}
	}
	visit(name)
	slices.Reverse(order)
	return order
}

// cascadeWarnings is for the streams that pipelines downstream read beside their source pipelines.
func (h *Host) cascadeWarnings(ctx context.Context, names []string) (warnings []string) {
	for _, name := range names {
		d, err := h.Definitions.Get(ctx, name)
		if err != nil {
			continue // resetting it meets the same error
		}
		d.Generation, d.From = d.Generation+1, time.Time{}
		for _, warning := range h.Definitions.RereadWarnings(ctx, d) {
			warnings = append(warnings, fmt.Sprintf("for %s, which is downstream, %s", name, warning))
		}
	}
	return warnings
}

// startOver resets one pipeline as it is stored.
func (h *Host) startOver(ctx context.Context, name string) error {
	d, err := h.Definitions.Get(ctx, name)
	if err != nil {
		return err
	}
	f, err := storedFile(d)
	if err != nil {
		return err
	}
	c := &definitions.Candidate{File: f, Digest: d.Plugin, Fingerprint: string(d.Fingerprint), Summary: d.Summary}
	_, err = h.Definitions.Apply(ctx, c, definitions.ApplyOptions{Reset: true, Expected: &d.Revision})
	return err
}

func storedFile(d *stored.Definition) (*spec.File, error) {
	p, err := d.Pipeline()
	if err != nil {
		return nil, err
	}
	return &spec.File{Pipeline: *p, Path: fmt.Sprintf("revision %d of %s", d.Revision, d.Name)}, nil
}

// Rollback applies an earlier revision's spec and plugin as a new revision. 0 is the one before the current.
func (h *Host) Rollback(ctx context.Context, name string, revision uint64, o ApplyOptions) (Applied, error) {
	current, err := h.Definitions.Get(ctx, name)
	if err != nil {
		return Applied{}, err
	}
	if revision == 0 {
		revision = current.Revision - 1
	}
	if o.Expected == nil {
		o.Expected = &current.Revision
	}
	d, err := h.Definitions.Revision(ctx, name, revision)
	if err != nil {
		return Applied{}, err
	}
	f, err := storedFile(d)
	if err != nil {
		return Applied{}, err
	}
	_, wasm, err := h.Plugin(ctx, d.Plugin)
	if errors.Is(err, pluginstore.ErrNoPlugin) {
		err = refusal.Errorf("%s needs plugin %s (%s), which has been deleted: push it again", f.Path, f.Plugin.Ref, d.Plugin)
	}
	if err != nil {
		return Applied{}, err
	}
	a, err := h.Apply(ctx, f, wasm, o)
	if _, placed := errors.AsType[*spec.Error](err); placed {
		err = refusal.Errorf("%s", err.Error()) // its place is in no file of the caller's
	}
	return a, err
}
