package window

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestAKeyIndexFindsWhatAMapDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var x keyIndex[*keyState[int]]
	want := map[string]*keyState[int]{}
	for i := range 40_000 {
		n := random.IntN(500)
		key, hash := strconv.Itoa(n), ^uint32(n/4) // so that runs of slots meet, and wrap around
		k := x.find([]byte(key), hash)
		if k != want[key] || x.count != len(want) {
			t.Fatalf("step %d: key %s gives %p among %d, want %p among %d", i, key, k, x.count, want[key], len(want))
		}
		if growing := i/5000%2 == 0; k == nil && growing {
			want[key] = &keyState[int]{key: key, hash: hash}
			x.add(want[key], hash)
		} else if k != nil && (!growing || i%3 == 0) {
			x.remove(k, hash)
			delete(want, key)
		}
	}
	if len(x.slots) > 4*minKeySlots {
		t.Errorf("%d keys take %d slots", x.count, len(x.slots))
	}
}
