package cluster

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/runner"
)

// moduleCacheTime is long enough for all of a host's pipelines to start from one fetch.
const moduleCacheTime = time.Minute

// moduleCache holds the bytes of the plugins that this host has recently stored or fetched, by digest.
type moduleCache struct{ fetches sync.Map }

type moduleFetch struct {
	done chan struct{} // closed once wasm and err are set
	wasm []byte
	err  error
}

// get returns a module, and calls fetch unless it is cached or being fetched. A slow fetch delays no other module.
func (m *moduleCache) get(digest string, fetch func() ([]byte, error)) ([]byte, error) {
	f := &moduleFetch{done: make(chan struct{}), err: errors.New("the fetch did not return")}
	defer close(f.done)
	for {
		found, shared := m.fetches.LoadOrStore(digest, f)
		if !shared {
			break
		}
		// A failure is not shared, as the other caller's context may have caused it.
		other := found.(*moduleFetch)
		<-other.done
		if other.err == nil {
			return other.wasm, nil
		}
	}
	defer func() { // also after a panic, which stops only one pipeline
		if f.err != nil {
			m.fetches.Delete(digest)
		} else {
			time.AfterFunc(moduleCacheTime, func() { m.fetches.Delete(digest) })
		}
	}()
	f.wasm, f.err = fetch()
	return f.wasm, f.err
}

// cached returns a plugin's bytes if they are here, and otherwise nil.
func (m *moduleCache) cached(digest string) []byte {
	found, ok := m.fetches.Load(digest)
	if !ok {
		return nil
	}
	f := found.(*moduleFetch)
	<-f.done
	return f.wasm
}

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
