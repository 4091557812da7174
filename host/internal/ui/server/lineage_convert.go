package server

import (
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// This file copies the lineage graph's answers into the types of package api. Where two types have the same fields, a Go
// conversion does it, which stops compiling as soon as they differ.

func viewOf(v *graph.View) *api.LineageView {
	return &api.LineageView{
		Chosen: v.Chosen, Nodes: convertAll(v.Nodes, nodeOf), Edges: convertAll(v.Edges, edgeOf), Notes: v.Notes,
		More: convertAll(v.More, func(m *graph.More) api.LineageMore { return api.LineageMore(*m) }),
	}
}

func nodeOf(n *graph.LiveNode) api.LineageLiveNode {
	return api.LineageLiveNode{
		LineageNode: api.LineageNode{
			ID: n.ID, Type: n.Type, Cluster: n.Cluster, Name: n.Name, Origin: n.Origin, Description: n.Description, Owner: n.Owner,
			Contact: n.Contact, Labels: n.Labels, Subjects: n.Subjects, Cadence: n.Cadence, WriteMode: n.WriteMode,
			Freshness: n.Freshness, Properties: n.Properties,
		},
		LineageCondition: api.LineageCondition{Health: n.Health, Reason: n.Reason, SLA: n.SLA, LineageFigures: api.LineageFigures(n.Figures)},
		Depth:            n.Depth,
	}
}

func edgeOf(e *graph.LiveEdge) api.LineageLiveEdge {
	return api.LineageLiveEdge{
		ID: e.ID, Type: e.Type, Cluster: e.Cluster, Name: e.Name, From: e.From, To: e.To, Subjects: e.Subjects,
		Properties: e.Properties, Cycle: e.Cycle, LineageFigures: api.LineageFigures(e.Figures),
	}
}

func foundOf(f *graph.Found) *api.LineageFound {
	return &api.LineageFound{Total: f.Total, Hits: convertAll(f.Hits, func(h *graph.Hit) api.LineageHit {
		return api.LineageHit{LineageLiveNode: nodeOf(&h.LiveNode), Field: h.Field, Text: h.Text}
	})}
}

func detailOf(d *graph.Detail) *api.LineageDetail {
	out := &api.LineageDetail{Node: nodeOf(&d.Node), Logic: d.Logic, Spec: d.Spec, Use: api.LineageUse(d.Use), Affected: impactOf(d.Affected)}
	if d.Edge != nil {
		out.Edge = new(edgeOf(d.Edge))
	}
	return out
}

func impactOf(i graph.Impact) api.LineageImpact {
	return api.LineageImpact{
		Total:  i.Total,
		Nodes:  convertAll(i.Nodes, func(n *graph.Affected) api.LineageAffected { return api.LineageAffected(*n) }),
		Owners: convertAll(i.Owners, func(o *graph.Owner) api.LineageOwner { return api.LineageOwner(*o) }),
	}
}
