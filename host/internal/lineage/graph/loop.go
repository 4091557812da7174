package graph

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
)

// Loop finds a path by which p would read its own output, directly or indirectly. It returns the index of the source at
// which the path ends, and the names along the path in the order in which data flows. The path is nil if there is no loop.
// others may hold an older version of p. copies returns what a stream mirrors and sources.
//
// It builds no Graph, because it runs on every apply, and there may be thousands.
func Loop(p *spec.Pipeline, others []*spec.Pipeline, copies func(stream string) []Copy) (source int, path []string) {
	all := slices.DeleteFunc(slices.Clone(others), func(other *spec.Pipeline) bool { return other.Name == p.Name })
	s := &loopSearch{goal: p, all: append(all, p), copies: copies, seen: map[[2]string]bool{}}
	for i := range p.Sources {
		path = s.source(&p.Sources[i])
		if path != nil {
			return i, append(path, p.Name)
		}
	}
	return 0, nil
}

// loopSearch searches upstream. Each method returns the path from the goal to its argument, or nil.
type loopSearch struct {
	goal   *spec.Pipeline
	copies func(string) []Copy
	all    []*spec.Pipeline
	seen   map[[2]string]bool // a stream and a filter, or a pipeline and ""
}

func (s *loopSearch) first(name, filter string) bool {
	seen := s.seen[[2]string{name, filter}]
	s.seen[[2]string{name, filter}] = true
	return !seen
}

func (s *loopSearch) pipeline(p *spec.Pipeline) []string {
	if p == s.goal {
		return []string{p.Name}
	}
	if !s.first(p.Name, "") {
		return nil
	}
	for i := range p.Sources {
		if path := s.source(&p.Sources[i]); path != nil {
			return append(path, p.Name)
		}
	}
	return nil
}

func (s *loopSearch) source(source *spec.Source) []string {
	if source.Pipeline != "" {
		i := slices.IndexFunc(s.all, func(p *spec.Pipeline) bool { return p.Name == source.Pipeline })
		if i < 0 {
			return nil
		}
		return s.pipeline(s.all[i])
	}
	return s.stream(source.Stream, source.Subjects, everything)
}

// stream follows the part of subjects that lies within a filter. No subjects means all subjects.
func (s *loopSearch) stream(name string, subjects []string, within string) []string {
	if len(subjects) == 0 {
		subjects = allSubjects
	}
	for _, read := range subjects {
		filter, ok := subject.Intersect(read, within)
		if !ok || !s.first(name, filter) {
			continue
		}
		overlaps := func(written string) bool { return subject.Overlap(written, filter) }
		for _, writer := range s.all {
			if writer.Sink.Stream == name && slices.ContainsFunc(outputs(writer), overlaps) {
				if path := s.pipeline(writer); path != nil {
					return append(path, "stream "+name)
				}
			}
		}
		for _, c := range s.copies(name) {
			// A copy that renames subjects may or may not lead here. Only a certain loop is refused.
			if c.Cluster != "" || c.Renames && filter != everything {
				continue
			}
			if path := s.stream(c.Stream, c.Subjects, filter); path != nil {
				return append(path, "stream "+name)
			}
		}
	}
	return nil
}
