package api

import (
	"context"
	"net/http"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Declaration is a request to add outside systems to the lineage graph.
type Declaration struct {
	Spec   string `json:"spec" doc:"Systems, as YAML documents"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// Declared is what declaring a system did, or would do.
type Declared struct {
	System  string  `json:"system"`
	Outcome Outcome `json:"outcome" enum:"created,configured,unchanged"`
	Before  string  `json:"before,omitempty" doc:"In a dry run: the YAML that is stored"`
}

// DeclaredList says what became of each system.
type DeclaredList struct {
	Systems []Declared `json:"systems"`
}

// Measurement reports the throughput, latency and backlog of an outside system.
type Measurement struct {
	System     string   `json:"system" doc:"NAME, NAME@CLUSTER or an ID"`
	From       string   `json:"from,omitempty" doc:"The figures are for the edge from this neighbour"`
	To         string   `json:"to,omitempty" doc:"The figures are for the edge to this neighbour"`
	Throughput *float64 `json:"throughput,omitempty" minimum:"0" doc:"Messages or rows a second"`
	Latency    string   `json:"latency,omitempty" doc:"A duration, such as 250ms"`
	Backlog    *uint64  `json:"backlog,omitempty"`
}

// Project is a dbt project that has been imported.
type Project struct {
	Name  string `json:"project"`
	Nodes int    `json:"nodes"`
	Edges int    `json:"edges"`
}

// Declare declares a system, or in a dry run says what that would do.
func (c *Client) Declare(ctx context.Context, s *spec.System, dryRun bool) (Declared, error) {
	list, err := Call[DeclaredList](ctx, c, http.MethodPut, "/v1/lineage/systems", Declaration{s.YAML, dryRun})
	if err != nil || len(list.Systems) == 0 {
		return Declared{}, err
	}
	return list.Systems[0], nil
}

// Forget removes an outside system, an OpenLineage job, or dbt:PROJECT.
func (c *Client) Forget(ctx context.Context, name string) (*Accepted, error) {
	return Call[Accepted](ctx, c, http.MethodDelete, "/v1/lineage/node"+query("id", name), nil)
}

// ImportManifest replaces a dbt project. The manifest is any value whose JSON has the form of dbt's manifest.json.
func (c *Client) ImportManifest(ctx context.Context, manifest any) (*Project, error) {
	return Call[Project](ctx, c, http.MethodPut, "/v1/lineage/dbt", manifest)
}
