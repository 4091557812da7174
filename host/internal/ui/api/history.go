package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/wasmark/wasmark/host/internal/stored"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "GET /v1/pipelines/{name}/revisions", "list-revisions", "Return a pipeline's spec, and the earlier ones that are kept", r.history)
		operation(r, "POST /v1/pipelines/{name}/rollback", "rollback", "Apply an earlier revision again", r.rollback)
	})
}

// Revision is a pipeline as one apply left it.
type Revision struct {
	Revision   uint64    `json:"revision"`
	Generation uint64    `json:"generation"`
	Applied    time.Time `json:"applied"`
	Plugin     string    `json:"plugin"`
	Digest     string    `json:"digest"`
	Spec       string    `json:"spec" doc:"As YAML, with the defaults filled in"`
	Redacted   bool      `json:"redacted,omitempty" doc:"plugin.config is left out, as it is for the read token"`
}

// History is a pipeline's revisions, oldest first. The last is the current one.
type History struct {
	Revisions []*Revision `json:"revisions"`
}

// revisionOf is the only way for a spec into a reply. A plugin's config is
// the one place in it where a secret, such as a salt, could be.
func revisionOf(ctx context.Context, d *stored.Definition) *Revision {
	r := &Revision{Revision: d.Revision, Generation: d.Generation, Applied: d.Applied, Digest: d.Plugin, Redacted: !isAdmin(ctx)}
	if !r.Redacted {
		r.Spec = d.Spec
	}
	if p, err := d.Pipeline(); err == nil {
		if r.Plugin = p.Plugin.Ref; r.Redacted {
			p.Plugin.Config = []byte("{}")
			r.Spec = string(p.YAML())
		}
	}
	return r
}

func (r *router) history(ctx context.Context, in *Named) (*History, error) {
	kept, err := r.Host.Definitions.History(ctx, in.Name)
	h := &History{}
	for _, d := range kept {
		h.Revisions = append(h.Revisions, revisionOf(ctx, d))
	}
	return h, r.suggest(in.Name, err)
}

// Rollback names the revision to go back to.
type Rollback struct {
	To uint64 `json:"to,omitempty" doc:"By default, the one before the current"`
	Restart
}

type rollbackInput struct {
	Named
	Body *Rollback
}

func (r *router) rollback(ctx context.Context, in *rollbackInput) (*Applied, error) {
	in.Body = cmp.Or(in.Body, &Rollback{})
	o, err := r.options(&in.Body.Restart)
	if err != nil {
		return nil, err
	}
	a, err := r.Admin.Rollback(ctx, in.Name, in.Body.To, o)
	return r.applied(&a, r.suggest(in.Name, err))
}

// History returns a pipeline's revisions.
func (c *Client) History(ctx context.Context, name string) (*History, error) {
	return call[History](ctx, c, http.MethodGet, pipelinePath(name, "/revisions"), nil)
}

// Rollback applies an earlier revision again.
func (c *Client) Rollback(ctx context.Context, name string, r Rollback) (*Applied, error) {
	return call[Applied](ctx, c, http.MethodPost, pipelinePath(name, "/rollback"), r)
}
