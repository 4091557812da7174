package api

import (
	"context"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/doctor"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "POST /v1/doctor", "doctor", "Find the permissions and stream changes that pipelines need; change nothing", r.doctor)
	})
}

// Examination is the pipelines to judge together.
type Examination struct {
	Specs []string `json:"specs,omitempty" doc:"Pipelines as YAML. Without any, only the host's own needs are judged"`
}

func (r *router) doctor(ctx context.Context, in *struct{ Body Examination }) (*doctor.Report, error) {
	var pipelines []*spec.Pipeline
	for _, text := range in.Body.Specs {
		files, err := spec.Parse("specs", []byte(text))
		if err != nil {
			return nil, err
		}
		for _, f := range files {
			if err := f.CheckServe(); err != nil {
				return nil, err
			}
			pipelines = append(pipelines, &f.Pipeline)
		}
	}
	survey, err := r.Conn.Survey()
	if err != nil {
		return nil, err
	}
	defer survey.Close()
	h := r.Host
	return doctor.Examine(ctx, survey, doctor.Host{Prefix: h.Prefix, Replicas: h.Replicas, Lease: h.Lease, CheckpointInterval: h.CheckpointInterval}, pipelines)
}

// Doctor has the host judge pipelines against its own credentials and settings.
func (c *Client) Doctor(ctx context.Context, pipelines []*spec.Pipeline) (*doctor.Report, error) {
	var e Examination
	for _, p := range pipelines {
		e.Specs = append(e.Specs, string(p.YAML()))
	}
	return call[doctor.Report](ctx, c, http.MethodPost, "/v1/doctor", e)
}
