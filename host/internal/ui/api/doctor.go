package api

import (
	"context"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Examination is a request to check several pipelines together.
type Examination struct {
	Specs []string `json:"specs,omitempty" doc:"Pipelines as YAML. Without any, only the host's own needs are judged"`
}

// DoctorReport is all that an examination found.
type DoctorReport struct {
	NATS     string          `json:"nats" doc:"The servers that were examined"`
	Findings []DoctorFinding `json:"findings"`
}

// The values of [DoctorFinding.Severity].
const (
	SeverityProblem = "problem"
	SeverityWarning = "warning"
)

// DoctorFinding is one thing to change. It concerns a permission, a stream or, with neither, the server.
type DoctorFinding struct {
	Severity  string `json:"severity" enum:"problem,warning"`
	Publish   string `json:"publish,omitempty" doc:"A subject that the user may not publish to"`
	Subscribe string `json:"subscribe,omitempty" doc:"A subject that the user may not subscribe to"`
	DeniedBy  string `json:"denied_by,omitempty" doc:"The entry of the user's deny list that is in the way"`
	Stream    string `json:"stream,omitempty"`
	Cause     string `json:"cause"`
	Fix       string `json:"fix"`
}

// Doctor asks the host to check pipelines against its own credentials and settings.
func (c *Client) Doctor(ctx context.Context, pipelines []*spec.Pipeline) (*DoctorReport, error) {
	var e Examination
	for _, p := range pipelines {
		e.Specs = append(e.Specs, string(p.YAML()))
	}
	return Call[DoctorReport](ctx, c, http.MethodPost, "/v1/doctor", e)
}
