package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// ApplyOptions say how to apply a pipeline.
type ApplyOptions struct {
	Reset    bool
	From     time.Time
	Cascade  bool    // with Reset: the pipelines that read this one start over too
	Expected *uint64 // the revision that the change is meant for; 0 for a new pipeline
	// Tables has the stored form of each table that is a file, by name.
	Tables map[string][]byte
	// Check, if set, may refuse a change that would otherwise be stored.
	Check   func(*spec.File) error
	DryRun  bool     // store nothing
	Pending []string // with DryRun: the source pipelines that would be applied first
}

// Applied is what an apply did, or would do.
type Applied struct {
	definitions.Change
	Cascaded []string // the pipelines that started over with it
	Warnings []string // what the change costs, or does not do

	ConfigWarnings []*spec.Error // the plugin's doubts about its config
}

// Apply stores a pipeline and its plugin. One of the hosts then runs it. wasm is the module that plugin.ref names, or nil if
// the plugin is built in or already stored.
func (b *Batch) Apply(ctx context.Context, f *spec.File, wasm []byte, o ApplyOptions) (a Applied, err error) {
	if !o.DryRun {
		o.Pending = nil
	}
	plugin, wasm, err := b.open(ctx, f, wasm, &o)
	if err != nil {
		return a, err
	}
	defer plugin.Close()
	if err := b.catchUp(ctx); err != nil {
		return a, err
	}
	a.ConfigWarnings = loader.Warnings(f, plugin)
	c := newCandidate(f, plugin)
	apply := definitions.ApplyOptions{
		Reset: o.Reset, From: o.From, Readers: b.shown(ctx, b.host.Readers(f.Name)), Cascade: o.Cascade, Expected: o.Expected,
	}
	// Plan first, so that the module of a refused change is not stored.
	a.Change, err = b.host.Definitions.Plan(ctx, c, apply, o.Pending)
	if a.Outcome == definitions.Configured {
		if err := b.checkMigration(ctx, c, plugin, a.Before); err != nil {
			return a, err
		}
		a.Change, err = b.host.Definitions.Plan(ctx, c, apply, o.Pending)
	}
	if err == nil && o.Check != nil && a.Outcome != definitions.Unchanged {
		err = o.Check(f)
	}
	if err != nil {
		return a, err
	}
	a.Warnings = b.host.Definitions.Warnings(ctx, a.Change)
	if a.Outcome == definitions.Reset {
		a.Cascaded = b.Downstream(f.Name)
		if err := b.checkCascade(ctx, a.Cascaded); err != nil {
			return Applied{}, err
		}
		a.Warnings = append(a.Warnings, b.cascadeWarnings(ctx, a.Cascaded)...)
	}
	if o.DryRun {
		return a, nil
	}
	if err := b.storeModule(ctx, c.Digest, wasm); err != nil {
		return a, err
	}
	if err := b.storeTables(ctx, f.Name, o.Tables); err != nil {
		return a, err
	}
	a.Change, err = b.host.Definitions.Apply(ctx, c, apply)
	if err != nil {
		return a, err
	}
	if len(f.Tables) > 0 && a.Outcome != definitions.Unchanged {
		b.removeUnusedTables(ctx, f.Name)
		if err := b.storeTables(ctx, f.Name, o.Tables); err != nil { // another apply may have removed them as unused
			return a, err
		}
	}
	for _, name := range a.Cascaded {
		if err := b.resetStored(ctx, name); err != nil {
			// Use only the error's text, because its line numbers do not refer to the caller's file.
			return a, refusal.Errorf("%s was reset, but not %s, which is downstream: %s", f.Name, name, err.Error())
		}
	}
	return a, nil
}

// open checks a pipeline by itself, and opens its plugin. It also returns the plugin's module.
func (s *Service) open(ctx context.Context, f *spec.File, wasm []byte, o *ApplyOptions) (_ *sandbox.Plugin, _ []byte, err error) {
	if err := errors.Join(f.CheckServe(), s.checkSink(f)); err != nil {
		return nil, nil, err
	}
	if err := s.checkScope(ctx, f, o.Pending); err != nil {
		return nil, nil, err
	}
	if err := s.setDigests(ctx, f, o.Tables); err != nil {
		return nil, nil, err
	}
	if wasm == nil {
		wasm, err = s.resolve(ctx, f)
		if err != nil {
			return nil, nil, err
		}
	}
	plugin, err := loader.Open(ctx, s.host.Runtime, f, s.host.Modules.LoaderOptions(&f.Pipeline, wasm))
	return plugin, wasm, err
}

// checkSink refuses a sink stream whose private subjects, _wasmark.STREAM.>, would overlap those of the hosts.
func (s *Service) checkSink(f *spec.File) error {
	if f.Sink.Stream == s.host.Prefix || s.host.Owns(f.Sink.Stream) {
		return f.Errorf("/sink/stream", "sink.stream: the hosts use the name %s themselves; choose another, such as RESULTS", f.Sink.Stream)
	}
	return nil
}

// resolve returns the module for f's plugin.ref. It never reads a file, because the pipeline may come from anyone who can
// reach the API.
func (s *Service) resolve(ctx context.Context, f *spec.File) (wasm []byte, err error) {
	ref := f.Plugin.Ref
	if _, local := loader.LocalPath(ref, ""); local {
		err = fmt.Errorf("a host reads no file for a caller: send %s with the pipeline, as `wasmark apply` does, "+
			"or push it and refer to NAME@VERSION", ref)
	} else if !pluginstore.IsStored(ref) {
		wasm, _, err = loader.Resolve(ref, "", nil)
	} else {
		_, wasm, err = s.host.Modules.Find(ctx, ref)
		if !errors.Is(err, pluginstore.ErrNoPlugin) {
			return wasm, err
		}
	}
	if err != nil {
		return nil, f.Errorf("/plugin/ref", "plugin.ref: %w", err)
	}
	return wasm, nil
}

func newCandidate(f *spec.File, plugin *sandbox.Plugin) *definitions.Candidate {
	module := plugin.Module()
	return &definitions.Candidate{
		File: f, Digest: module.Digest(), Fingerprint: plugin.Fingerprint(), Summary: plugin.Summary(),
		Migrates: module.Features()&abi.FeatureMigrate != 0,
	}
}

func storedFile(d *stored.Definition) (*spec.File, error) {
	p, err := d.Pipeline()
	if err != nil {
		return nil, err
	}
	return &spec.File{Pipeline: *p, Path: fmt.Sprintf("revision %d of %s", d.Revision, d.Name)}, nil
}
