package cluster

import (
	"context"
	"errors"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// fieldList is what the plugin of one definition has listed.
type fieldList struct {
	of     *stored.Definition
	fields []abi.Field
}

// Fields returns the fields that the plugin of a stored pipeline reads. It returns nil if the plugin does not list them,
// or cannot be opened. The definition does not hold the list, so it is the same whichever release stored the pipeline.
func (h *Host) Fields(ctx context.Context, d *stored.Definition) ([]abi.Field, error) {
	h.mu.Lock()
	p := h.view.pipelines[d.Name]
	h.mu.Unlock()
	if p == nil {
		return nil, nil
	}
	if known := p.listed.Load(); known != nil && known.of == d {
		return known.fields, nil
	}
	fields, err := h.askForFields(ctx, d)
	if err == nil {
		p.listed.Store(&fieldList{d, fields})
	}
	return fields, err
}

func (h *Host) askForFields(ctx context.Context, d *stored.Definition) ([]abi.Field, error) {
	f := &spec.File{Pipeline: *d.PipelineOrStub(), Path: d.Name}
	// A built-in plugin is asked in this host's version. The stored one may be too old to list its fields, and a config
	// keeps its meaning in every later version.
	o := h.PluginOptions(&f.Pipeline, nil)
	if !o.Builtin {
		var err error
		_, o.Wasm, err = h.Plugin(ctx, d.Plugin)
		if errors.Is(err, pluginstore.ErrNoPlugin) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		o.Digest = d.Plugin
	}
	plugin, err := loader.Open(ctx, h.Runtime, f, o)
	if err != nil {
		return nil, ctx.Err()
	}
	defer plugin.Close()
	return plugin.Fields(), nil
}
