package service

import (
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// record is a [stored.LineageRecord] in the graph's types.
type record struct {
	System  *spec.System
	Import  *graph.Import
	Object  *store.Object
	Run     *graph.RunState
	Figures *graph.Figures

	position jetstream.StreamPosition // of its message
	fault    string                   // why it cannot be read
}

func (r *record) empty() bool {
	return r.System == nil && r.Import == nil && r.Object == nil && r.Figures == nil && r.fault == ""
}

func recordFromStored(s *stored.LineageRecord) *record {
	return &record{
		System: s.System, Import: importFromStored(s.Import), Object: s.Object,
		Run: (*graph.RunState)(s.Run), Figures: (*graph.Figures)(s.Figures),
	}
}

func (r *record) toStored() *stored.LineageRecord {
	return &stored.LineageRecord{
		Version: stored.LineageVersion, System: r.System, Import: importToStored(r.Import), Object: r.Object,
		Run: (*stored.LineageRun)(r.Run), Figures: (*stored.LineageFigures)(r.Figures),
	}
}

func importFromStored(from *stored.LineageImport) *graph.Import {
	if from == nil {
		return nil
	}
	to := &graph.Import{Origin: from.Origin, Name: from.Name}
	for _, n := range from.Nodes {
		to.Nodes = append(to.Nodes, graph.Imported{
			Node: graph.Node{
				ID: n.ID, Type: n.Type, Cluster: n.Cluster, Name: n.Name, Origin: n.Origin, Description: n.Description,
				Owner: n.Owner, Contact: n.Contact, Labels: n.Labels, Subjects: n.Subjects,
				Cadence: n.Cadence, WriteMode: n.WriteMode, Freshness: n.Freshness, Properties: n.Properties,
			},
			Key: n.Key, Code: n.Code, Reads: n.Reads, Writes: n.Writes, FedBy: n.FedBy, DBT: (*graph.Selectable)(n.DBT),
		})
	}
	return to
}

func importToStored(from *graph.Import) *stored.LineageImport {
	if from == nil {
		return nil
	}
	to := &stored.LineageImport{Origin: from.Origin, Name: from.Name}
	for _, n := range from.Nodes {
		to.Nodes = append(to.Nodes, stored.LineageNode{
			ID: n.ID, Type: n.Type, Cluster: n.Cluster, Name: n.Name, Origin: n.Origin, Description: n.Description,
			Owner: n.Owner, Contact: n.Contact, Labels: n.Labels, Subjects: n.Subjects,
			Cadence: n.Cadence, WriteMode: n.WriteMode, Freshness: n.Freshness, Properties: n.Properties,
			Key: n.Key, Code: n.Code, Reads: n.Reads, Writes: n.Writes, FedBy: n.FedBy, DBT: (*stored.DBTAttributes)(n.DBT),
		})
	}
	return to
}
