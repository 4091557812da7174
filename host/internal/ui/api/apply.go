package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "PUT /v1/pipelines/{name}", "apply", "Create or change a pipeline, or see what that would do", r.apply)
	})
}

// Restart says whether and how a change starts the pipeline over.
type Restart struct {
	Reset      bool      `json:"reset,omitempty" doc:"Drop the state, and start over as a new generation"`
	From       time.Time `json:"from,omitzero" doc:"With reset: the arrival time to read from"`
	Cascade    bool      `json:"cascade,omitempty" doc:"With reset: the pipelines that read this one start over too"`
	IfRevision *uint64   `json:"if_revision,omitempty" doc:"Refuse unless the pipeline is at this revision; 0 if it must not exist"`
}

func (r *router) options(o *Restart) (admin.ApplyOptions, error) {
	if !o.Reset && (o.Cascade || !o.From.IsZero()) {
		return admin.ApplyOptions{}, newProblem(http.StatusUnprocessableEntity, "from and cascade need reset")
	}
	if !o.From.IsZero() && !time.Unix(0, o.From.UnixNano()).Equal(o.From) {
		return admin.ApplyOptions{}, newProblem(http.StatusUnprocessableEntity, "from must lie between the years 1678 and 2261")
	}
	return admin.ApplyOptions{Reset: o.Reset, From: o.From, Cascade: o.Cascade, Expected: o.IfRevision, Vet: r.Catalog.Vet}, nil
}

// Application is a pipeline to apply.
type Application struct {
	Spec    string   `json:"spec" doc:"One pipeline, as YAML"`
	Wasm    []byte   `json:"wasm,omitempty" doc:"The module, if plugin.ref is a file"`
	Digest  string   `json:"digest,omitempty" doc:"In place of wasm: the digest of a module that was sent before"`
	DryRun  bool     `json:"dry_run,omitempty" doc:"Store nothing, and return both sides of the change"`
	Pending []string `json:"pending,omitempty" doc:"In a dry run: the source pipelines that would be applied first"`
	Restart
}

// What becomes of a pipeline's open windows in a change.
const (
	StateKept       = "kept"
	StateMigrated   = "migrated"
	StateDropped    = "dropped"
	StateNeedsReset = "needs_reset"
)

// Applied is what a change did, or would do.
type Applied struct {
	Name       string              `json:"name"`
	Outcome    definitions.Outcome `json:"outcome" enum:"created,configured,unchanged,reset"`
	Revision   uint64              `json:"revision"`
	Generation uint64              `json:"generation"`
	State      string              `json:"state,omitempty" enum:"kept,migrated,dropped,needs_reset" doc:"What is to become of the open windows. A migration comes later, and swap_error in the status says if it failed"`
	Cascaded   []string            `json:"cascaded,omitempty" doc:"The pipelines that start over with it"`
	Paused     bool                `json:"paused,omitempty" doc:"The change takes effect when the pipeline is resumed"`
	Warnings   []string            `json:"warnings,omitempty" doc:"What the change costs, or does not do"`

	Refusal string    `json:"refusal,omitempty" doc:"In a dry run: why the change needs a reset"`
	Before  *Revision `json:"before,omitempty" doc:"In a dry run"`
	After   *Revision `json:"after,omitempty" doc:"In a dry run"`
}

type applyInput struct {
	Named
	Body Application
}

func (r *router) apply(ctx context.Context, in *applyInput) (*Applied, error) {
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
	o.DryRun, o.Pending = in.Body.DryRun, in.Body.Pending
	a, err := r.Admin.Apply(ctx, f, wasm, o)
	if !o.DryRun {
		return r.applied(&a, err)
	}
	if err != nil && !errors.Is(err, definitions.ErrNeedsReset) {
		return nil, err
	}
	plan := outcomeOf(&a)
	if plan.After = revisionOf(ctx, a.After); a.Before != nil {
		plan.Before = revisionOf(ctx, a.Before)
	}
	if fault, ok := errors.AsType[*spec.Error](err); ok {
		plan.State, plan.Refusal = StateNeedsReset, fault.Err.Error()
	}
	return plan, nil
}

// moduleOf returns the module that came with a pipeline. Only a file's may, so that no other code can pose as built in.
func (r *router) moduleOf(ctx context.Context, f *spec.File, a *Application) (wasm []byte, err error) {
	switch _, local := loader.LocalPath(f.Plugin.Ref, ""); {
	case a.Wasm == nil && a.Digest == "":
		return nil, nil
	case !local:
		return nil, newProblem(http.StatusUnprocessableEntity, "wasm and digest are for a plugin.ref that is a file")
	case a.Wasm != nil:
		return a.Wasm, nil
	}
	_, wasm, err = r.Host.Plugin(ctx, a.Digest)
	return wasm, err
}

func (r *router) applied(a *admin.Applied, err error) (*Applied, error) {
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

func outcomeOf(a *admin.Applied) *Applied {
	out := &Applied{Name: a.After.Name, Outcome: a.Outcome, Revision: a.After.Revision, Generation: a.After.Generation, Cascaded: a.Cascaded}
	out.Paused, out.Warnings = a.After.Paused, a.Warnings
	switch {
	case a.Migrates:
		out.State = StateMigrated
	case a.Outcome == definitions.Configured:
		out.State = StateKept
	case a.Outcome == definitions.Reset:
		out.State = StateDropped
	}
	return out
}

// Apply applies f, whose Spec it fills in. The host's refusal comes back at its place in the file.
func (c *Client) Apply(ctx context.Context, f *spec.File, a Application) (*Applied, error) {
	a.Spec = string(f.YAML())
	applied, err := call[Applied](ctx, c, http.MethodPut, pipelinePath(f.Name, ""), a)
	p, ok := errors.AsType[*Problem](err)
	if !ok || len(p.Errors) == 0 || slices.ContainsFunc(p.Errors, notInPipeline) {
		return applied, err
	}
	var faults []error
	for _, fault := range p.Errors {
		faults = append(faults, f.Errorf(fault.Location, "%s", fault.Message))
	}
	return applied, errors.Join(faults...)
}
