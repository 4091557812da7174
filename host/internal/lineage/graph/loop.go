package graph

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/subject"
)

// Loops finds loops among pipelines. It builds no Graph, because it runs on every apply, and there may be thousands.
type Loops struct {
	byName  map[string]*spec.Pipeline
	writers map[string][]*spec.Pipeline // by sink stream
	copies  func(stream string) []Copy
}

// NewLoops takes the pipelines that there are. copies returns what a stream mirrors and sources.
func NewLoops(pipelines []*spec.Pipeline, copies func(stream string) []Copy) *Loops {
	l := &Loops{byName: make(map[string]*spec.Pipeline, len(pipelines)), writers: map[string][]*spec.Pipeline{}, copies: copies}
	for _, p := range pipelines {
		l.set(p.Name, p)
	}
	return l
}

// set removes the pipeline with a name if p is nil.
func (l *Loops) set(name string, p *spec.Pipeline) {
	if old := l.byName[name]; old != nil {
		l.writers[old.Sink.Stream] = slices.DeleteFunc(l.writers[old.Sink.Stream], func(w *spec.Pipeline) bool { return w == old })
	}
	l.byName[name] = p
	if p != nil {
		l.writers[p.Sink.Stream] = append(l.writers[p.Sink.Stream], p)
	}
}

// Pipeline returns the pipeline with a name, or nil.
func (l *Loops) Pipeline(name string) *spec.Pipeline { return l.byName[name] }

// Add adds p in place of any older version, unless p would read its own output, directly or indirectly. It then returns the
// names along that path in the order in which data flows, and the index of the source at which the path ends.
func (l *Loops) Add(p *spec.Pipeline) (source int, path []string) {
	older := l.byName[p.Name]
	l.set(p.Name, p)
	s := &loopSearch{Loops: l, goal: p, seen: map[[2]string]bool{}}
	for i := range p.Sources {
		path = s.source(&p.Sources[i])
		if path != nil {
			l.set(p.Name, older)
			return i, append(path, p.Name)
		}
	}
	return 0, nil
}

// loopSearch searches upstream. Each method returns the path from the goal to its argument, or nil.
type loopSearch struct {
	*Loops
	goal *spec.Pipeline
	seen map[[2]string]bool // a stream and a filter, or a pipeline and ""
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
		if p := s.byName[source.Pipeline]; p != nil {
			return s.pipeline(p)
		}
		return nil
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
		for _, writer := range s.writers[name] {
			if slices.ContainsFunc(outputs(writer), overlaps) {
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
