package natsclient

import (
	"log/slog"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// guarded runs a task that has nobody to report to. A panic in it is logged, and does not end the process.
func guarded(log *slog.Logger, task string, do func()) {
	if err := fatal.Guard(func() error { do(); return nil }); err != nil {
		log.Error("a background task failed; please report it", "task", task, "error", err)
	}
}
