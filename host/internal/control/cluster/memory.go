package cluster

import (
	"math"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"

	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// checkMemory measures the memory in use, and tells the other hosts when it rises above the limit or falls below it.
func (h *Host) checkMemory() {
	h.mu.Lock()
	was, fewerRuns := h.outOfMemory, len(h.slots) < h.slotsAtMemoryCheck
	h.slotsAtMemoryCheck = len(h.slots)
	h.mu.Unlock()
	if was && fewerRuns {
		debug.FreeOSMemory() // otherwise the freed memory would show only minutes later
	}
	used := memoryInUse()
	out := used >= h.Capacity.MaxMemory
	if out == was {
		return
	}
	sizes := []any{"used", used, "max_memory", h.Capacity.MaxMemory}
	if out {
		h.Log.Warn("host is out of memory, and takes no more pipelines", sizes...)
	} else {
		h.Log.Info("host has memory for more pipelines", sizes...)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outOfMemory = out
	wakeup.Send(h.heartbeatNow)
	wakeup.Send(h.changed)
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
