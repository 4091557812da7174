package server

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/doctor"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func (r *router) doctor(ctx context.Context, in *struct{ Body api.Examination }) (*api.DoctorReport, error) {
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
	inspector, err := r.Conn.Inspector()
	if err != nil {
		return nil, err
	}
	defer inspector.Close()
	h := r.Host
	host := doctor.Host{Prefix: h.Prefix, Replicas: h.Replicas, Lease: h.Lease, CheckpointInterval: h.CheckpointInterval}
	report, err := doctor.Examine(ctx, inspector, host, pipelines)
	if err != nil {
		return nil, err
	}
	return DoctorReportOf(report), nil
}

// DoctorReportOf copies a report into the API's types. `wasmark doctor` also uses it when it asks no host, so that it prints the
// same either way.
func DoctorReportOf(r *doctor.Report) *api.DoctorReport {
	return &api.DoctorReport{NATS: r.NATS, Findings: convertAll(r.Findings, func(f *doctor.Finding) api.DoctorFinding {
		return api.DoctorFinding{
			Severity: string(f.Severity), Publish: f.Publish, Subscribe: f.Subscribe, DeniedBy: f.DeniedBy, Stream: f.Stream,
			Cause: f.Cause, Fix: f.Fix,
		}
	})}
}
