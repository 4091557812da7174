package cluster

import (
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// This file keeps the shares even during a rolling upgrade.
//
// When an upgraded host takes a run, it writes a state that older hosts cannot read. They no longer count that run when they
// balance, so they hand over a share of the rest. This would repeat until the first upgraded host ran nearly everything.
// Every release respects the capacity in a lease, so a host publishes a lower capacity for as long as it has older peers.

// limitShare computes the lowered capacity, and sends a heartbeat if it has changed. It is called under the lock.
func (s *sharedState) limitShare() {
	if share := s.view.shareAmongOlderHosts(s.candidates()); share != s.share {
		s.share = share
		wakeup.Send(s.heartbeatNow)
	}
}

// shareIsPublished calls limitShare, and reports whether this host's stored lease has the lowered capacity. A starting host
// takes no run before it does.
func (s *sharedState) shareIsPublished() bool {
	s.limitShare()
	return s.share == 0 || runLimit(s.view.peers[s.view.self.id].MaxPipelines) <= s.share
}

// shareAmongOlderHosts returns an even share of all runs, or more if this host is needed
// for runs that no older host can take. It returns 0 if no host is older.
func (v *view) shareAmongOlderHosts(hosts []string) int {
	older := slices.DeleteFunc(slices.Clone(hosts), func(id string) bool { return v.peers[id].States >= stored.StateVersion })
	if len(older) == 0 {
		return 0
	}
	total, held := 0, map[string]int{}
	var unheld []*placementUnit
	for _, u := range v.runs {
		if u.def == nil || u.def.Deleted {
			continue
		}
		holder := v.holder(u)
		total++
		held[holder]++
		if holder == "" {
			unheld = append(unheld, u)
		}
	}
	older = slices.DeleteFunc(older, func(id string) bool { return v.peers[id].freeSlots(held[id]) == 0 })
	needed := held[v.self.id]
	for _, u := range unheld {
		if len(v.eligible(older, u)) == 0 && len(v.eligible(hosts, u)) > 0 {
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
	// Older hosts rebalance when a lease's length changes, but not when its capacity does, so add a few nanoseconds.
	l.Lasts += time.Duration(share)
}
