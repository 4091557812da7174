package api

import (
	"context"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/doctor"
)

// Examination is a request to check several pipelines together.
type Examination struct {
	Specs []string `json:"specs,omitempty" doc:"Pipelines as YAML. Without any, only the host's own needs are judged"`
}

// Doctor asks the host to check pipelines against its own credentials and settings.
func (c *Client) Doctor(ctx context.Context, pipelines []*spec.Pipeline) (*doctor.Report, error) {
	var e Examination
	for _, p := range pipelines {
		e.Specs = append(e.Specs, string(p.YAML()))
	}
	return Call[doctor.Report](ctx, c, http.MethodPost, "/v1/doctor", e)
}
