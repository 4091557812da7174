package definitions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// A link is a source that names another pipeline. This file checks links.
// Loops that pass through the subjects of a stream are found by graph.Loop.

// PostOrder returns the roots and every name that next leads to, each after the names that it leads to.
// On a cycle, the name that was reached first comes last.
func PostOrder(roots []string, next func(name string) []string) (order []string) {
	seen := map[string]bool{}
	var visit func(names []string)
	visit = func(names []string) {
		for _, name := range names {
			if !seen[name] {
				seen[name] = true
				visit(next(name))
				order = append(order, name)
			}
		}
	}
	visit(roots)
	return order
}

// InOrder sorts files so that each comes after the pipelines it reads.
func InOrder(files []*spec.File) (sorted []*spec.File) {
	var names []string
	byName := map[string]*spec.File{}
	for _, f := range files {
		names = append(names, f.Name)
		byName[f.Name] = f
	}
	for _, name := range PostOrder(names, func(name string) []string { return linksOf(byName[name]) }) {
		if f := byName[name]; f != nil {
			sorted = append(sorted, f)
		}
	}
	return sorted
}

// linksOf returns the pipelines that f reads. f may be nil.
func linksOf(f *spec.File) (names []string) {
	if f == nil {
		return nil
	}
	for _, source := range f.Sources {
		if source.Pipeline != "" {
			names = append(names, source.Pipeline)
		}
	}
	return names
}

// CheckTogether reports the links between files that an apply would refuse, before any of the files is applied.
func CheckTogether(files []*spec.File) (faults error) {
	byName := map[string]*spec.File{}
	for _, f := range files {
		byName[f.Name] = f
	}
	// A search for a loop ignores the files that are already checked, so that each loop is reported once.
	unchecked := maps.Clone(byName)
	links := func(name string) []string { return linksOf(unchecked[name]) }
	for _, f := range InOrder(files) {
		delete(unchecked, f.Name)
		for i, source := range f.Sources {
			if upstream := byName[source.Pipeline]; upstream != nil {
				faults = errors.Join(faults, checkLink(f, i, &upstream.Pipeline, links))
			}
		}
	}
	return faults
}

// checkLink says why a source of f cannot read upstream. links returns the pipelines that a pipeline reads.
func checkLink(f *spec.File, source int, upstream *spec.Pipeline, links func(name string) []string) error {
	if _, fault := whyNotASource(upstream); fault != "" {
		return f.Errorf(linkPointer(source), "%s %s", upstream.Name, fault)
	}
	if slices.Contains(PostOrder([]string{upstream.Name}, links), f.Name) {
		return f.Errorf(linkPointer(source), "%s reads from %s, so this pipeline would feed itself", upstream.Name, f.Name)
	}
	return nil
}

func linkPointer(source int) string { return fmt.Sprintf("/sources/%d/pipeline", source) }

// whyNotASource says why a pipeline that reads p would count some of its windows twice, and which setting of p causes that.
func whyNotASource(p *spec.Pipeline) (pointer, fault string) {
	switch {
	case p.Sink.Guarantee != spec.ExactlyOnce:
		return "/sink/guarantee", "may lose or repeat results, and sends no watermark: give it `sink.guarantee: exactly_once`"
	case !p.Emit.Final && (p.Late.Allowed > 0 || p.Emit.Early > 0):
		return "/emit", "sends several revisions of a window, and each would be counted: give it `emit.mode: final`"
	}
	return "", ""
}

// NoSourcePipeline returns the error for a source of f that names a pipeline which does not exist.
func NoSourcePipeline(f *spec.File, source int) error {
	return f.Errorf(linkPointer(source), "there is no pipeline named %s: apply it first, or in the same command", f.Sources[source].Pipeline)
}

// upstreams looks up the stored pipelines that f reads, except those in skip, and checks each link.
func (s Store) upstreams(ctx context.Context, f *spec.File, skip []string) (map[string]stored.Upstream, error) {
	var readErr error
	links := func(name string) []string {
		d, _, err := s.read(ctx, name)
		readErr = cmp.Or(readErr, err)
		return slices.Collect(maps.Keys(d.Upstreams))
	}
	found := map[string]stored.Upstream{}
	for i, source := range f.Sources {
		if source.Pipeline == "" || slices.Contains(skip, source.Pipeline) {
			continue
		}
		d, err := s.Get(ctx, source.Pipeline)
		if errors.Is(err, ErrNoPipeline) {
			return nil, NoSourcePipeline(f, i)
		}
		if err != nil {
			return nil, err
		}
		p, err := d.Pipeline()
		if err != nil {
			return nil, err
		}
		if err := checkLink(f, i, p, links); err != nil {
			return nil, err
		}
		if readErr != nil {
			return nil, readErr
		}
		u := stored.Upstream{Stream: p.Sink.Stream, Results: output.ResultFilter(p), Generation: d.Generation, Resharded: d.Reshardings > 0}
		u.From, u.Until = d.Bounds(p)
		found[p.Name] = u
	}
	return found, nil
}
