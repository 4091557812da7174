package server

import (
	"context"
	"net/http"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/records"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

type fieldsInput struct {
	Subject string `query:"subject" required:"true"`
	Stream  string `query:"stream" doc:"The stream that will take the subject, if none does yet"`
}

func (r *router) fields(ctx context.Context, in *fieldsInput) (*api.Fields, error) {
	if !isAdmin(ctx) {
		return nil, newProblem(http.StatusForbidden, "the fields come from plugin.config: use the admin token")
	}
	if err := spec.CheckPublish(in.Subject); err != nil {
		return nil, newProblem(http.StatusUnprocessableEntity, err.Error())
	}
	names, err := r.streamsOn(ctx, in.Subject)
	if err != nil {
		return nil, err
	}
	streamName := append(names, in.Stream)[0]
	reads := func(s spec.Source) bool {
		return s.Pipeline == "" && s.Stream == streamName && (len(s.Subjects) == 0 || covered(s.Subjects, in.Subject))
	}
	var readers []records.Plugin
	for _, d := range r.pipelines(ctx) {
		p := d.PipelineOrStub()
		if !slices.ContainsFunc(p.Sources, reads) {
			continue
		}
		listed, err := r.Host.Fields(ctx, d)
		if err != nil {
			return nil, err
		}
		readers = append(readers, records.Plugin{Listed: listed, Config: p.Plugin.Config})
	}
	f := records.FieldsOfAll(readers)
	return &api.Fields{Read: f.Possible, Verbatim: f.Verbatim}, nil
}
