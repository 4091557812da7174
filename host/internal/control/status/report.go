package status

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Unknown is the phase of a pipeline whose host does not answer.
const Unknown runner.Phase = "unknown"

// Report is a pipeline as it was applied and as it runs.
type Report struct {
	Definition *stored.Definition
	Pipeline   *spec.Pipeline
	Status     runner.Status
	// Settled is true if Status reflects the latest apply, pause, resume or redrive.
	Settled bool
	Now     time.Time
	Sources []Backlog // only in the report on one pipeline
	// Shards has a report on each shard, in order. The rest of this one then sums them up.
	Shards   []*Report
	Unrouted *UnroutedRecord // only in the report on one pipeline
	// Resharding is set while the number of shards changes. The report is then on the former shards.
	Resharding *Resharding

	awaited bool // see [cluster.Placement]
}

// Freshness says whether the pipeline has an SLA that can be judged now, and whether it misses it.
// Without a watermark, the SLA counts from the apply.
func (r *Report) Freshness() (judged, missed bool) {
	since, phase := r.Definition.Applied, r.Status.Phase
	if watermark := r.Watermark(); !watermark.IsZero() {
		since = watermark
	}
	judged = r.Pipeline.Freshness > 0 && phase != runner.Complete && phase != runner.Starting && phase != Unknown
	return judged, judged && r.Now.Sub(since) > r.Pipeline.Freshness
}

// Watermark is zero while the pipeline has none.
func (r *Report) Watermark() time.Time {
	if r.Status.Time == nil {
		return time.Time{}
	}
	return r.Status.Time.Watermark
}
