package cluster

import (
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// A run that this host takes gets a state that older hosts cannot read. It then no longer counts
// among the runs that they share with this host, so they would hand over a share of the rest, again
// and again, until the first host to be upgraded ran nearly everything. Every release heeds the
// capacity in a lease, so this host states a lower one for as long as it has older peers.

// limitShare works that capacity out, and has a heartbeat sent if it has changed. It is called under the lock.
func (h *Host) limitShare() {
	if share := h.shareAmongOlderHosts(); share != h.share {
		h.share = share
		wakeup.Send(h.heartbeatNow)
	}
}

// shareIsPublished is limitShare for a host that takes no run until the other hosts can know its share.
func (h *Host) shareIsPublished() bool {
	h.limitShare()
	return h.share == 0 || runLimit(h.view.peers[h.ID].MaxPipelines) <= h.share
}

// shareAmongOlderHosts returns an even share of all runs, or more if this host is needed
// for runs that no older host can take. It returns 0 if no host is older.
func (h *Host) shareAmongOlderHosts() int {
	hosts := h.candidates()
	older := slices.DeleteFunc(slices.Clone(hosts), func(id string) bool { return h.view.peers[id].States >= stored.StateVersion })
	if len(older) == 0 {
		return 0
	}
	total, held := 0, map[string]int{}
	var unheld []*entry
	for _, e := range h.view.runs {
		if e.def == nil || e.def.Deleted {
			continue
		}
		holder := h.holder(e)
		total++
		held[holder]++
		if holder == "" {
			unheld = append(unheld, e)
		}
	}
	older = slices.DeleteFunc(older, func(id string) bool { return h.view.peers[id].freeSlots(held[id]) == 0 })
	needed := held[h.ID]
	for _, e := range unheld {
		if len(h.eligible(older, e)) == 0 && len(h.eligible(hosts, e)) > 0 {
			needed++
		}
	}
	return max((total+len(hosts)-1)/len(hosts), needed, 1)
}

// limitTo lowers the lease's capacity to a share, unless that is 0.
func limitTo(l *stored.Lease, share int) {
	if share == 0 || share >= runLimit(l.MaxPipelines) || l.Lasts == 0 {
		return
	}
	l.MaxPipelines = share
	// Older hosts place the runs again when a lease's length changes, and not when its capacity does.
	l.Lasts += time.Duration(share)
}
