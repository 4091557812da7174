package api

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/lineage/service"
)

func init() {
	groups = append(groups, func(r *router) {
		operation(r, "PUT /v1/lineage/systems", "declare-systems", "Declare outside systems, or see what that would do", r.declare)
		operation(r, "DELETE /v1/lineage/node", "forget-node", "Remove an outside system, an OpenLineage job or a dbt project", r.forget)
		operation(r, "POST /v1/lineage/figures", "send-figures", "Store an outside system's throughput and latency", r.measure)
		// These take others' formats, which hold much that we do not read.
		r.mux.HandleFunc("PUT /v1/lineage/dbt", document(r.importManifest))
		r.mux.HandleFunc("POST /api/v1/lineage", document(r.receiveEvent))
		r.mux.HandleFunc("POST /api/v1/lineage/batch", document(r.receiveBatch))
	})
}

func unprocessable(err error) error { return newProblem(http.StatusUnprocessableEntity, err.Error()) }

// Declaration is outside systems to declare.
type Declaration struct {
	Spec   string `json:"spec" doc:"Systems, as YAML documents"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// DeclaredList says what became of each system.
type DeclaredList struct {
	Systems []service.Declared `json:"systems"`
}

func (r *router) declare(ctx context.Context, in *struct{ Body Declaration }) (*DeclaredList, error) {
	systems, err := spec.ParseSystems("spec", []byte(in.Body.Spec))
	list := &DeclaredList{Systems: make([]service.Declared, len(systems))}
	for i := 0; err == nil && i < len(systems); i++ {
		list.Systems[i], err = r.Catalog.DeclareOne(ctx, systems[i], in.Body.DryRun)
	}
	return list, err
}

func (r *router) forget(ctx context.Context, in *detailInput) (*Accepted, error) {
	return &Accepted{Name: in.ID}, r.Catalog.Forget(ctx, in.ID)
}

// Measurement is an outside system's figures.
type Measurement struct {
	System     string   `json:"system" doc:"NAME, NAME@CLUSTER or an ID"`
	From       string   `json:"from,omitempty" doc:"The figures are for the edge from this neighbour"`
	To         string   `json:"to,omitempty" doc:"The figures are for the edge to this neighbour"`
	Throughput *float64 `json:"throughput,omitempty" minimum:"0" doc:"Messages or rows a second"`
	Latency    string   `json:"latency,omitempty" doc:"A duration, such as 250ms"`
	Backlog    *uint64  `json:"backlog,omitempty"`
}

func (r *router) measure(ctx context.Context, in *struct{ Body Measurement }) (*Accepted, error) {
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
		if m.Latency = &latency; latency < 0 {
			return nil, newProblem(http.StatusUnprocessableEntity, "latency cannot be negative")
		}
	}
	return &Accepted{Name: b.System}, r.Catalog.Measure(ctx, m)
}

// document serves a route whose body may be compressed with gzip.
func document(handle func(context.Context, []byte) (any, error)) http.HandlerFunc {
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
			writeProblem(w, http.StatusRequestEntityTooLarge, "unpacked, the request passes the limit of "+humanize.Bytes(limit.RequestBytes))
			return
		}
		if err != nil {
			writeProblem(w, http.StatusBadRequest, "read the request: "+err.Error())
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), requestPatience)
		defer cancel()
		answer, err := handle(ctx, data)
		if err != nil {
			p := problem(err)
			writeProblem(w, p.Status, p.Detail)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // the caller has gone
	}
}

// Project is a dbt project that has been imported.
type Project struct {
	Name  string `json:"project"`
	Nodes int    `json:"nodes"`
	Edges int    `json:"edges"`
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
	p := Project{Name: project.Name, Nodes: len(project.Nodes)}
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
	return Accepted{Name: event.Subject()}, r.Catalog.Receive(ctx, event)
}

// Declare declares a system, or in a dry run says what that would do.
func (c *Client) Declare(ctx context.Context, s *spec.System, dryRun bool) (service.Declared, error) {
	list, err := call[DeclaredList](ctx, c, http.MethodPut, "/v1/lineage/systems", Declaration{s.YAML, dryRun})
	if err != nil || len(list.Systems) == 0 {
		return service.Declared{}, err
	}
	return list.Systems[0], nil
}

// Forget removes an outside system, an OpenLineage job, or dbt:PROJECT.
func (c *Client) Forget(ctx context.Context, name string) (*Accepted, error) {
	return call[Accepted](ctx, c, http.MethodDelete, "/v1/lineage/node"+query("id", name), nil)
}

// ImportManifest replaces a dbt project.
func (c *Client) ImportManifest(ctx context.Context, m *graph.Manifest) (*Project, error) {
	return call[Project](ctx, c, http.MethodPut, "/v1/lineage/dbt", m)
}
