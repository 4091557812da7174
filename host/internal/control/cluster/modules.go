package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/pluginlog"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// Modules stores, fetches and opens plugin modules for a host, through its cache.
type Modules struct {
	hostCtx    context.Context // ends when the host stops
	plugins    pluginstore.Store
	runtime    *sandbox.Runtime
	log        *slog.Logger
	pluginLogs *pluginlog.Logs
	cache      moduleCache
}

// open opens the stored plugin that has a digest.
func (m *Modules) open(ctx context.Context, digest string, p *spec.Pipeline) (runner.Plugin, error) {
	wasm, err := m.cache.get(digest, func() ([]byte, error) { return m.plugins.Module(ctx, digest) })
	if err != nil {
		return nil, err
	}
	o := m.LoaderOptions(p, wasm)
	o.Digest, o.Log = digest, m.pluginLogs.Tee(p.Name, o.Log)
	plugin, err := loader.Open(m.hostCtx, m.runtime, &spec.File{Pipeline: *p, Path: p.Name}, o)
	if err != nil {
		return nil, errors.Join(context.Cause(m.hostCtx), &fatal.Error{
			Cause: err.Error(), Remedy: "mend the plugin or its config, and apply the pipeline again",
		})
	}
	return plugin, nil
}

// LoaderOptions returns the options with which this host opens a pipeline's plugin.
func (m *Modules) LoaderOptions(p *spec.Pipeline, wasm []byte) loader.Options {
	return loader.Options{Arrival: true, Log: m.log.With("pipeline", p.Name), Wasm: wasm, Builtin: isBuiltin(p)}
}

func isBuiltin(p *spec.Pipeline) bool { return strings.HasPrefix(p.Plugin.Ref, "builtin:") }

// Store stores a plugin. If the plugin is in the cache, it only checks that the stream still has it.
func (m *Modules) Store(ctx context.Context, digest string, wasm []byte) error {
	if _, err := m.cache.get(digest, func() ([]byte, error) { return wasm, m.plugins.PutModule(ctx, wasm) }); err != nil {
		return err
	}
	if held, err := m.plugins.HasModule(ctx, digest); held || err != nil {
		return err
	}
	return m.plugins.PutModule(ctx, wasm)
}

// Find looks up name@version or a digest in the registry, and returns it with its bytes.
func (m *Modules) Find(ctx context.Context, ref string) (pluginstore.Plugin, []byte, error) {
	p, err := m.plugins.Lookup(ctx, ref)
	if err != nil {
		return p, nil, err
	}
	wasm, err := m.cache.get(p.Digest, func() ([]byte, error) { return m.plugins.Module(ctx, p.Digest) })
	return p, wasm, err
}

// restore stores again each lost plugin that one of the pipelines needs, if this host has its bytes. Otherwise it logs
// the loss.
func (m *Modules) restore(ctx context.Context, all []*stored.Definition) error {
	users := map[string][]*stored.Definition{}
	for _, d := range all {
		users[d.Plugin] = append(users[d.Plugin], d)
	}
	for digest, pipelines := range users {
		held, err := m.plugins.HasModule(ctx, digest)
		if err != nil {
			return err
		}
		if held {
			continue
		}
		wasm := m.cache.cached(digest)
		i := slices.IndexFunc(pipelines, func(d *stored.Definition) bool { return isBuiltin(d.PipelineOrStub()) })
		if wasm == nil && i >= 0 {
			wasm, _, _ = loader.Resolve(pipelines[i].PipelineOrStub().Plugin.Ref, "", nil) // the digest is checked below
		}
		if pluginstore.Digest(wasm) != digest {
			m.log.Error("a plugin has been lost", "plugin", digest, "pipeline", pipelines[0].Name, "pipelines", len(pipelines),
				"way_on", "push it or apply the pipeline's file again, or its pipelines cannot start again")
			continue
		}
		if err := m.plugins.PutModule(ctx, wasm); err != nil {
			return err
		}
		m.log.Info("a lost plugin is stored again", "plugin", digest)
	}
	return nil
}

func (m *Modules) askForFields(ctx context.Context, d *stored.Definition) ([]abi.Field, error) {
	f := &spec.File{Pipeline: *d.PipelineOrStub(), Path: d.Name}
	// A built-in plugin is asked in this host's version. The stored one may be too old to list its fields, and a config
	// keeps its meaning in every later version.
	o := m.LoaderOptions(&f.Pipeline, nil)
	if !o.Builtin {
		var err error
		_, o.Wasm, err = m.Find(ctx, d.Plugin)
		if errors.Is(err, pluginstore.ErrNoPlugin) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		o.Digest = d.Plugin
	}
	plugin, err := loader.Open(ctx, m.runtime, f, o)
	if err != nil {
		return nil, ctx.Err()
	}
	defer plugin.Close()
	return plugin.Fields(), nil
}
