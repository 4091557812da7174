package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
	"github.com/wasmark/wasmark/host/internal/ui/explain"
)

type listInput struct {
	Selector string `query:"selector" doc:"Labels to match, with commas between: tier=gold,team!=web,owned"`
}

func (r *router) list(ctx context.Context, in *listInput) (*api.PipelineList, error) {
	selector, err := spec.ParseSelector(in.Selector)
	if err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	list := &api.PipelineList{Pipelines: []api.Pipeline{}}
	for _, report := range r.reports(ctx) {
		if selector.Matches(report.Pipeline.Labels) {
			list.Pipelines = append(list.Pipelines, summaryOf(report))
		}
	}
	return list, nil
}

// NameParam is the part of a request that has a pipeline's name.
type NameParam struct {
	Name string `path:"name" pattern:"^[A-Za-z0-9][A-Za-z0-9_-]*$" patternDescription:"a pipeline's name: letters, digits, - and _" maxLength:"128"`
}

// PipelineParam names a pipeline that must exist. [register] checks that it is within the caller's scope.
type PipelineParam struct{ NameParam }

func (p *PipelineParam) existingPipeline() string { return p.Name }

// maxUpstreamDepth limits how many pipelines upstream a status looks for what holds the watermark back.
const maxUpstreamDepth = 8

func (r *router) status(ctx context.Context, in *PipelineParam) (*api.Status, error) {
	report, err := r.Statuses.One(ctx, in.Name)
	if err != nil {
		return nil, r.suggest(ctx, in.Name, err)
	}
	return statusOf(report, explain.Status(r.upstreamReports(ctx, report)...)), nil
}

// upstreamReports returns the report, followed by that of the upstream pipeline which holds its watermark back, and so on
// upstream.
func (r *router) upstreamReports(ctx context.Context, report *status.Report) []*status.Report {
	chain := []*status.Report{report}
	for x := report.Status.Time; x != nil && x.HeldBy != nil && x.HeldBy.Upstream && len(chain) <= maxUpstreamDepth; {
		upstream, err := r.Statuses.One(ctx, x.HeldBy.Source)
		if err != nil || !r.Admin.Sees(ctx, x.HeldBy.Source) {
			break
		}
		chain, x = append(chain, upstream), upstream.Status.Time
	}
	return chain
}

// suggest adds a "did you mean" hint to the error for a pipeline that does not exist.
func (r *router) suggest(ctx context.Context, name string, err error) error {
	if !errors.Is(err, definitions.ErrNoPipeline) {
		return err
	}
	var names []string
	for _, p := range r.pipelines(ctx) {
		names = append(names, p.Name)
	}
	if meant := spec.Suggest(name, names); meant != "" && meant != name {
		return fmt.Errorf("%w; did you mean %s?", err, meant)
	}
	return fmt.Errorf("%w; `wasmark list` shows those there are", err)
}
