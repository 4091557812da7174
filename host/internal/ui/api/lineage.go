package api

import (
	"context"
	"net/http"
	"time"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "GET /v1/lineage", "select-lineage", "Return the part of the lineage graph that the selectors pick", r.selectLineage)
		operation(r, "GET /v1/lineage/search", "search-lineage", "Find nodes by name, subject, owner or label", r.searchLineage)
		operation(r, "GET /v1/lineage/graph", "draw-lineage", "Return what is upstream and downstream of a node, capped", r.drawLineage)
		operation(r, "GET /v1/lineage/node", "get-node", "Say how a node is made, and who depends on it", r.nodeDetail)
		operation(r, "GET /v1/lineage/edge", "get-edge", "Say how an edge is made, and who depends on it", r.edgeDetail)
		operation(r, "POST /v1/lineage/affected", "list-affected", "List what is downstream of some nodes, with its owners", r.affected)
	})
}

type selectInput struct {
	Select  string `query:"select" doc:"As in dbt: +name, name+2. All nodes by default"`
	Exclude string `query:"exclude"`
}

func (r *router) selectLineage(ctx context.Context, in *selectInput) (*graph.View, error) {
	g, live := r.Catalog.Look(ctx)
	return g.Select(in.Select, in.Exclude, live)
}

type searchInput struct {
	Query string `query:"q" maxLength:"1024"`
	Type  string `query:"type"`
	Limit int    `query:"limit" default:"20" minimum:"1" maximum:"200"`
}

func (r *router) searchLineage(ctx context.Context, in *searchInput) (*graph.Found, error) {
	g, live := r.Catalog.Look(ctx)
	return g.Search(in.Query, in.Type, in.Limit, live), nil
}

type drawInput struct {
	Node   string   `query:"node" required:"true"`
	Up     int      `query:"up" default:"-1" doc:"Steps; all by default"`
	Down   int      `query:"down" default:"-1"`
	Limit  int      `query:"limit" default:"60" minimum:"1" maximum:"1000"`
	Expand []string `query:"expand,explode"`
}

func (r *router) drawLineage(ctx context.Context, in *drawInput) (*graph.View, error) {
	g, live := r.Catalog.Look(ctx)
	return g.Around(in.Node, graph.Scope{Up: in.Up, Down: in.Down, Limit: in.Limit, Expand: in.Expand}, live)
}

type detailInput struct {
	ID string `query:"id" required:"true"`
}

func (r *router) nodeDetail(ctx context.Context, in *detailInput) (*graph.Detail, error) {
	return r.detail(ctx, in.ID, (*graph.Graph).NodeDetail)
}

func (r *router) edgeDetail(ctx context.Context, in *detailInput) (*graph.Detail, error) {
	return r.detail(ctx, in.ID, (*graph.Graph).EdgeDetail)
}

func (r *router) detail(ctx context.Context, id string, get func(*graph.Graph, string, graph.Live, time.Time) (*graph.Detail, error)) (*graph.Detail, error) {
	g, live := r.Catalog.Look(ctx)
	d, err := get(g, id, live, time.Now())
	if err == nil && d.Node.Type == graph.Pipeline {
		for _, p := range r.Host.Pipelines() {
			if p.Name == d.Node.Name {
				d.Spec = revisionOf(ctx, p).Spec
			}
		}
	}
	return d, err
}

// Nodes is a list of IDs, which may be too long for a URL.
type Nodes struct {
	IDs []string `json:"ids"`
}

func (r *router) affected(ctx context.Context, in *struct{ Body Nodes }) (*graph.Impact, error) {
	return new(r.Catalog.Graph(ctx).Affected(in.Body.IDs...)), nil
}

// Lineage returns the part of the graph that the selectors pick.
func (c *Client) Lineage(ctx context.Context, selectors, exclude string) (*graph.View, error) {
	return call[graph.View](ctx, c, http.MethodGet, "/v1/lineage"+query("select", selectors, "exclude", exclude), nil)
}

// Affected returns what is downstream of the nodes.
func (c *Client) Affected(ctx context.Context, ids []string) (*graph.Impact, error) {
	return call[graph.Impact](ctx, c, http.MethodPost, "/v1/lineage/affected", Nodes{ids})
}
