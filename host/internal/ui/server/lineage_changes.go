package server

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/lineage/service"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func unprocessable(err error) error { return newProblem(http.StatusUnprocessableEntity, err.Error()) }

func (r *router) declare(ctx context.Context, in *struct{ Body api.Declaration }) (*api.DeclaredList, error) {
	systems, err := spec.ParseSystems("spec", []byte(in.Body.Spec))
	if err != nil {
		return nil, err
	}
	list := &api.DeclaredList{Systems: make([]api.Declared, len(systems))}
	for i := range systems {
		d, err := r.Catalog.DeclareOne(ctx, systems[i], in.Body.DryRun)
		if err != nil {
			return nil, err
		}
		if !in.Body.DryRun && d.Outcome != definitions.Unchanged {
			r.log(ctx).Info("system declared", "system", d.System, "outcome", d.Outcome)
		}
		list.Systems[i] = api.Declared{System: d.System, Outcome: api.Outcome(d.Outcome), Before: d.Before}
	}
	return list, nil
}

func (r *router) forget(ctx context.Context, in *detailInput) (*api.Accepted, error) {
	if err := r.Catalog.Forget(ctx, in.ID); err != nil {
		return nil, err
	}
	r.log(ctx).Info("lineage node forgotten", "node", in.ID)
	return &api.Accepted{Name: in.ID}, nil
}

func (r *router) measure(ctx context.Context, in *struct{ Body api.Measurement }) (*api.Accepted, error) {
	b := &in.Body
	if b.From != "" && b.To != "" {
		return nil, newProblem(http.StatusUnprocessableEntity, "from and to name two edges: send each its own figures")
	}
	m := service.Measurement{System: b.System, From: b.From, To: b.To, Throughput: b.Throughput, Backlog: b.Backlog}
	if b.Latency != "" {
		latency, err := spec.ParseDuration(b.Latency)
		if err != nil {
			return nil, unprocessable(fmt.Errorf("latency: %w", err))
		}
		m.Latency = &latency
		if latency < 0 {
			return nil, newProblem(http.StatusUnprocessableEntity, "latency cannot be negative")
		}
	}
	return &api.Accepted{Name: b.System}, r.Catalog.Measure(ctx, m)
}

// rawRoute serves a route whose handler parses the body itself. The body may be compressed with gzip.
func rawRoute(handle func(context.Context, []byte) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		var (
			body io.Reader = request.Body
			data []byte
			err  error
		)
		if strings.EqualFold(request.Header.Get("Content-Encoding"), "gzip") {
			body, err = gzip.NewReader(body)
		}
		if err == nil {
			data, err = io.ReadAll(io.LimitReader(body, limit.RequestBytes+1))
		}
		if len(data) > limit.RequestBytes {
			writeProblem(w, http.StatusRequestEntityTooLarge,
				"unpacked, the request passes the limit of "+humanize.Bytes(limit.RequestBytes))
			return
		}
		if err != nil {
			writeProblem(w, http.StatusBadRequest, "read the request: "+err.Error())
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), api.RequestTimeout)
		defer cancel()
		answer, err := handle(ctx, data)
		writeReply(w, answer, err)
	}
}

func (r *router) importManifest(ctx context.Context, data []byte) (any, error) {
	manifest, err := graph.ParseManifest(data)
	if err != nil {
		return nil, unprocessable(err)
	}
	project, err := manifest.Import()
	if err != nil {
		return nil, unprocessable(err)
	}
	p := api.Project{Name: project.Name, Nodes: len(project.Nodes)}
	for _, n := range project.Nodes {
		p.Edges += len(n.Reads) + len(n.FedBy)
	}
	return p, r.Catalog.Import(ctx, project)
}

func (r *router) receiveEvent(ctx context.Context, data []byte) (any, error) {
	event, err := graph.ParseEvent(data)
	if err != nil {
		return nil, unprocessable(err)
	}
	return api.Accepted{Name: event.Subject()}, r.Catalog.Receive(ctx, event)
}
