package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSharesAreEvenAndSettleWithTheFewestMoves(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		hosts := []string{"a", "b", "c", "d"}[:1+random.IntN(4)]
		holders, held := map[string]string{}, map[string]int{}
		for i := range random.IntN(30) {
			holder := []string{"", "gone", "a", "a", "a", "b", "c"}[random.IntN(7)]
			holders[fmt.Sprint("p", i)] = holder
			held[holder]++
		}
		unlimited := func() map[string]int { return map[string]int{"a": 99, "b": 99, "c": 99, "d": 99} }
		assignment := assign(hosts, holders, unlimited())

		load, kept := map[string]int{}, map[string]int{}
		for pipeline, holder := range holders {
			load[assignment[pipeline]]++
			if assignment[pipeline] == holder {
				kept[holder]++
			}
		}
		var loads []int
		for _, host := range hosts {
			loads = append(loads, load[host])
			if kept[host] != min(held[host], load[host]) {
				t.Fatalf("%s held %d, gets %d and keeps %d", host, held[host], load[host], kept[host])
			}
		}
		if load[""] > 0 || load["gone"] > 0 || slices.Max(loads)-slices.Min(loads) > 1 {
			t.Fatalf("%v get %v", hosts, load)
		}
		if again := assign(hosts, assignment, unlimited()); !maps.Equal(again, assignment) {
			t.Fatalf("%v moves on to %v", assignment, again)
		}
	}
}

func TestAFullHostKeepsWhatItHasAndGetsNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	hosts := []string{"a", "b", "c"}
	for range 500 {
		free := map[string]int{"a": random.IntN(3), "b": random.IntN(3), "c": random.IntN(12)}
		holders, most := map[string]string{}, maps.Clone(free)
		for i := range random.IntN(20) {
			holder := []string{"", "", "a", "a", "b", "c"}[random.IntN(6)]
			holders[fmt.Sprint("p", i)] = holder
			most[holder]++
		}
		assignment, load := assign(hosts, holders, free), map[string]int{}
		for pipeline, holder := range holders {
			load[assignment[pipeline]]++
			if holder != "" && assignment[pipeline] == "" {
				t.Fatalf("%s is thrown off %s", pipeline, holder)
			}
		}
		greatest := max(load["a"], load["b"], load["c"])
		for _, host := range hosts {
			if left := most[host] - load[host]; left < 0 || free[host] > left || left > 0 && (load[""] > 0 || load[host] < greatest-1) {
				t.Fatalf("with room for %v, the hosts get %v and have %v free", most, load, free)
			}
		}
	}
}
