package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

type recomputeInput struct {
	PipelineParam
	Body api.Span
}

// fitsNanoseconds reports whether the engine can represent a time.
func fitsNanoseconds(t time.Time) bool { return time.Unix(0, t.UnixNano()).Equal(t) }

func (r *router) recompute(ctx context.Context, in *recomputeInput) (*api.Recompute, error) {
	from, to := in.Body.From.UTC(), in.Body.To.UTC()
	if !fitsNanoseconds(from) || !fitsNanoseconds(to) || !from.Before(to) {
		return nil, newProblem(http.StatusUnprocessableEntity, "from must lie before to, and both between the years 1678 and 2261")
	}
	request, err := r.Recomputes.Request(ctx, in.Name, from, to)
	if err != nil {
		return nil, r.suggest(ctx, in.Name, err)
	}
	r.log(ctx).Info("recompute requested", "pipeline", in.Name, "from", from, "to", to)
	return r.recomputeOf(ctx, request), nil
}

func (r *router) latestRecompute(ctx context.Context, in *PipelineParam) (*api.Recompute, error) {
	request, err := r.Recomputes.Latest(ctx, in.Name)
	if err != nil {
		return nil, r.suggest(ctx, in.Name, err)
	}
	return r.recomputeOf(ctx, request), nil
}

func (r *router) recomputeOf(ctx context.Context, q *stored.Recompute) *api.Recompute {
	out := &api.Recompute{
		Name: q.Definition.Name, Span: api.Span{From: q.From, To: q.To}, Revision: q.Number, By: q.By,
		Records: q.Counts.Records, Results: q.Counts.Results, Deleted: q.Counts.Deleted, Left: q.Counts.Left,
		Waiting: q.Waiting, Done: q.Done, Failure: q.Failure,
	}
	if buckets := q.Definition.PipelineOrStub().Buckets(); len(buckets) > 0 {
		out.Warnings = []string{fmt.Sprintf("its lookups see %s as of now, and not as when the records arrived", strings.Join(buckets, ", "))}
	}
	if q.Done && q.Counts.Results+q.Counts.Deleted > 0 {
		out.Downstream = r.downstream(ctx, out.Name)
	}
	return out
}

// downstream returns the pipelines that name a pipeline as a source, directly or not, each after those that it reads. Then come
// those that read any of them through a stream.
func (r *router) downstream(ctx context.Context, name string) []string {
	impact := r.Catalog.Graph(ctx).Affected(graph.ID(graph.Pipeline, "", name))
	names := r.seen(ctx, r.Admin.Downstream(name))
	for _, n := range impact.Nodes {
		if n.Type == graph.Pipeline && !slices.Contains(names, n.Name) {
			names = append(names, n.Name)
		}
	}
	return names
}
