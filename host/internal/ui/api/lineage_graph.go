package api

import "time"

// LineageView is a part of the lineage graph.
type LineageView struct {
	Chosen []string          `json:"chosen" doc:"The nodes that were asked for"`
	Nodes  []LineageLiveNode `json:"nodes"`
	Edges  []LineageLiveEdge `json:"edges"`
	More   []LineageMore     `json:"more,omitempty"`
	Notes  []string          `json:"notes,omitempty" doc:"What the graph lacks, and why"`
}

// LineageLiveNode is a node with its present condition.
type LineageLiveNode struct {
	LineageNode
	LineageCondition
	Depth int `json:"depth" doc:"Steps from the chosen node; negative upstream"`
}

// LineageNode is something that holds, computes or uses data.
type LineageNode struct {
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
}

// LineageCondition is how a node is doing.
type LineageCondition struct {
	Health string `json:"health,omitempty" enum:"ok,warning,failing,paused" doc:"Absent if it is not known"`
	Reason string `json:"reason,omitempty" doc:"Why it is not ok"`
	SLA    string `json:"sla,omitempty" enum:"met,missed" doc:"Absent without an SLA, or without figures to judge it by"`
	LineageFigures
}

// LineageFigures are the measurements of a node or an edge. One that is not known is absent.
type LineageFigures struct {
	Throughput *float64       `json:"throughput,omitempty" doc:"Messages a second"`
	Latency    *time.Duration `json:"latency_ns,omitempty" doc:"How far the data trails the clock"`
	Backlog    *uint64        `json:"backlog,omitempty" doc:"Messages that wait"`
	LastActive time.Time      `json:"last_active,omitzero"`
}

// LineageLiveEdge is a flow of data, with its present figures.
type LineageLiveEdge struct {
	ID         string            `json:"id"`
	Type       string            `json:"type" enum:"reads,writes,feeds,runs,mirrors,sources"`
	Cluster    string            `json:"cluster,omitempty" doc:"That of the end which moves the data"`
	Name       string            `json:"name"`
	From       string            `json:"from"`
	To         string            `json:"to"`
	Subjects   []string          `json:"subjects,omitempty" doc:"Absent if it carries all of them"`
	Properties map[string]string `json:"properties,omitempty"`
	Cycle      bool              `json:"cycle,omitempty" doc:"It lies on a cycle of this view"`
	LineageFigures
}

// LineageMore counts the neighbours of a node that a view leaves out.
type LineageMore struct {
	Node      string `json:"node"`
	Direction string `json:"direction" enum:"up,down"`
	Count     int    `json:"count"`
	Expand    string `json:"expand" doc:"Add this to the request's expand to see the next of them"`
}

// LineageFound is the answer to a search, with the best hit first.
type LineageFound struct {
	Hits  []LineageHit `json:"hits"`
	Total int          `json:"total"`
}

// LineageHit is a node that a search found.
type LineageHit struct {
	LineageLiveNode
	Field string `json:"field" enum:"name,subject,owner,label,cluster" doc:"What matched"`
	Text  string `json:"text" doc:"The whole of what matched"`
}

// LineageDetail says how a node or an edge is made, and who depends on it.
type LineageDetail struct {
	Node     LineageLiveNode  `json:"node" doc:"For an edge, the end that moves the data"`
	Edge     *LineageLiveEdge `json:"edge,omitempty"`
	Logic    []string         `json:"logic" doc:"In plain sentences"`
	Spec     string           `json:"spec,omitempty" doc:"YAML, or a model's SQL"`
	Use      LineageUse       `json:"use"`
	Affected LineageImpact    `json:"affected"`
}

// LineageUse counts the readers of a node or an edge.
type LineageUse struct {
	Readers int    `json:"readers" doc:"Pipelines, consumers and systems that read it, directly or through streams"`
	Active  int    `json:"active" doc:"Those of them that are known to be at work"`
	Words   string `json:"words"`
}

// LineageImpact is all that lies downstream of some nodes, or of an edge.
type LineageImpact struct {
	Total  int               `json:"total"`
	Nodes  []LineageAffected `json:"nodes" doc:"The nearest of them"`
	Owners []LineageOwner    `json:"owners" doc:"Of all of them, those with the most first"`
}

// LineageAffected is a node downstream.
type LineageAffected struct {
	ID    string `json:"id"`
	Type  string `json:"type"`
	Name  string `json:"name"`
	Owner string `json:"owner,omitempty"`
	Depth int    `json:"depth"`
}

// LineageOwner is the owner of some of the affected nodes.
type LineageOwner struct {
	Name     string   `json:"name"`
	Contacts []string `json:"contacts,omitempty"`
	Nodes    int      `json:"nodes"`
}
