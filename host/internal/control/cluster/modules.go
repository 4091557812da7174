package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// openPlugin opens the stored plugin that has a digest.
func (h *Host) openPlugin(ctx context.Context, digest string, p *spec.Pipeline) (runner.Plugin, error) {
	wasm, err := h.modules.get(digest, func() ([]byte, error) { return h.Plugins.Module(ctx, digest) })
	if err != nil {
		return nil, err
	}
	o := h.PluginOptions(p, wasm)
	o.Digest = digest
	plugin, err := loader.Open(h.ctx, h.Runtime, &spec.File{Pipeline: *p, Path: p.Name}, o)
	if err != nil {
		return nil, errors.Join(context.Cause(h.ctx), &fatal.Error{
			Cause: err.Error(), Remedy: "mend the plugin or its config, and apply the pipeline again",
		})
	}
	return plugin, nil
}

// PluginOptions returns the options with which this host opens a pipeline's plugin.
func (h *Host) PluginOptions(p *spec.Pipeline, wasm []byte) loader.Options {
	return loader.Options{Arrival: true, Log: h.Log.With("pipeline", p.Name), Wasm: wasm, Builtin: isBuiltin(p)}
}

func isBuiltin(p *spec.Pipeline) bool { return strings.HasPrefix(p.Plugin.Ref, "builtin:") }

// StoreModule stores a plugin. If the plugin is in the cache, it only checks that the stream still has it.
func (h *Host) StoreModule(ctx context.Context, digest string, wasm []byte) error {
	if _, err := h.modules.get(digest, func() ([]byte, error) { return wasm, h.Plugins.PutModule(ctx, wasm) }); err != nil {
		return err
	}
	if held, err := h.Plugins.HasModule(ctx, digest); held || err != nil {
		return err
	}
	return h.Plugins.PutModule(ctx, wasm)
}

// Plugin finds name@version or a digest in the registry, and returns it with its bytes.
func (h *Host) Plugin(ctx context.Context, ref string) (pluginstore.Plugin, []byte, error) {
	p, err := h.Plugins.Lookup(ctx, ref)
	if err != nil {
		return p, nil, err
	}
	wasm, err := h.modules.get(p.Digest, func() ([]byte, error) { return h.Plugins.Module(ctx, p.Digest) })
	return p, wasm, err
}

// restorePlugins stores again each lost plugin that a pipeline needs, if this host has its bytes. Otherwise it logs the
// loss.
func (h *Host) restorePlugins(ctx context.Context) error {
	users := map[string][]*stored.Definition{}
	for _, d := range h.Pipelines() {
		users[d.Plugin] = append(users[d.Plugin], d)
	}
	for digest, pipelines := range users {
		held, err := h.Plugins.HasModule(ctx, digest)
		if err != nil {
			return err
		}
		if held {
			continue
		}
		wasm := h.modules.cached(digest)
		i := slices.IndexFunc(pipelines, func(d *stored.Definition) bool { return isBuiltin(d.PipelineOrStub()) })
		if wasm == nil && i >= 0 {
			wasm, _, _ = loader.Resolve(pipelines[i].PipelineOrStub().Plugin.Ref, "", nil) // the digest is checked below
		}
		if pluginstore.Digest(wasm) != digest {
			h.Log.Error("a plugin has been lost", "plugin", digest, "pipeline", pipelines[0].Name, "pipelines", len(pipelines),
				"way_on", "push it or apply the pipeline's file again, or its pipelines cannot start again")
			continue
		}
		if err := h.Plugins.PutModule(ctx, wasm); err != nil {
			return err
		}
		h.Log.Info("a lost plugin is stored again", "plugin", digest)
	}
	return nil
}
