package cluster

import (
	"log/slog"
	"math"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"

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
	used := memoryInUse()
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

// memoryInUse returns the resident size. Without /proc it is what Go holds, which leaves out mapped guest memory.
func memoryInUse() int64 {
	if self, err := procfs.Self(); err == nil {
		if stat, err := self.Stat(); err == nil {
			return int64(stat.ResidentMemory())
		}
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// defaultMaxMemory is 90% of what the machine has or the container may use, in whole MiB.
func defaultMaxMemory() int64 {
	least := uint64(math.MaxInt64)
	for _, ask := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if size, err := ask(); err == nil {
			least = min(least, size)
		}
	}
	return int64(least/10*9) >> 20 << 20
}
