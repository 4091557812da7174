package server

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/control/recompute"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func newProblem(status int, detail string) *api.Problem {
	return &api.Problem{Status: status, Title: http.StatusText(status), Detail: detail}
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(newProblem(status, detail)) // this fails only if the client has disconnected
}

// problem converts an error to a reply. An error that is not known to be the client's fault is assumed to come from the broker,
// and gets status 503.
func problem(err error) *api.Problem {
	if p, ok := errors.AsType[*api.Problem](err); ok {
		return p
	}
	faults := specErrorsOf(err)
	status := http.StatusServiceUnavailable
	switch _, refused := errors.AsType[refusal.Error](err); {
	case errors.Is(err, access.ErrDenied):
		status = http.StatusForbidden
	case refused, errors.Is(err, definitions.ErrNeedsReset):
		status = http.StatusConflict
	case len(faults) > 0, errors.Is(err, graph.ErrSelector):
		status = http.StatusUnprocessableEntity
	case errors.Is(err, stored.ErrStale):
		status = http.StatusPreconditionFailed
	case errors.Is(err, definitions.ErrNoPipeline), errors.Is(err, pluginstore.ErrNoPlugin), errors.Is(err, definitions.ErrNoRevision),
		errors.Is(err, jetstream.ErrNoStream), errors.Is(err, graph.ErrNotFound), errors.Is(err, recompute.ErrNone):
		status = http.StatusNotFound
	}
	p := newProblem(status, err.Error())
	p.Errors = faults
	return p
}

// specErrorsOf returns the errors in a pipeline's spec that err contains.
func specErrorsOf(err error) (faults []*huma.ErrorDetail) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			faults = append(faults, specErrorsOf(err)...)
		}
	} else if fault, ok := errors.AsType[*spec.Error](err); ok {
		faults = append(faults, api.SpecFault(fault))
	}
	return faults
}
