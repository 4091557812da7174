package cluster

import (
	"log/slog"
	"runtime/debug"

	"github.com/wasmark/wasmark/host/internal/run/hostmemory"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// memoryWatch keeps a host that has reached its limit of memory from taking more pipelines.
type memoryWatch struct {
	shared *sharedState
	log    *slog.Logger
	limit  int64

	slotsAtCheck int // how many slots the host had at the previous check
}

// check measures the memory in use, and tells the other hosts when it rises above the limit or falls below it.
func (w *memoryWatch) check() {
	w.shared.mu.Lock()
	was, fewerRuns := w.shared.outOfMemory, len(w.shared.slots) < w.slotsAtCheck
	w.slotsAtCheck = len(w.shared.slots)
	w.shared.mu.Unlock()
	if was && fewerRuns {
		debug.FreeOSMemory() // otherwise the freed memory would show only minutes later
	}
	used := hostmemory.Resident()
	out := used >= w.limit
	if out == was {
		return
	}
	sizes := []any{"used", used, "max_memory", w.limit}
	if out {
		w.log.Warn("host is out of memory, and takes no more pipelines", sizes...)
	} else {
		w.log.Info("host has memory for more pipelines", sizes...)
	}
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	w.shared.outOfMemory = out
	wakeup.Send(w.shared.heartbeatNow)
	wakeup.Send(w.shared.changed)
}
