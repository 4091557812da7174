package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/ui/console"
)

// scopedRoutes are the routes that keep within a token's scope. All others refuse a token that has a scope, so a new route is
// closed to teams until it is listed here.
var scopedRoutes = []string{
	"GET /v1/pipelines", "POST /v1/pipelines", "GET /v1/pipelines/{name}", "PUT /v1/pipelines/{name}", "DELETE /v1/pipelines/{name}",
	"POST /v1/pipelines/{name}/pause", "POST /v1/pipelines/{name}/resume", "POST /v1/pipelines/{name}/redrive",
	"GET /v1/pipelines/{name}/revisions", "POST /v1/pipelines/{name}/rollback", "POST /v1/pipelines/{name}/compare",
	"GET /v1/pipelines/{name}/recompute", "POST /v1/pipelines/{name}/recompute",
	"GET /v1/pipelines/{name}/key", "GET /v1/pipelines/{name}/logs",

	"GET /v1/plugins", "GET /v1/plugins/{ref}", "PUT /v1/plugins/{ref}", "DELETE /v1/plugins/{ref}", "GET /v1/plugins/{ref}/module",
	"GET /v1/messages", "POST /v1/messages", "GET /v1/fields",

	"GET /v1/lineage", "GET /v1/lineage/search", "GET /v1/lineage/graph", "GET /v1/lineage/node", "GET /v1/lineage/edge",
	"POST /v1/lineage/affected", "PUT /v1/lineage/systems", "DELETE /v1/lineage/node", "POST /v1/lineage/figures",

	"GET /{$}", "GET " + console.Prefix, "GET " + console.Prefix + "session",
	"GET /v1/console/fleet", "GET /v1/console/pipelines/{name}/{output}", "GET /v1/console/pipelines/{name}/key",
	"GET /v1/schema", "GET /v1/openapi.json", "GET /v1/openapi.yaml", "GET /readyz", "GET /healthz", "GET /metrics",
}

// serveInScope serves a request, unless its token has a scope and its route is for the whole host.
func serveInScope(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) {
	if caller := access.Of(r.Context()); caller.Scope != nil {
		if _, route := mux.Handler(r); route != "" && !slices.Contains(scopedRoutes, route) {
			writeProblem(w, http.StatusForbidden, caller.Deny("this request concerns the whole host, which").Error())
			return
		}
	}
	mux.ServeHTTP(w, r)
}

// checkPipeline gives the same error for a pipeline outside the caller's scope as for one that does not exist.
func (r *router) checkPipeline(ctx context.Context, name string) error {
	if access.Of(ctx).Scope == nil {
		return nil
	}
	r.Statuses.CatchUp(ctx)
	if r.Admin.Sees(ctx, name) {
		return nil
	}
	return r.suggest(ctx, name, fmt.Errorf("%w: %s", definitions.ErrNoPipeline, name))
}

// definition returns the stored definition of a pipeline within the caller's scope.
func (r *router) definition(ctx context.Context, name string) (*stored.Definition, error) {
	if err := r.checkPipeline(ctx, name); err != nil {
		return nil, err
	}
	d, err := r.Host.Definitions.Get(ctx, name)
	return d, r.suggest(ctx, name, err)
}

// streamsOn returns the streams within the caller's scope that take a subject.
func (r *router) streamsOn(ctx context.Context, filter string) ([]string, error) {
	names, err := r.Conn.StreamsOn(ctx, filter)
	return slices.DeleteFunc(names, func(name string) bool { return !access.Of(ctx).HasStream(name) }), err
}

// pipelines returns the definitions within the caller's scope, by name.
func (r *router) pipelines(ctx context.Context) []*stored.Definition {
	caller := access.Of(ctx)
	return slices.DeleteFunc(r.Host.Pipelines(), func(d *stored.Definition) bool { return !caller.Sees(d.PipelineOrStub().Labels) })
}

// reports returns the brief reports on the pipelines within the caller's scope, by name.
func (r *router) reports(ctx context.Context) []*status.Report {
	caller := access.Of(ctx)
	return slices.DeleteFunc(r.Statuses.All(ctx), func(report *status.Report) bool { return !caller.Sees(report.Pipeline.Labels) })
}

// seen returns those of the named pipelines that are within the caller's scope.
func (r *router) seen(ctx context.Context, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !r.Admin.Sees(ctx, name) })
}

// log returns the logger for what a request changes, which says who made it.
func (r *router) log(ctx context.Context) *slog.Logger {
	if name := access.Of(ctx).Name; name != "" {
		return r.Host.Log.With("by", name)
	}
	return r.Host.Log
}

func (r *router) metrics(w http.ResponseWriter, req *http.Request) {
	var wanted func(pipeline string) bool
	if access.Of(req.Context()).Scope != nil {
		wanted = func(pipeline string) bool { return r.Admin.Sees(req.Context(), pipeline) }
	}
	r.Metrics(wanted).ServeHTTP(w, req)
}
