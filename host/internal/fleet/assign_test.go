package fleet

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
		wanted := assign(hosts, holders)

		load, kept := map[string]int{}, map[string]int{}
		for pipeline, holder := range holders {
			if load[wanted[pipeline]]++; wanted[pipeline] == holder {
				kept[holder]++
			}
		}
		var loads []int
		for _, host := range hosts {
			if loads = append(loads, load[host]); kept[host] != min(held[host], load[host]) {
				t.Fatalf("%s held %d, gets %d and keeps %d", host, held[host], load[host], kept[host])
			}
		}
		if load[""] > 0 || load["gone"] > 0 || slices.Max(loads)-slices.Min(loads) > 1 {
			t.Fatalf("%v get %v", hosts, load)
		}
		if again := assign(hosts, wanted); !maps.Equal(again, wanted) {
			t.Fatalf("%v moves on to %v", wanted, again)
		}
	}
}
