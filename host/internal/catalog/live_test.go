package catalog

import (
	"testing"

	"github.com/wasmark/wasmark/host/internal/engine"
	"github.com/wasmark/wasmark/host/internal/fleet"
	"github.com/wasmark/wasmark/host/internal/lineage"
	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/runner"
	"github.com/wasmark/wasmark/host/internal/spec"
)

func TestAPipelineWithAFailedWindowIsNotHealthy(t *testing.T) {
	for failed, want := range map[int]string{0: lineage.Healthy, 1: lineage.Warning} {
		status := runner.Status{Phase: runner.Running, Time: &engine.Explanation{FailedCount: failed}}
		got := condition(&fleet.Report{Definition: &registry.Definition{}, Pipeline: &spec.Pipeline{}, Status: status})
		if got.Health != want {
			t.Errorf("with %d failed windows: got %+v, want %s", failed, got, want)
		}
	}
}
