package cluster

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
)

// group identifies a set of runs that are balanced over the same hosts.
type group struct {
	hosts   string // their IDs, joined by spaces so that a group can be a map key
	size    int    // the number of hosts
	sharded string // a pipeline's shards are a group of their own, so that they spread
	erasing bool   // these runs only erase state or wait to, and need no capacity
}

// assignment says which of the hosts should hold each key. It leaves out the keys for which no host has capacity.
func (v *view) assignment(hosts []string) map[string]string {
	held := map[string]int{}
	groups := map[group]map[string]string{}
	for key, u := range v.runs {
		holder := v.holder(u)
		// Skip a deleted pipeline once its state is erased and it is released.
		// Until then it needs a run, to erase the state or to take it from a dead host.
		released := u.host == "" || u.host == v.self.id && holder == ""
		if u.def == nil || u.def.Deleted && !u.stored && released || u.awaitsHandover() {
			continue
		}
		eligible := v.eligible(hosts, u)
		g := group{hosts: strings.Join(eligible, " "), size: len(eligible), erasing: u.def.Deleted || u.handedOver()}
		if u.def.Shards > 0 {
			g.sharded = u.def.Name
		}
		if groups[g] == nil {
			groups[g] = map[string]string{}
		}
		groups[g][key] = holder
		if !g.erasing {
			held[holder]++
		}
	}
	free, unlimited := map[string]int{}, map[string]int{}
	for _, id := range hosts {
		free[id], unlimited[id] = v.peers[id].freeSlots(held[id]), len(v.runs)
	}
	// Groups with the fewest eligible hosts are assigned first.
	order := func(a, b group) int {
		return cmp.Or(a.size-b.size, cmp.Compare(a.hosts, b.hosts), cmp.Compare(a.sharded, b.sharded))
	}
	assignment := make(map[string]string, len(v.runs))
	for _, g := range slices.SortedFunc(maps.Keys(groups), order) {
		available := free
		if g.erasing {
			available = unlimited
		}
		maps.Copy(assignment, assign(strings.Fields(g.hosts), groups[g], available))
	}
	return assignment
}

func (v *view) eligible(hosts []string, u *placementUnit) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(id string) bool { return !v.peers[id].canRun(u) })
}

// assign says which host should run each pipeline. holders names the host that holds each pipeline now, or "". The result
// depends only on the arguments, so every host gets the same one.
//
// No host gets more than it already holds plus its free capacity, and assign subtracts what a host gains from free. Within
// that limit, the hosts' shares differ by at most one, and a pipeline moves only if it has to.
func assign(hosts []string, holders map[string]string, free map[string]int) map[string]string {
	held, most := map[string]int{}, make(map[string]int, len(hosts))
	for _, holder := range holders {
		held[holder]++
	}
	for _, host := range hosts {
		most[host] = held[host] + free[host]
	}
	share, spare := evenShare(slices.Sorted(maps.Values(most)), len(holders))
	assignment, load := make(map[string]string, len(holders)), make(map[string]int, len(hosts))
	accepts := func(host string) bool {
		n := load[host]
		return n < most[host] && (n < share || n == share && spare > 0)
	}
	give := func(pipeline, host string) {
		if load[host] == share {
			spare--
		}
		load[host]++
		assignment[pipeline] = host
	}

	var moving, waiting []string
	for _, pipeline := range slices.Sorted(maps.Keys(holders)) {
		switch holder := holders[pipeline]; {
		case accepts(holder):
			give(pipeline, holder)
		case holder != "":
			moving = append(moving, pipeline)
		default:
			waiting = append(waiting, pipeline)
		}
	}
	// Each pipeline prefers the hosts in a fixed order, so that the result does not change while the hosts start their
	// pipelines one by one.
	for _, pipeline := range slices.Concat(moving, waiting) {
		best, bestScore := "", uint64(0)
		for _, host := range hosts {
			if score := affinity(pipeline, host); accepts(host) && score >= bestScore {
				best, bestScore = host, score
			}
		}
		if best != "" {
			give(pipeline, best)
		}
	}
	for _, host := range hosts {
		free[host] -= max(load[host]-held[host], 0)
	}
	return assignment
}

// evenShare divides n runs among hosts whose capacities are listed in most, in rising order. Each host gets share runs, or
// its whole capacity if that is less, and spare of the hosts get one more.
func evenShare(most []int, n int) (share, spare int) {
	for i, m := range most {
		if left := len(most) - i; m > n/left {
			return n / left, n % left
		}
		share, n = m, n-m
	}
	return share, 0
}

// affinity is the score of rendezvous hashing: a pipeline prefers the host with the highest.
func affinity(pipeline, host string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(host + "." + pipeline))
	sum := hash.Sum64()
	// Mix the bits, because FNV's high bits hardly depend on the last bytes.
	return (sum ^ sum>>32) * 0x9e3779b97f4a7c15
}
