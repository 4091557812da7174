package api

import (
	"context"
	"net/http"
	"time"
)

// Revision is a pipeline as one apply left it.
type Revision struct {
	Revision   uint64    `json:"revision"`
	Generation uint64    `json:"generation"`
	Applied    time.Time `json:"applied"`
	By         string    `json:"by,omitempty" doc:"The name of the token that applied it"`
	Plugin     string    `json:"plugin"`
	Digest     string    `json:"digest"`
	Spec       string    `json:"spec" doc:"As YAML, with the defaults filled in"`
	Redacted   bool      `json:"redacted,omitempty" doc:"plugin.config is left out, as it is for the read token"`
}

// History is a pipeline's revisions, oldest first. The last is the current one.
type History struct {
	Revisions []*Revision `json:"revisions"`
}

// Rollback names the revision to go back to.
type Rollback struct {
	To uint64 `json:"to,omitempty" doc:"By default, the one before the current"`
	Restart
}

// History returns a pipeline's revisions.
func (c *Client) History(ctx context.Context, name string) (*History, error) {
	return Call[History](ctx, c, http.MethodGet, pipelinePath(name, "/revisions"), nil)
}

// Rollback applies an earlier revision again.
func (c *Client) Rollback(ctx context.Context, name string, r Rollback) (*Applied, error) {
	return Call[Applied](ctx, c, http.MethodPost, pipelinePath(name, "/rollback"), r)
}
