package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func applyOptions(o *api.Restart, loopCheck func(*spec.File) error) (admin.ApplyOptions, error) {
	if !o.Reset && (o.Cascade || !o.From.IsZero()) {
		return admin.ApplyOptions{}, newProblem(http.StatusUnprocessableEntity, "from and cascade need reset")
	}
	if !o.From.IsZero() && !fitsNanoseconds(o.From) {
		return admin.ApplyOptions{}, newProblem(http.StatusUnprocessableEntity, "from must lie between the years 1678 and 2261")
	}
	return admin.ApplyOptions{Reset: o.Reset, From: o.From, Cascade: o.Cascade, Expected: o.IfRevision, Check: loopCheck}, nil
}

type applyInput struct {
	NameParam
	Body api.Application
}

func (r *router) apply(ctx context.Context, in *applyInput) (*api.Applied, error) {
	batch := r.Admin.NewBatch()
	applied, err := r.applyIn(ctx, batch, r.Catalog.LoopCheck(ctx), in.Name, &in.Body)
	return applied, cmp.Or(err, batch.Finish(ctx))
}

// concurrentApplies is how many pipelines of one request are applied at once, so that their round trips to the broker overlap.
const concurrentApplies = 32

func (r *router) applyMany(ctx context.Context, in *struct{ Body api.Applications }) (*api.AppliedList, error) {
	all := in.Body.Pipelines
	if len(all) > limit.AppliedPipelines {
		return nil, unprocessable(fmt.Errorf("the request has %d pipelines, and the limit is %d", len(all), limit.AppliedPipelines))
	}
	batch, loopCheck := r.Admin.NewBatch(), r.Catalog.LoopCheck(ctx)
	list := &api.AppliedList{Pipelines: make([]api.AppliedOrRefused, len(all))}
	var applying errgroup.Group
	applying.SetLimit(concurrentApplies)
	for i, item := range all {
		applying.Go(func() error {
			application := api.Application{Spec: item.Spec, Digest: item.Digest, DryRun: in.Body.DryRun, Pending: item.Pending}
			err := fatal.Guard(func() (err error) {
				list.Pipelines[i].Applied, err = r.applyIn(ctx, batch, loopCheck, item.Name, &application)
				return err
			})
			if err != nil {
				list.Pipelines[i] = api.AppliedOrRefused{Problem: problem(err)}
			}
			return nil
		})
	}
	return list, cmp.Or(applying.Wait(), batch.Finish(ctx))
}

func (r *router) applyIn(
	ctx context.Context, batch *admin.Batch, loopCheck func(*spec.File) error, name string, application *api.Application,
) (*api.Applied, error) {
	o, err := applyOptions(&application.Restart, loopCheck)
	if err != nil {
		return nil, err
	}
	v, err := r.readVersion(ctx, name, application)
	if err != nil {
		return nil, err
	}
	o.Tables, o.DryRun, o.Pending = v.tables, application.DryRun, application.Pending
	a, err := batch.Apply(ctx, v.file, v.wasm, o)
	a.Warnings = append(a.Warnings, v.notes...)
	if !o.DryRun {
		return r.applied(ctx, &a, err)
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

// version is a pipeline as a request has sent it.
type version struct {
	file   *spec.File
	wasm   []byte
	tables map[string][]byte // in their stored form
	notes  []string          // on reading the tables
}

func (r *router) readVersion(ctx context.Context, name string, a *api.Application) (*version, error) {
	files, err := spec.Parse("spec", []byte(a.Spec))
	if err != nil {
		return nil, err
	}
	v := &version{file: files[0]}
	if len(files) > 1 || v.file.Name != name {
		return nil, newProblem(http.StatusUnprocessableEntity, fmt.Sprintf("spec must hold one pipeline, named %s as in the path", name))
	}
	v.wasm, err = r.moduleOf(ctx, v.file, a)
	if err != nil {
		return nil, err
	}
	v.tables, err = replay.ParseTables(v.file, a.Tables, func(note string) { v.notes = append(v.notes, note) })
	return v, err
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
	case !pluginstore.IsDigest(a.Digest) && !showsPlugin(ctx, a.Digest, nil):
		return nil, access.Of(ctx).Deny("plugin %s", a.Digest)
	}
	_, wasm, err = r.Host.Modules.Find(ctx, a.Digest)
	return wasm, err
}

func (r *router) applied(ctx context.Context, a *admin.Applied, err error) (*api.Applied, error) {
	if err != nil {
		return nil, err
	}
	if a.Outcome != definitions.Unchanged {
		r.log(ctx).Info("pipeline applied", "pipeline", a.After.Name, "outcome", a.Outcome, "revision", a.After.Revision)
	}
	for _, warning := range a.Warnings {
		r.log(ctx).Warn("pipeline applied with a warning", "pipeline", a.After.Name, "warning", warning)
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
