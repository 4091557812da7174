package api

import (
	"context"
	"net/http"
	"strconv"
)

// Accepted says that a request is stored. The pipeline's status shows when it has taken effect.
type Accepted struct {
	Name    string `json:"name"`
	Through int64  `json:"through,omitempty" doc:"Of a redrive: it is done when the status has this redrive.through"`

	Warnings []string `json:"warnings,omitempty" doc:"Of a resume with force: what that may cost"`
}

// Pause asks a pipeline to pause.
func (c *Client) Pause(ctx context.Context, name string) (*Accepted, error) {
	return Call[Accepted](ctx, c, http.MethodPost, pipelinePath(name, "/pause"), nil)
}

// Resume asks a paused or stopped pipeline to go on.
func (c *Client) Resume(ctx context.Context, name string, force bool) (*Accepted, error) {
	return Call[Accepted](ctx, c, http.MethodPost, pipelinePath(name, "/resume")+query("force", strconv.FormatBool(force)), nil)
}

// Redrive asks a pipeline to handle its rejected records again.
func (c *Client) Redrive(ctx context.Context, name string) (*Accepted, error) {
	return Call[Accepted](ctx, c, http.MethodPost, pipelinePath(name, "/redrive"), nil)
}

// Delete removes a pipeline, if it is at that revision or the revision is 0.
func (c *Client) Delete(ctx context.Context, name string, revision uint64) (*Accepted, error) {
	return Call[Accepted](ctx, c, http.MethodDelete, pipelinePath(name, "")+query("if_revision", strconv.FormatUint(revision, 10)), nil)
}
