package window

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

type keyCount struct {
	key string
	n   int
}

// counter keeps what each window fires, by the window's start.
type counter struct {
	noValues
	fired map[int64][]keyCount
}

func (counter) Add(n *int, _ *Event) { *n++ }

func (c counter) Fire(f Firing[int]) {
	c.fired[f.Start] = append(c.fired[f.Start], keyCount{f.Key, *f.Acc})
}

// The largest window here has too many keys for the spare list, and is sorted in place. Large windows hand their arrays on.
func TestLargeWindowsFireEachKeyOnceAndInOrder(t *testing.T) {
	const size = 10
	r := rand.New(rand.NewPCG(1, 2))
	got, want := map[int64][]keyCount{}, map[int64]map[string]int{}
	store := NewFixed(Regular(size, size, 0), Options[int]{Evaluator: counter{fired: got}, Horizon: Horizon{math.MinInt64, math.MinInt64}})
	add := func(start int64, events int) {
		if want[start] == nil {
			want[start] = map[string]int{}
		}
		for range events {
			key := fmt.Appendf(nil, "k%d", r.IntN(4*maxSpare))
			e := Event{Key: key, Hash: Hash(key)}
			e.Time = start
			store.Add(&e)
			want[start][string(key)]++
		}
	}
	for i, events := range []int{2 * maxSpare, 3 * cachedCells, 5, 3 * cachedCells, 3 * cachedCells} {
		start := int64(i * size)
		add(start, events)
		add(start+size, 1000)
		store.Advance(Horizon{start + size, start + size})
	}
	store.Advance(Horizon{Never, Never})

	for start, counts := range want {
		var sorted []keyCount
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			sorted = append(sorted, keyCount{key, counts[key]})
		}
		if !slices.Equal(got[start], sorted) {
			t.Errorf("the window at %d fired %d results, which are not the %d expected", start, len(got[start]), len(sorted))
		}
	}
	if store.Len() != 0 || store.Memory() != 0 {
		t.Errorf("%d cells and %d bytes are left", store.Len(), store.Memory())
	}
}
