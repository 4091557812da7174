package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// This file keeps the operations within the scope of the caller's token.

// Sees reports whether a pipeline is within the caller's scope. For a token with a scope, one that does not exist is not.
func (s *Service) Sees(ctx context.Context, name string) bool {
	t := access.Of(ctx)
	if t.Scope == nil {
		return true
	}
	d := s.host.Definition(name)
	return d != nil && t.Sees(d.PipelineOrStub().Labels)
}

// checkScope refuses a pipeline that names anything outside the caller's scope. pending is as in [ApplyOptions].
func (s *Service) checkScope(ctx context.Context, f *spec.File, pending []string) error {
	t := access.Of(ctx)
	if t.Scope == nil {
		return nil
	}
	if err := t.CheckPipeline(f); err != nil {
		return err
	}
	if name, _, named := strings.Cut(f.Plugin.Ref, "@"); named && pluginstore.IsStored(f.Plugin.Ref) && !t.HasPlugin(name) {
		return f.Errorf("/plugin/ref", "%w", t.Deny("plugin %s", name))
	}
	if slices.ContainsFunc(f.Sources, func(source spec.Source) bool { return source.Pipeline != "" }) {
		if err := s.host.CatchUp(ctx); err != nil {
			return err
		}
	}
	for i, source := range f.Sources {
		switch {
		case s.host.Owns(source.Stream):
			return f.Errorf(fmt.Sprint("/sources/", i), "%w", t.Deny("stream %s", source.Stream))
		case source.Pipeline != "" && !s.Sees(ctx, source.Pipeline) && !slices.Contains(pending, source.Pipeline):
			return definitions.NoSourcePipeline(f, i)
		}
	}
	return nil
}

// hiddenPipelines stands in a message for the pipelines that are outside the caller's scope.
const hiddenPipelines = "another team's pipeline"

// shown returns names as a message may show them.
func (s *Service) shown(ctx context.Context, names []string) []string {
	seen := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !s.Sees(ctx, name) })
	if len(seen) < len(names) {
		seen = append(seen, hiddenPipelines)
	}
	return seen
}

// checkCascade refuses a reset that would reach a pipeline outside the caller's scope.
func (s *Service) checkCascade(ctx context.Context, downstream []string) error {
	if slices.ContainsFunc(downstream, func(name string) bool { return !s.Sees(ctx, name) }) {
		return access.Of(ctx).Deny("a pipeline that would be reset with this one")
	}
	return nil
}
