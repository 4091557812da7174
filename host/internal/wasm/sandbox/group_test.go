package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/abi"
)

// groupOf returns an item that adds values to an accumulator. Their ordinals count from 0.
func groupOf(accumulator string, values ...string) string {
	g := abi.Group{Accumulator: []byte(accumulator)}
	for i, value := range values {
		g.Values = (&abi.Value{Ordinal: uint64(i), Bytes: []byte(value)}).Append(g.Values)
	}
	item, _, _ := abi.Next(g.Append(nil))
	return string(item)
}

func TestValuesThatFitWhenSplitKeepTheirWindow(t *testing.T) {
	for order, count := range map[string]int{"work": 100, "large leak": 40} {
		p := open(t, bad(t), Config{Memory: 16 << 20})
		all := "before,"
		for i := range count {
			all += fmt.Sprint(i, ",")
		}
		got := askOp(t, p, abi.OpAdd, groupOf("", "a"), groupOf("before,", slices.Repeat([]string{order}, count)...), groupOf("", "b", "c"))
		if diff := cmp.Diff([]string{"0,", all, "0,1,"}, got); diff != "" {
			t.Errorf("%s: %s", order, diff)
		}
	}
}

func TestABadValueFailsItsGroupAsItDoesAlone(t *testing.T) {
	for _, order := range []string{"panic", "hog", "refuse"} {
		p := open(t, bad(t), Config{Memory: 16 << 20})
		alone := askOp(t, p, abi.OpAdd, groupOf("", order))[0]
		// The leaks split the group before the bad value is reached.
		values := append(slices.Repeat([]string{"large leak"}, 20), order, "a", "b")
		if got := askOp(t, p, abi.OpAdd, groupOf("", values...), groupOf("", "c")); !slices.Equal(got, []string{alone, "0,"}) ||
			alone == "0," {
			t.Errorf("%s: got %q, and alone %q", order, got, alone)
		}
	}
}

func TestSeveralValuesNeverHaveTheFuelOfOne(t *testing.T) {
	for _, size := range []int{0, 1 << 20, 1 << 26} {
		if most, least := groupBudget(size), budget(1, size); most+2*fuelSlice >= least {
			t.Errorf("with an accumulator of %d bytes, several values may burn %d, and one %d", size, most, least)
		}
	}
}

// The plugin is the one in the README, which a new project starts with.
func TestALargeAccumulatorFitsTheDefaultMemory(t *testing.T) {
	m, err := loadGo("../../tools/scaffold/go")
	if err != nil {
		t.Fatal(err)
	}
	p := open(t, m, Config{JSON: []byte("{}")})
	const users, perCall = 400_000, 80_000
	var accumulator string
	for first := 0; first < users; first += perCall {
		values := make([]string, perCall)
		for i := range values {
			values[i] = fmt.Sprintf("\x0duser-%08d", first+i) // a string is stored behind its length
		}
		accumulator = askOp(t, p, abi.OpAdd, groupOf(accumulator, values...))[0]
		if strings.HasPrefix(accumulator, "failed: ") {
			t.Fatalf("adding to %d users %s", first, accumulator)
		}
	}
	window, _, _ := abi.Next((&abi.Window{Accumulator: []byte(accumulator)}).Append(nil))
	if got := askOp(t, p, abi.OpFinish, string(window))[0]; got != fmt.Sprint(users) {
		t.Errorf("got %s", got)
	}
}
