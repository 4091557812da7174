package server

import (
	"cmp"
	"context"

	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// revisionOf converts a definition for a reply. Every spec in a reply must go through it, because it hides plugin.config from the
// read token: the config may hold a secret, such as a salt.
func revisionOf(ctx context.Context, d *stored.Definition) *api.Revision {
	r := &api.Revision{
		Revision: d.Revision, Generation: d.Generation, Applied: d.Applied, By: d.By, Digest: d.Plugin, Redacted: !isAdmin(ctx),
	}
	if !r.Redacted {
		r.Spec = d.Spec
	}
	if p, err := d.Pipeline(); err == nil {
		r.Plugin = p.Plugin.Ref
		if r.Redacted {
			p.Plugin.Config = []byte("{}")
			r.Spec = string(p.YAML())
		}
	}
	return r
}

func (r *router) history(ctx context.Context, in *PipelineParam) (*api.History, error) {
	kept, err := r.Host.Definitions.History(ctx, in.Name)
	h := &api.History{}
	for _, d := range kept {
		if access.Of(ctx).Sees(d.PipelineOrStub().Labels) {
			h.Revisions = append(h.Revisions, revisionOf(ctx, d))
		}
	}
	return h, r.suggest(ctx, in.Name, err)
}

type rollbackInput struct {
	PipelineParam
	Body *api.Rollback
}

func (r *router) rollback(ctx context.Context, in *rollbackInput) (*api.Applied, error) {
	in.Body = cmp.Or(in.Body, &api.Rollback{})
	o, err := applyOptions(&in.Body.Restart, r.Catalog.LoopCheck(ctx))
	if err != nil {
		return nil, err
	}
	a, err := r.Admin.Rollback(ctx, in.Name, in.Body.To, o)
	return r.applied(ctx, &a, r.suggest(ctx, in.Name, err))
}
