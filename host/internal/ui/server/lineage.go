package server

import (
	"context"
	"time"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

type selectInput struct {
	Select  string `query:"select" doc:"As in dbt: +name, name+2. All nodes by default"`
	Exclude string `query:"exclude"`
}

func (r *router) selectLineage(ctx context.Context, in *selectInput) (*api.LineageView, error) {
	g, live := r.Catalog.Live(ctx)
	view, err := g.Select(in.Select, in.Exclude, live)
	if err != nil {
		return nil, err
	}
	return viewOf(view), nil
}

type searchInput struct {
	Query string `query:"q" maxLength:"1024"`
	Type  string `query:"type"`
	Limit int    `query:"limit" default:"20" minimum:"1" maximum:"200"`
}

func (r *router) searchLineage(ctx context.Context, in *searchInput) (*api.LineageFound, error) {
	g, live := r.Catalog.Live(ctx)
	return foundOf(g.Search(in.Query, in.Type, in.Limit, live)), nil
}

type drawInput struct {
	Node   string   `query:"node" required:"true"`
	Up     int      `query:"up" default:"-1" doc:"Steps; all by default"`
	Down   int      `query:"down" default:"-1"`
	Limit  int      `query:"limit" default:"60" minimum:"1" maximum:"1000"`
	Expand []string `query:"expand,explode"`
}

func (r *router) drawLineage(ctx context.Context, in *drawInput) (*api.LineageView, error) {
	g, live := r.Catalog.Live(ctx)
	view, err := g.Around(in.Node, graph.Scope{Up: in.Up, Down: in.Down, Limit: in.Limit, Expand: in.Expand}, live)
	if err != nil {
		return nil, err
	}
	return viewOf(view), nil
}

type detailInput struct {
	ID string `query:"id" required:"true"`
}

func (r *router) nodeDetail(ctx context.Context, in *detailInput) (*api.LineageDetail, error) {
	return r.detail(ctx, in.ID, (*graph.Graph).NodeDetail)
}

func (r *router) edgeDetail(ctx context.Context, in *detailInput) (*api.LineageDetail, error) {
	return r.detail(ctx, in.ID, (*graph.Graph).EdgeDetail)
}

func (r *router) detail(ctx context.Context, id string,
	get func(*graph.Graph, string, graph.Live, time.Time) (*graph.Detail, error),
) (*api.LineageDetail, error) {
	g, live := r.Catalog.Live(ctx)
	d, err := get(g, id, live, time.Now())
	if err != nil {
		return nil, err
	}
	if d.Node.Type == graph.Pipeline {
		for _, p := range r.pipelines(ctx) {
			if p.Name == d.Node.Name {
				d.Spec = revisionOf(ctx, p).Spec
			}
		}
	}
	return detailOf(d), nil
}

func (r *router) affected(ctx context.Context, in *struct{ Body api.Nodes }) (*api.LineageImpact, error) {
	return new(impactOf(r.Catalog.Graph(ctx).Affected(in.Body.IDs...))), nil
}
