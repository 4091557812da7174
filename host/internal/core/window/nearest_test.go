package window

import (
	"fmt"
	"math"
	"testing"
)

// noValues is the evaluator of a store that neither saves nor spills.
type noValues struct{ Evaluator[int] }

func (noValues) Add(*int, *Event)   {}
func (noValues) Merge(*int, []*int) {}
func (noValues) Fire(Firing[int])   {}
func (noValues) Release(*int)       {}
func (noValues) Bytes() int64       { return 0 }

func TestNearestListsTheWindowsNearestTheHorizon(t *testing.T) {
	o := Options[int]{Evaluator: noValues{}, Horizon: Horizon{math.MinInt64, math.MinInt64}}
	for _, c := range []struct {
		name  string
		store Store
		times []int64
		at    Horizon
		want  string
	}{
		{"empty", NewFixed(Regular(10, 10, 0), o), nil, o.Horizon, "[]"},
		{"no watermark", NewFixed(Regular(10, 10, 0), o), []int64{1, 95}, o.Horizon, "[{0 10} {90 100}]"},
		{"tumbling", NewFixed(Regular(10, 10, 0), o), []int64{1, 11, 21, 31, 41, 71, 81, 91}, Horizon{45, 0},
			"[{20 30} {30 40} {40 50} {70 80} {80 90}]"},
		{"sliding", NewFixed(Regular(10, 5, 0), o), []int64{7}, Horizon{10, 5}, "[{0 10} {5 15}]"},
		{"sessions", NewSessions(5, o), []int64{40, 1, 3, 20}, Horizon{10, 0}, "[{1 8} {20 25} {40 45}]"},
		{"ended", NewFixed(Regular(10, 10, 0), o), []int64{1}, Horizon{Never, Never}, "[]"},
	} {
		for _, at := range c.times {
			e := Event{Hash: Hash(nil)}
			e.Time = at
			c.store.Add(&e)
		}
		c.store.Advance(c.at)
		if got := fmt.Sprint(c.store.Nearest(2, 3)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
