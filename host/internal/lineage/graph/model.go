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
	ID          string // TYPE:NAME, or TYPE:NAME@CLUSTER
	Type        string
	Cluster     string // empty for what is on the host's own broker
	Name        string
	Origin      string // one of the From constants, or empty if it is only referred to
	Description string
	Owner       string
	Contact     string
	Labels      map[string]string
	Subjects    []string
	Cadence     string
	WriteMode   string
	Freshness   time.Duration // its SLA
	Properties  map[string]string

	Logic string
	Spec  string

	pipeline *spec.Pipeline
	dbt      []*dbtResource // one for each imported project that has it
}

// Edge is a flow of data.
type Edge struct {
	ID         string
	Type       string
	Cluster    string // that of the end which moves the data
	Name       string
	From       string
	To         string
	Subjects   []string // empty if it carries all of them
	Properties map[string]string
	Cycle      bool // it lies on a cycle of this view

	// Renames says that messages arrive under other subjects than they left with.
	Renames bool
}

// Figures are measurements. One that is not known is nil or zero.
type Figures struct {
	Throughput *float64       // messages a second
	Latency    *time.Duration // how far the data trails the clock
	Backlog    *uint64        // messages that wait
	LastActive time.Time
}

// Condition is how a node is doing.
type Condition struct {
	Health string // empty if it is not known
	Reason string // why it is not ok
	SLA    string // Met or Missed; empty without an SLA, or without figures to judge it by
	Figures
}

// LiveNode is a node as it is now.
type LiveNode struct {
	Node
	Condition
	Depth int // steps from the chosen node; negative upstream
}

// LiveEdge is an edge as it is now.
type LiveEdge struct {
	Edge
	Figures
}

// More counts the neighbours of a node that a view leaves out.
type More struct {
	Node      string
	Direction string
	Count     int
	Expand    string // add this to Scope.Expand to see the next of them
}

// View is a part of the graph.
type View struct {
	Chosen []string // the nodes that were asked for
	Nodes  []LiveNode
	Edges  []LiveEdge
	More   []More
	Notes  []string // what the graph lacks, and why
}

// Hit is a node that a search found.
type Hit struct {
	LiveNode
	Field string // what matched
	Text  string // the whole of what matched
}

// Found is the answer to a search, best first.
type Found struct {
	Hits  []Hit
	Total int
}

// Impact is all that lies downstream of something.
type Impact struct {
	Total  int
	Nodes  []Affected // the nearest of them
	Owners []Owner    // of all of them, those with the most first
}

// Affected is a node downstream.
type Affected struct {
	ID    string
	Type  string
	Name  string
	Owner string
	Depth int
}

// Owner is the owner of some of the affected nodes.
type Owner struct {
	Name     string
	Contacts []string
	Nodes    int
}

// Use counts the readers of a node or an edge.
type Use struct {
	Readers int // pipelines, consumers and systems that read it, directly or through streams
	Active  int // those of them that are known to be at work
	Words   string
}

// Detail says how a node or an edge is made. An edge is made by the end that moves the data.
type Detail struct {
	Node     LiveNode // for an edge, the end that moves the data
	Edge     *LiveEdge
	Logic    []string // in plain sentences
	Spec     string   // YAML, or a model's SQL
	Use      Use
	Affected Impact
}
