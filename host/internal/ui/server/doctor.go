package server

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/doctor"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func (r *router) doctor(ctx context.Context, in *struct{ Body api.Examination }) (*doctor.Report, error) {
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
	return doctor.Examine(ctx, inspector, host, pipelines)
}
