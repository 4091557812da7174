package lineage

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/spec"
)

// Loop finds a way by which p would read what it has written, however indirectly. It returns the index of
// the source that leads there, and the names along the way as data flows, or nil if there is no such way.
// others may hold an older p. copies returns what a stream mirrors and sources.
//
// It builds no graph, since it runs at each of thousands of applies.
func Loop(p *spec.Pipeline, others []*spec.Pipeline, copies func(stream string) []Copy) (source int, way []string) {
	s := &loopSearch{
		goal: p, copies: copies, byName: map[string]*spec.Pipeline{p.Name: p}, writers: map[string][]*spec.Pipeline{p.Sink.Stream: {p}},
		seen: map[[2]string]bool{},
	}
	for _, other := range others {
		if other.Name != p.Name {
			s.byName[other.Name], s.writers[other.Sink.Stream] = other, append(s.writers[other.Sink.Stream], other)
		}
	}
	for i := range p.Sources {
		if way = s.source(&p.Sources[i]); way != nil {
			return i, append(way, p.Name)
		}
	}
	return 0, nil
}

// loopSearch goes upstream. Each method returns the way from the goal to what it was given, or nil.
type loopSearch struct {
	goal    *spec.Pipeline
	copies  func(string) []Copy
	byName  map[string]*spec.Pipeline
	writers map[string][]*spec.Pipeline
	seen    map[[2]string]bool // a stream and a filter, or a pipeline and ""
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
	if p == nil || !s.first(p.Name, "") {
		return nil
	}
	for i := range p.Sources {
		if way := s.source(&p.Sources[i]); way != nil {
			return append(way, p.Name)
		}
	}
	return nil
}

func (s *loopSearch) source(source *spec.Source) []string {
	if source.Pipeline != "" {
		return s.pipeline(s.byName[source.Pipeline])
	}
	return s.stream(source.Stream, source.Subjects, everything)
}

// stream follows those of the subjects, or of all if there are none, that lie within a filter.
func (s *loopSearch) stream(name string, subjects []string, within string) []string {
	if len(subjects) == 0 {
		subjects = allSubjects
	}
	for _, subject := range subjects {
		filter, ok := meet(subject, within)
		if !ok || !s.first(name, filter) {
			continue
		}
		for _, writer := range s.writers[name] {
			if slices.ContainsFunc(outputs(writer), func(out string) bool { _, ok := meet(out, filter); return ok }) {
				if way := s.pipeline(writer); way != nil {
					return append(way, "stream "+name)
				}
			}
		}
		for _, c := range s.copies(name) {
			// A copy that renames may or may not lead here, and a guess is no ground for a refusal.
			if c.Cluster != "" || c.Renames && filter != everything {
				continue
			}
			if way := s.stream(c.Stream, c.Subjects, filter); way != nil {
				return append(way, "stream "+name)
			}
		}
	}
	return nil
}
