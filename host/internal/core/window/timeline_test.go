package window

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTimelineIsASortedSet(t *testing.T) {
	const ends = 8 * maxRunLength
	random := rand.New(rand.NewPCG(1, 1))
	var line timeline[int64]
	var want []int64
	check := func() {
		t.Helper()
		at := random.Int64N(ends+2) - 1
		i, _ := slices.BinarySearch(want, at+1)
		if got := line.after(at); (got == nil) != (i == len(want)) || got != nil && *got != want[i] {
			t.Fatalf("wrong thing after %d", at)
		}
		first, second := line.twoAfter(at)
		if (first == nil) != (i == len(want)) || (second == nil) != (i+1 >= len(want)) || first != nil && first.end != want[i] ||
			second != nil && *second != want[i+1] {
			t.Fatalf("wrong two things after %d", at)
		}
		if got := line.first(); (got == nil) != (len(want) == 0) || got != nil && *got != want[0] {
			t.Fatal("wrong first thing")
		}
	}
	for range 3 {
		for _, n := range random.Perm(ends) {
			end := int64(n)
			i, _ := slices.BinarySearch(want, end)
			want = slices.Insert(want, i, end)
			line.insert(end, &end)
			check()
		}
		if got := slices.Collect(line.all); !slices.EqualFunc(got, want, func(a *int64, b int64) bool { return *a == b }) {
			t.Fatal("all yields the wrong things")
		}
		for len(want) > 0 {
			i := []int{0, len(want) - 1, random.IntN(len(want))}[random.IntN(3)]
			line.remove(want[i])
			want = slices.Delete(want, i, i+1)
			check()
		}
	}
}
