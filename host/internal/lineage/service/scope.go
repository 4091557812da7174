package service

import (
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
)

// withinScope returns the facts that a token may know. Imports and notes belong to no team, so a scope has none.
func withinScope(all *graph.Facts, t *access.Token) *graph.Facts {
	if t.Scope == nil {
		return all
	}
	f := &graph.Facts{
		Pipelines: keep(all.Pipelines, func(p graph.Deployed) bool { return t.Sees(p.Labels) }),
		Systems:   keep(all.Systems, func(s *spec.System) bool { return t.Sees(s.Labels) }),
		Streams:   keep(all.Streams, func(s graph.StreamFact) bool { return hasStream(t, s.Name) }),
	}
	for i := range f.Streams {
		s := &f.Streams[i]
		s.Subjects = keep(s.Subjects, t.HasSubjects)
		s.Copies = keep(s.Copies, func(c graph.Copy) bool { return hasStream(t, c.Stream) })
		s.Consumers = keep(s.Consumers, func(c graph.ConsumerFact) bool { return t.Sees(c.Metadata) })
	}
	return f
}

func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !wanted(item) })
}

func hasStream(t *access.Token, name string) bool {
	bucket, isBucket := strings.CutPrefix(name, spec.BucketStream(""))
	return t.HasStream(name) || isBucket && t.HasBucket(bucket)
}

// scopedLive has no figures for the nodes that a token's facts only refer to.
type scopedLive struct {
	graph.Live
	token *access.Token
}

func (l scopedLive) knows(n *graph.Node) bool {
	if n.Type == graph.Stream && n.Cluster == "" {
		return hasStream(l.token, n.Name)
	}
	return n.Origin != ""
}

func (l scopedLive) Node(n *graph.Node) graph.Condition {
	if !l.knows(n) {
		return graph.Condition{}
	}
	return l.Live.Node(n)
}

func (l scopedLive) Edge(e *graph.Edge, from, to *graph.Node) graph.Figures {
	if !l.knows(from) || !l.knows(to) {
		return graph.Figures{}
	}
	return l.Live.Edge(e, from, to)
}

// hideOutsideScope replaces those steps of a loop that a token may not know.
func hideOutsideScope(steps []string, loops *graph.Loops, t *access.Token) {
	for i, step := range steps {
		stream, isStream := strings.CutPrefix(step, "stream ")
		if p := loops.Pipeline(step); isStream && !hasStream(t, stream) || p != nil && !t.Sees(p.Labels) {
			steps[i] = "…"
		}
	}
}
