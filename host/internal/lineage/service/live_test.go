package service

import (
	"testing"

	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

func TestAPipelineWithAFailedWindowIsNotHealthy(t *testing.T) {
	for failed, want := range map[int]string{0: graph.Healthy, 1: graph.Warning} {
		running := runner.Status{Phase: runner.Running, Time: &engine.Explanation{FailedCount: failed}}
		got := condition(&status.Report{Definition: &stored.Definition{}, Pipeline: &spec.Pipeline{}, Status: running})
		if got.Health != want {
			t.Errorf("with %d failed windows: got %+v, want %s", failed, got, want)
		}
	}
}
