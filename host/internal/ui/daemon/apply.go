package daemon

import (
	"context"
	"errors"
	"slices"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
)

// applyAll applies the pipelines that a host is started with.
func (d *Daemon) applyAll(ctx context.Context, c *Config) error {
	batch, options := admin.New(d.host).NewBatch(), admin.ApplyOptions{Check: d.Catalog.LoopCheck(ctx)}
	for _, p := range c.Pipelines {
		options.Tables = p.Tables
		if err := untilElected(ctx, func() error { return d.apply(ctx, batch, p, options, c.Reset) }); err != nil {
			return err
		}
	}
	return untilElected(ctx, func() error { return batch.Finish(ctx) })
}

func (d *Daemon) apply(ctx context.Context, batch *admin.Batch, p Pipeline, options admin.ApplyOptions, reset bool) error {
	applied, err := batch.Apply(ctx, p.File, p.Wasm, options)
	if reset && errors.Is(err, definitions.ErrNeedsReset) {
		options.Reset, options.Cascade = true, true
		applied, err = admin.New(d.host).Apply(ctx, p.File, p.Wasm, options)
	}
	if err != nil {
		return err
	}
	d.host.Log.Info("pipeline applied", "pipeline", p.File.Name, "outcome", applied.Outcome, "revision", applied.After.Revision)
	warnings := slices.Concat(applied.Warnings, applied.Effects())
	for _, warning := range applied.ConfigWarnings {
		warnings = append(warnings, warning.Error())
	}
	for _, warning := range warnings {
		d.host.Log.Warn("pipeline applied with a warning", "pipeline", p.File.Name, "warning", warning)
	}
	return nil
}
