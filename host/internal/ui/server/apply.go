package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func (r *router) options(o *api.Restart) (admin.ApplyOptions, error) {
	if !o.Reset && (o.Cascade || !o.From.IsZero()) {
		return admin.ApplyOptions{}, newProblem(http.StatusUnprocessableEntity, "from and cascade need reset")
	}
	if !o.From.IsZero() && !time.Unix(0, o.From.UnixNano()).Equal(o.From) {
		return admin.ApplyOptions{}, newProblem(http.StatusUnprocessableEntity, "from must lie between the years 1678 and 2261")
	}
	return admin.ApplyOptions{Reset: o.Reset, From: o.From, Cascade: o.Cascade, Expected: o.IfRevision, Check: r.Catalog.Check}, nil
}

type applyInput struct {
	PipelineParam
	Body api.Application
}

func (r *router) apply(ctx context.Context, in *applyInput) (*api.Applied, error) {
	o, err := r.options(&in.Body.Restart)
	if err != nil {
		return nil, err
	}
	files, err := spec.Parse("spec", []byte(in.Body.Spec))
	if err != nil {
		return nil, err
	}
	f := files[0]
	if len(files) > 1 || f.Name != in.Name {
		return nil, newProblem(http.StatusUnprocessableEntity, fmt.Sprintf("spec must hold one pipeline, named %s as in the path", in.Name))
	}
	wasm, err := r.moduleOf(ctx, f, &in.Body)
	if err != nil {
		return nil, err
	}
	var notes []string
	o.Tables, err = replay.ParseTables(f, in.Body.Tables, func(note string) { notes = append(notes, note) })
	if err != nil {
		return nil, err
	}
	o.DryRun, o.Pending = in.Body.DryRun, in.Body.Pending
	a, err := r.Admin.Apply(ctx, f, wasm, o)
	a.Warnings = append(a.Warnings, notes...)
	if !o.DryRun {
		return r.applied(&a, err)
	}
	if err != nil && !errors.Is(err, definitions.ErrNeedsReset) {
		return nil, err
	}
	plan := outcomeOf(&a)
	plan.After = revisionOf(ctx, a.After)
	if a.Before != nil {
		plan.Before = revisionOf(ctx, a.Before)
	}
	if fault, ok := errors.AsType[*spec.Error](err); ok {
		plan.State, plan.Refusal, plan.MigrationChecked, plan.Effects = api.StateNeedsReset, fault.Err.Error(), false, nil
	}
	return plan, nil
}

// moduleOf returns the Wasm module that was sent with a pipeline. That is allowed only if plugin.ref is a file, so that uploaded
// code cannot pose as a built-in or stored plugin.
func (r *router) moduleOf(ctx context.Context, f *spec.File, a *api.Application) (wasm []byte, err error) {
	switch _, local := loader.LocalPath(f.Plugin.Ref, ""); {
	case a.Wasm == nil && a.Digest == "":
		return nil, nil
	case !local:
		return nil, newProblem(http.StatusUnprocessableEntity, "wasm and digest are for a plugin.ref that is a file")
	case a.Wasm != nil:
		return a.Wasm, nil
	}
	_, wasm, err = r.Host.Modules.Find(ctx, a.Digest)
	return wasm, err
}

func (r *router) applied(a *admin.Applied, err error) (*api.Applied, error) {
	if err != nil {
		return nil, err
	}
	if a.Outcome != definitions.Unchanged {
		r.Host.Log.Info("pipeline applied", "pipeline", a.After.Name, "outcome", a.Outcome, "revision", a.After.Revision)
	}
	for _, warning := range a.Warnings {
		r.Host.Log.Warn("pipeline applied with a warning", "pipeline", a.After.Name, "warning", warning)
	}
	return outcomeOf(a), nil
}

func outcomeOf(a *admin.Applied) *api.Applied {
	out := &api.Applied{
		Name: a.After.Name, Outcome: api.Outcome(a.Outcome), Revision: a.After.Revision, Generation: a.After.Generation,
		Cascaded: a.Cascaded,
	}
	out.Paused, out.Warnings = a.After.Paused, a.Warnings
	out.MigrationChecked, out.Effects = a.Migration != nil, a.Effects()
	for _, w := range a.ConfigWarnings {
		out.ConfigWarnings = append(out.ConfigWarnings, api.ConfigWarning{Location: w.Pointer, Message: w.Err.Error()})
	}
	switch {
	case a.Migrates:
		out.State = api.StateMigrated
	case a.Outcome == definitions.Configured:
		out.State = api.StateKept
	case a.Outcome == definitions.Reset:
		out.State = api.StateDropped
	}
	return out
}
