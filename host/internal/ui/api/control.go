package api

import (
	"context"
	"net/http"
	"strconv"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "POST /v1/pipelines/{name}/pause", "pause", "Have a pipeline take a checkpoint and read no further", r.pause)
		operation(r, "POST /v1/pipelines/{name}/resume", "resume", "Start a paused or stopped pipeline", r.resume)
		operation(r, "POST /v1/pipelines/{name}/redrive", "redrive", "Send a pipeline's rejected records through it again", r.redrive)
		operation(r, "DELETE /v1/pipelines/{name}", "delete-pipeline", "Remove a pipeline and its state", r.delete)
	})
}

// Accepted says that a request is stored. The pipeline's status shows when it has taken effect.
type Accepted struct {
	Name    string `json:"name"`
	Through int64  `json:"through,omitempty" doc:"Of a redrive: it is done when the status has this redrive.through"`

	Warnings []string `json:"warnings,omitempty" doc:"Of a resume with force: what that may cost"`
}

// accepted logs the request, so that the log explains why a pipeline changed state.
func (r *router) accepted(name, event string, err error) (*Accepted, error) {
	if err != nil {
		return nil, r.suggest(name, err)
	}
	r.Host.Log.Info(event, "pipeline", name)
	return &Accepted{Name: name}, nil
}

func (r *router) pause(ctx context.Context, in *Named) (*Accepted, error) {
	return r.accepted(in.Name, "pause requested", r.Admin.Pause(ctx, in.Name))
}

type resumeInput struct {
	Named
	Force bool `query:"force" doc:"Go on although input or results were lost, or a change cannot finish the recovery before it"`
}

func (r *router) resume(ctx context.Context, in *resumeInput) (*Accepted, error) {
	warnings, err := r.Admin.Resume(ctx, in.Name, in.Force)
	a, err := r.accepted(in.Name, "resume requested", err)
	if err == nil {
		a.Warnings = warnings
	}
	return a, err
}

func (r *router) redrive(ctx context.Context, in *Named) (*Accepted, error) {
	through, err := r.Admin.Redrive(ctx, in.Name)
	a, err := r.accepted(in.Name, "redrive requested", err)
	if err == nil {
		a.Through = through
	}
	return a, err
}

type deleteInput struct {
	Named
	IfRevision uint64 `query:"if_revision" doc:"Refuse unless the pipeline is at this revision"`
}

func (r *router) delete(ctx context.Context, in *deleteInput) (*Accepted, error) {
	var expected *uint64
	if in.IfRevision > 0 {
		expected = &in.IfRevision
	}
	return r.accepted(in.Name, "pipeline deleted", r.Admin.Delete(ctx, in.Name, expected))
}

// Pause asks a pipeline to pause.
func (c *Client) Pause(ctx context.Context, name string) (*Accepted, error) {
	return call[Accepted](ctx, c, http.MethodPost, pipelinePath(name, "/pause"), nil)
}

// Resume asks a paused or stopped pipeline to go on.
func (c *Client) Resume(ctx context.Context, name string, force bool) (*Accepted, error) {
	return call[Accepted](ctx, c, http.MethodPost, pipelinePath(name, "/resume")+query("force", strconv.FormatBool(force)), nil)
}

// Redrive asks a pipeline to handle its rejected records again.
func (c *Client) Redrive(ctx context.Context, name string) (*Accepted, error) {
	return call[Accepted](ctx, c, http.MethodPost, pipelinePath(name, "/redrive"), nil)
}

// Delete removes a pipeline, if it is at that revision or the revision is 0.
func (c *Client) Delete(ctx context.Context, name string, revision uint64) (*Accepted, error) {
	return call[Accepted](ctx, c, http.MethodDelete, pipelinePath(name, "")+query("if_revision", strconv.FormatUint(revision, 10)), nil)
}
