package watermark

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
)

// Status says how a partition affects W.
type Status uint8

// The statuses, in the order in which a report lists them.
const (
	Waiting Status = iota // it has no watermark yet, and counts as minus infinity
	Active
	Idle
	Ended
)

func (s Status) String() string { return [...]string{"waiting", "active", "idle", "ended"}[s] }

// Line describes one partition, or a source that has none.
type Line struct {
	State
	Status Status
	Lag    int64
}

// maxExamined bounds the partitions of each kind that a report looks at, since it
// runs on the goroutine that handles the records.
const maxExamined = 1000

// Report lists up to n partitions, starting with the one that holds W back. It also counts all partitions, and
// the idle ones. Its cost does not grow with their number, so with more than maxExamined only the first line is
// sure to be the worst.
func (t *Tracker) Report(n int) (worst []Line, total, idle int) {
	var ended []Line
	for i, s := range t.sources {
		own := len(s.partitions)
		switch {
		case s.ended:
			total++
			ended = append(ended, Line{State: State{Source: i, Watermark: None, Arrival: None}, Status: Ended})
		case t.config.Upstream[i]:
			total += max(own, 1) // its shards stand for it, if it has any
		default:
			if s.whole != nil {
				own++
			}
			total += own
			idle += own
		}
	}
	idle -= len(t.active)

	candidates := t.candidates()
	slices.SortFunc(candidates, func(a, b *Partition) int {
		if a.status() == b.status() && a.Watermark == b.Watermark {
			return byName(&a.State, &b.State)
		}
		return cmp.Or(cmp.Compare(a.status(), b.status()), cmp.Compare(a.Watermark, b.Watermark))
	})
	for _, p := range candidates[:min(n, len(candidates))] {
		line := Line{State: p.State, Status: p.status()}
		if !t.config.Upstream[p.Source] {
			line.Lag = t.lag(p)
		}
		line.Listed = p.Listed && p != t.sources[p.Source].whole
		worst = append(worst, line)
	}
	worst = append(worst, ended...)
	return worst[:min(n, len(worst))], total, idle
}

func (p *Partition) status() Status {
	switch {
	case p.idle:
		return Idle
	case p.Watermark == None:
		return Waiting
	}
	return Active
}

// candidates returns the partitions that a report chooses from.
func (t *Tracker) candidates() []*Partition {
	found := t.lowestRanks()
	for p, n := t.idleByArrival.first, 0; p != nil && n < maxExamined; p, n = p.next, n+1 {
		found = append(found, p)
	}
	for i, s := range t.sources {
		if s.whole != nil && (s.whole.idle || t.config.Upstream[i] && len(s.partitions) == 0) {
			found = append(found, s.whole)
		}
		if t.config.Upstream[i] {
			found = slices.AppendSeq(found, maps.Values(s.partitions))
			continue
		}
		for _, name := range t.config.Listed[:min(maxExamined, len(t.config.Listed))] {
			if p := s.partitions[name]; p != nil && p.idle {
				found = append(found, p)
			}
		}
	}
	return found
}

// lowestRanks returns the partitions nearest to the top of the heap, the one with the least watermark among them.
func (t *Tracker) lowestRanks() (found []*Partition) {
	if len(t.active) <= maxExamined {
		return slices.Clone(t.active)
	}
	t.merged() // which brings the top's rank up to date
	next := &byRank{t.active[0]}
	for len(found) < maxExamined {
		p := heap.Pop(next).(*Partition)
		found = append(found, p)
		for child := 2*p.index + 1; child <= 2*p.index+2 && child < len(t.active); child++ {
			heap.Push(next, t.active[child])
		}
	}
	return found
}

// byRank is a heap like byWatermark, but one that leaves its partitions unchanged.
type byRank []*Partition

func (h byRank) Len() int           { return len(h) }
func (h byRank) Less(i, j int) bool { return h[i].rank < h[j].rank }
func (h byRank) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byRank) Push(x any)        { *h = append(*h, x.(*Partition)) }

func (h *byRank) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	*h = (*h)[:last]
	return p
}
