package watermark

import (
	"cmp"
	"slices"
)

// Standing is a partition's part in the minimum.
type Standing uint8

// The standings, the most troublesome first.
const (
	Waiting Standing = iota // it has no watermark yet, and counts as minus infinity
	Active
	Idle
	Ended
)

func (s Standing) String() string { return [...]string{"waiting", "active", "idle", "ended"}[s] }

// Line describes one partition, or a source that has none.
type Line struct {
	State
	Standing Standing
	Lag      int64
}

// Report lists up to n partitions, the one that holds W back first, and counts
// all of them and the idle ones.
func (t *Tracker) Report(n int) (worst []Line, total, idle int) {
	order := func(a, b Line) int {
		return cmp.Or(cmp.Compare(a.Standing, b.Standing), cmp.Compare(a.Watermark, b.Watermark), byName(&a.State, &b.State))
	}
	trim := func() {
		slices.SortFunc(worst, order)
		worst = worst[:min(n, len(worst))]
	}
	for i, s := range t.sources {
		if s.ended {
			total++
			worst = append(worst, Line{State: State{Source: i, Watermark: None, Arrival: None}, Standing: Ended})
		}
	}
	for p := range t.partitions {
		if s := &t.sources[p.Source]; p == s.whole && t.config.Upstream[p.Source] && len(s.partitions) > 0 {
			continue // its shards stand for it
		}
		total++
		line := Line{State: p.State, Standing: Active}
		if p.idle {
			idle++
			line.Standing = Idle
		} else if p.Watermark == None {
			line.Standing = Waiting
		}
		if !t.config.Upstream[p.Source] {
			line.Lag = t.lag(p)
		}
		line.Listed = p.Listed && p != t.sources[p.Source].whole
		if worst = append(worst, line); len(worst)/2 > n {
			trim()
		}
	}
	trim()
	return worst, total, idle
}
