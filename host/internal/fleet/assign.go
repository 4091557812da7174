package fleet

import (
	"hash/fnv"
	"maps"
	"slices"
)

// assign says which host should run each pipeline, given which one holds it
// now, or "". Every host works it out from the same records and so gets the
// same answer. Shares differ by one at most, and no pipeline moves needlessly.
func assign(hosts []string, holders map[string]string) map[string]string {
	wanted := make(map[string]string, len(holders))
	if len(hosts) == 0 {
		return wanted
	}
	share, spare := len(holders)/len(hosts), len(holders)%len(hosts)
	load := make(map[string]int, len(hosts))
	for _, host := range hosts {
		load[host] = 0
	}
	room := func(host string) bool {
		n, member := load[host]
		return member && (n < share || n == share && spare > 0)
	}
	give := func(pipeline, host string) {
		if load[host] == share {
			spare--
		}
		load[host]++
		wanted[pipeline] = host
	}

	var rest []string
	for _, pipeline := range slices.Sorted(maps.Keys(holders)) {
		if holder := holders[pipeline]; room(holder) {
			give(pipeline, holder)
		} else {
			rest = append(rest, pipeline)
		}
	}
	// A fixed preference keeps the answer steady while hosts take pipelines up one by one.
	for _, pipeline := range rest {
		best, bestScore := "", uint64(0)
		for _, host := range hosts {
			if score := affinity(pipeline, host); room(host) && score >= bestScore {
				best, bestScore = host, score
			}
		}
		give(pipeline, best)
	}
	return wanted
}

func affinity(pipeline, host string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(host + "." + pipeline))
	sum := hash.Sum64()
	return (sum ^ sum>>32) * 0x9e3779b97f4a7c15 // FNV's high bits hardly depend on the last bytes
}
