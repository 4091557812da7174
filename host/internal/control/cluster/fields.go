package cluster

import (
	"context"

	"github.com/wasmark/wasmark/abi"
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
	h.shared.mu.Lock()
	p := h.shared.view.pipelines[d.Name]
	h.shared.mu.Unlock()
	if p == nil {
		return nil, nil
	}
	if known := p.listed.Load(); known != nil && known.of == d {
		return known.fields, nil
	}
	fields, err := h.Modules.askForFields(ctx, d)
	if err == nil {
		p.listed.Store(&fieldList{d, fields})
	}
	return fields, err
}
