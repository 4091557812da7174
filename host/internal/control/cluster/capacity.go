package cluster

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// Capacity is the limits at which a host stops taking pipelines. It keeps those that it already has.
type Capacity struct {
	MaxPipelines int   // each shard counts as one; 0 is no limit
	MaxMemory    int64 // the process's resident bytes; 0 selects [hostmemory.DefaultMax]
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

// shownHosts is the most full hosts that a status message names.
const shownHosts = 3

// placementBlockers returns a function that says why no host can take a run, and what the user can do about it. Both strings
// are empty if some host can take it. The caller holds the lock for both calls.
func (v *view) placementBlockers(hosts []string, storageFull bool) func(*placementUnit) (cause, remedy string) {
	held := map[string]int{}
	for _, u := range v.runs {
		if !u.handedOver() {
			held[v.holder(u)]++
		}
	}
	return func(u *placementUnit) (string, string) {
		eligible := v.eligible(hosts, u)
		if len(eligible) == 0 && storageFull {
			return "find a host: " + jetstream.ErrStorageFull.Error() + ", so a host that has just started cannot store its lease",
				store.StorageFullRemedy
		}
		reads := func(id string) bool { return u.def.Version <= v.peers[id].Definitions }
		if len(hosts) > 0 && !slices.ContainsFunc(hosts, reads) {
			return "find a host: all are of an older release, which cannot run its definition", "upgrade a host, or start a new one"
		}
		if len(eligible) == 0 && len(u.def.Placement) > 0 {
			return fmt.Sprintf("find a host: none has the labels of its placement, %s", store.Encode(u.def.Placement)),
				"start a host with those --labels, or change `placement`"
		}
		var flags, facts []string
		for _, id := range eligible {
			switch p := v.peers[id]; {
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
