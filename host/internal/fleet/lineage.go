package fleet

import (
	"context"
	"time"

	"github.com/wasmark/wasmark/host/internal/runner"
)

// Edition returns a number that grows whenever a pipeline's definition changes, through whichever host.
func (c *Census) Edition(ctx context.Context) (edition uint64) {
	c.catchUp(ctx)
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	for _, p := range c.host.view.pipelines {
		edition = max(edition, p.defSeq)
	}
	return edition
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
