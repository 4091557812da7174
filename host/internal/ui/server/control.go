package server

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// accepted logs the request, so that the log explains why a pipeline changed state.
func (r *router) accepted(ctx context.Context, name, event string, err error) (*api.Accepted, error) {
	if err != nil {
		return nil, r.suggest(ctx, name, err)
	}
	r.log(ctx).Info(event, "pipeline", name)
	return &api.Accepted{Name: name}, nil
}

func (r *router) pause(ctx context.Context, in *PipelineParam) (*api.Accepted, error) {
	return r.accepted(ctx, in.Name, "pause requested", r.Admin.Pause(ctx, in.Name))
}

type resumeInput struct {
	PipelineParam
	Force bool `query:"force" doc:"Go on although input or results were lost, or a change cannot finish the recovery before it"`
}

func (r *router) resume(ctx context.Context, in *resumeInput) (*api.Accepted, error) {
	warnings, err := r.Admin.Resume(ctx, in.Name, in.Force)
	a, err := r.accepted(ctx, in.Name, "resume requested", err)
	if err == nil {
		a.Warnings = warnings
	}
	return a, err
}

func (r *router) redrive(ctx context.Context, in *PipelineParam) (*api.Accepted, error) {
	through, err := r.Admin.Redrive(ctx, in.Name)
	a, err := r.accepted(ctx, in.Name, "redrive requested", err)
	if err == nil {
		a.Through = through
	}
	return a, err
}

type deleteInput struct {
	PipelineParam
	IfRevision uint64 `query:"if_revision" doc:"Refuse unless the pipeline is at this revision"`
}

func (r *router) delete(ctx context.Context, in *deleteInput) (*api.Accepted, error) {
	var expected *uint64
	if in.IfRevision > 0 {
		expected = &in.IfRevision
	}
	return r.accepted(ctx, in.Name, "pipeline deleted", r.Admin.Delete(ctx, in.Name, expected))
}
