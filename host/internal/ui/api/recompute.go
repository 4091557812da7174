package api

import (
	"context"
	"net/http"
	"time"
)

// Span is the windows that end after one event time, and by another.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Recompute is a pipeline's latest recompute.
type Recompute struct {
	Name string `json:"name"`
	Span
	Revision uint64 `json:"revision" doc:"That of its results, which is above that of any earlier result"`
	By       string `json:"by,omitempty"`

	Records uint64 `json:"records"`
	Results uint64 `json:"results"`
	Deleted uint64 `json:"deleted" doc:"Earlier results whose windows have none now"`
	Left    uint64 `json:"left" doc:"Windows that keep their earlier result, because the plugin failed or their input may be gone"`

	Waiting string `json:"waiting,omitempty" doc:"The step that it is trying again"`
	Done    bool   `json:"done"`
	Failure string `json:"failure,omitempty" doc:"With done: why it ended early"`

	Downstream []string `json:"downstream,omitempty" doc:"With done: the pipelines that hold results of the old values"`
	Warnings   []string `json:"warnings,omitempty"`
}

// Recompute asks for a span to be computed again.
func (c *Client) Recompute(ctx context.Context, name string, span Span) (*Recompute, error) {
	return Call[Recompute](ctx, c, http.MethodPost, pipelinePath(name, "/recompute"), span)
}

// LatestRecompute says how far a pipeline's latest recompute has come.
func (c *Client) LatestRecompute(ctx context.Context, name string) (*Recompute, error) {
	return Call[Recompute](ctx, c, http.MethodGet, pipelinePath(name, "/recompute"), nil)
}
