package stored

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// LineageVersion is the format of the lineage records that this release writes.
const LineageVersion = 1

// LineagePrefix starts the key of a LineageRecord.
const LineagePrefix = "lineage."

// LineageRecord is a part of the lineage graph that a person or another tool has supplied.
// To delete one, a host writes it empty, so that every other host reads the deletion.
type LineageRecord struct {
	Version int             `json:"version"`
	System  *spec.System    `json:"system,omitempty"`
	Import  *LineageImport  `json:"import,omitempty"`
	Object  *store.Object   `json:"object,omitempty"` // holds a LineageImport that may not fit in a message
	Run     *LineageRun     `json:"run,omitempty"`
	Figures *LineageFigures `json:"figures,omitempty"`
}

// LineageImport is a dbt project, or an OpenLineage job or dataset.
type LineageImport struct {
	Origin string        `json:"origin"`
	Name   string        `json:"name"`
	Nodes  []LineageNode `json:"nodes"`
}

// LineageNode is a node of an import, with its edges.
type LineageNode struct {
	ID          string            `json:"id"`
	Type        string            `json:"type"`
	Cluster     string            `json:"cluster,omitempty"`
	Name        string            `json:"name"`
	Origin      string            `json:"origin,omitempty"`
	Description string            `json:"description,omitempty"`
	Owner       string            `json:"owner,omitempty"`
	Contact     string            `json:"contact,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Subjects    []string          `json:"subjects,omitempty"`
	Cadence     string            `json:"cadence,omitempty"`
	WriteMode   string            `json:"write_mode,omitempty"`
	Freshness   time.Duration     `json:"freshness_ns,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`

	Key    string         `json:"key"`
	Code   string         `json:"code,omitempty"`
	Reads  []string       `json:"reads,omitempty"`
	Writes []string       `json:"writes,omitempty"`
	FedBy  []string       `json:"fed_by,omitempty"`
	DBT    *DBTAttributes `json:"dbt,omitempty"`
}

// DBTAttributes is what dbt's selector methods need to know of a node.
type DBTAttributes struct {
	FQN       []string            `json:"fqn,omitempty"`
	Path      string              `json:"path,omitempty"`
	PatchPath string              `json:"patch_path,omitempty"` // of the YAML file that describes it
	Group     string              `json:"group,omitempty"`
	Access    string              `json:"access,omitempty"`
	Version   string              `json:"version,omitempty"` // of a model: latest, prerelease, old or none
	Config    map[string][]string `json:"config,omitempty"`  // by the keys that lead to the values, with dots between
}

// LineageRun is what a job's OpenLineage events have said of its runs.
type LineageRun struct {
	ID        string    `json:"id,omitempty"` // of the run whose datasets the graph has
	Time      time.Time `json:"time"`         // of the newest event
	Completed time.Time `json:"completed,omitzero"`
	Failure   string    `json:"failure,omitempty"` // of the last run that ended
}

// LineageFigures is the latest measurement that was sent for an outside system or an edge.
type LineageFigures struct {
	Throughput *float64       `json:"throughput,omitempty"`
	Latency    *time.Duration `json:"latency_ns,omitempty"`
	Backlog    *uint64        `json:"backlog,omitempty"`
	LastActive time.Time      `json:"last_active,omitzero"`
}
