// Package graph builds the lineage graph, which shows where data comes from and where it goes, and answers queries on it. It
// also reads dbt manifests and OpenLineage events. It does no I/O. docs/lineage.md describes the graph for users.
package graph

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// The types of node that the graph finds by itself. Package spec lists those that people declare.
const (
	Pipeline = "pipeline"
	Plugin   = "plugin"
	Stream   = "stream"
	Consumer = "consumer"
	Job      = "job"
	Dataset  = "dataset"
	Table    = "table"
	Unknown  = "unknown" // something refers to it, and nothing says what it is
)

// The types of edge. Every edge points the way that data flows.
const (
	Reads   = "reads"
	Writes  = "writes"
	Feeds   = "feeds" // one pipeline's results and watermark go to another
	Runs    = "runs"  // from a plugin to a pipeline
	Mirrors = "mirrors"
	Sources = "sources"
)

// Where the graph learnt of a node.
const (
	FromWasmark     = "wasmark"
	FromJetStream   = "jetstream"
	FromDeclaration = "declared"
	FromOpenLineage = "openlineage"
	FromDBT         = "dbt"
)

// The states of a node's health, and the verdicts on its SLA.
const (
	Healthy = "ok"
	Warning = "warning"
	Failing = "failing"
	Paused  = "paused"

	Met    = "met"
	Missed = "missed"
)

// Node is something that holds, computes or uses data.
type Node struct {
	ID          string            `json:"id" doc:"TYPE:NAME, or TYPE:NAME@CLUSTER"`
	Type        string            `json:"type"`
	Cluster     string            `json:"cluster,omitempty" doc:"Absent for what is on the host's own broker"`
	Name        string            `json:"name"`
	Origin      string            `json:"origin,omitempty" enum:"wasmark,jetstream,declared,openlineage,dbt" doc:"Absent if it is only referred to"`
	Description string            `json:"description,omitempty"`
	Owner       string            `json:"owner,omitempty"`
	Contact     string            `json:"contact,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Subjects    []string          `json:"subjects,omitempty"`
	Cadence     string            `json:"cadence,omitempty" enum:"real_time,near_real_time,batch"`
	WriteMode   string            `json:"write_mode,omitempty" enum:"append,upsert"`
	Freshness   time.Duration     `json:"freshness_ns,omitempty" doc:"Its SLA"`
	Properties  map[string]string `json:"properties,omitempty"`

	Logic string `json:"-"`
	Spec  string `json:"-"`

	pipeline *spec.Pipeline
	dbt      []*dbtResource // one for each imported project that has it
}

// Edge is a flow of data.
type Edge struct {
	ID         string            `json:"id"`
	Type       string            `json:"type" enum:"reads,writes,feeds,runs,mirrors,sources"`
	Cluster    string            `json:"cluster,omitempty" doc:"That of the end which moves the data"`
	Name       string            `json:"name"`
	From       string            `json:"from"`
	To         string            `json:"to"`
	Subjects   []string          `json:"subjects,omitempty" doc:"Absent if it carries all of them"`
	Properties map[string]string `json:"properties,omitempty"`
	Cycle      bool              `json:"cycle,omitempty" doc:"It lies on a cycle of this view"`

	// Renames says that messages arrive under other subjects than they left with.
	Renames bool `json:"-"`
}

// Figures are measurements. One that is not known is absent.
type Figures struct {
	Throughput *float64       `json:"throughput,omitempty" doc:"Messages a second"`
	Latency    *time.Duration `json:"latency_ns,omitempty" doc:"How far the data trails the clock"`
	Backlog    *uint64        `json:"backlog,omitempty" doc:"Messages that wait"`
	LastActive time.Time      `json:"last_active,omitzero"`
}

// Condition is how a node is doing.
type Condition struct {
	Health string `json:"health,omitempty" enum:"ok,warning,failing,paused" doc:"Absent if it is not known"`
	Reason string `json:"reason,omitempty" doc:"Why it is not ok"`
	SLA    string `json:"sla,omitempty" enum:"met,missed" doc:"Absent without an SLA, or without figures to judge it by"`
	Figures
}

// LiveNode is a node as it is now.
type LiveNode struct {
	Node
	Condition
	Depth int `json:"depth" doc:"Steps from the chosen node; negative upstream"`
}

// LiveEdge is an edge as it is now.
type LiveEdge struct {
	Edge
	Figures
}

// More counts the neighbours of a node that a view leaves out.
type More struct {
	Node      string `json:"node"`
	Direction string `json:"direction" enum:"up,down"`
	Count     int    `json:"count"`
	Expand    string `json:"expand" doc:"Add this to the request's expand to see the next of them"`
}

// View is a part of the graph.
type View struct {
	Chosen []string   `json:"chosen" doc:"The nodes that were asked for"`
	Nodes  []LiveNode `json:"nodes"`
	Edges  []LiveEdge `json:"edges"`
	More   []More     `json:"more,omitempty"`
	Notes  []string   `json:"notes,omitempty" doc:"What the graph lacks, and why"`
}

// Hit is a node that a search found.
type Hit struct {
	LiveNode
	Field string `json:"field" enum:"name,subject,owner,label,cluster" doc:"What matched"`
	Text  string `json:"text" doc:"The whole of what matched"`
}

// Found is the answer to a search, best first.
type Found struct {
	Hits  []Hit `json:"hits"`
	Total int   `json:"total"`
}

// Impact is all that lies downstream of something.
type Impact struct {
	Total  int        `json:"total"`
	Nodes  []Affected `json:"nodes" doc:"The nearest of them"`
	Owners []Owner    `json:"owners" doc:"Of all of them, those with the most first"`
}

// Affected is a node downstream.
type Affected struct {
	ID    string `json:"id"`
	Type  string `json:"type"`
	Name  string `json:"name"`
	Owner string `json:"owner,omitempty"`
	Depth int    `json:"depth"`
}

// Owner is the owner of some of the affected nodes.
type Owner struct {
	Name     string   `json:"name"`
	Contacts []string `json:"contacts,omitempty"`
	Nodes    int      `json:"nodes"`
}

// Use counts the readers of a node or an edge.
type Use struct {
	Readers int    `json:"readers" doc:"Pipelines, consumers and systems that read it, directly or through streams"`
	Active  int    `json:"active" doc:"Those of them that are known to be at work"`
	Words   string `json:"words"`
}

// Detail says how a node or an edge is made. An edge is made by the end that moves the data.
type Detail struct {
	Node     LiveNode  `json:"node" doc:"For an edge, the end that moves the data"`
	Edge     *LiveEdge `json:"edge,omitempty"`
	Logic    []string  `json:"logic" doc:"In plain sentences"`
	Spec     string    `json:"spec,omitempty" doc:"YAML, or a model's SQL"`
	Use      Use       `json:"use"`
	Affected Impact    `json:"affected"`
}
