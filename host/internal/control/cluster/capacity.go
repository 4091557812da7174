package cluster

import (
	"cmp"
	"fmt"
	"math"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// Capacity is the limits at which a host stops taking pipelines. It keeps those that it already has.
type Capacity struct {
	MaxPipelines int   // each shard counts as one; 0 is no limit
	MaxMemory    int64 // the process's resident bytes; 0 selects defaultMaxMemory
}

// runLimit returns the number of runs that a MaxPipelines allows.
func runLimit(maxPipelines int) int { return cmp.Or(maxPipelines, math.MaxInt32/2) }

// freeSlots returns how many more runs a host takes, given how many it holds.
func (p *peer) freeSlots(held int) int {
	if p.OutOfMemory {
		return 0
	}
	return max(runLimit(p.MaxPipelines)-held, 0)
}

// hasCapacity counts the host's own slots, because the view may not show the runs that it has just started.
func (h *Host) hasCapacity() bool {
	return !h.outOfMemory && len(h.slots) < runLimit(h.Capacity.MaxPipelines)
}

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

// shownHosts is the most full hosts that a status message names.
const shownHosts = 3

// placementBlockers returns a function that says why no host can take a run, and what the user can do about it. Both strings
// are empty if some host can take it. The caller holds the lock for both calls.
func (h *Host) placementBlockers() func(*placementUnit) (cause, remedy string) {
	hosts, held := h.candidates(), map[string]int{}
	for _, u := range h.view.runs {
		held[h.holder(u)]++
	}
	return func(u *placementUnit) (string, string) {
		eligible := h.eligible(hosts, u)
		if len(eligible) == 0 && h.storageFull {
			return "find a host: " + jetstream.ErrStorageFull.Error() + ", so a host that has just started cannot store its lease",
				store.StorageFullRemedy
		}
		if len(eligible) == 0 && len(u.def.Placement) > 0 {
			return fmt.Sprintf("find a host: none has the labels of its placement, %s", store.Encode(u.def.Placement)),
				"start a host with those --labels, or change `placement`"
		}
		var flags, facts []string
		for _, id := range eligible {
			switch p := h.view.peers[id]; {
			case p.freeSlots(held[id]) > 0:
				return "", ""
			case p.OutOfMemory:
				flags = append(flags, "--max-memory")
				facts = append(facts, fmt.Sprintf("%s has reached its --max-memory of %s", id, humanize.Bytes(p.MaxMemory)))
			default:
				flags = append(flags, "--max-pipelines")
				facts = append(facts, fmt.Sprintf("%s has reached its --max-pipelines of %d", id, p.MaxPipelines))
			}
		}
		if len(facts) == 0 {
			return "", ""
		}
		if len(facts) > shownHosts {
			facts = append(facts[:shownHosts], fmt.Sprintf("%d more are full", len(facts)-shownHosts))
		}
		slices.Sort(flags)
		return "find a host: all that fit are full; add one, or raise " + strings.Join(slices.Compact(flags), " or "),
			fmt.Sprintf("it starts by itself once a host has room, which deleting a pipeline also makes: host %s",
				strings.Join(facts, ", and "))
	}
}
