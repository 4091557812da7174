package fleet

import "github.com/wasmark/wasmark/host/internal/run/runner"

// Metrics returns the figures of the pipelines that this host holds.
func (h *Host) Metrics() []runner.Metrics {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([]runner.Metrics, 0, len(h.slots))
	for _, s := range h.slots {
		if !s.deleted && s.runner.Epoch() > 0 {
			all = append(all, s.runner.Metrics())
		}
	}
	return all
}
