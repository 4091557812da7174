package hostmemory

import (
	"math"
	"testing"
)

const mib = 1 << 20

func TestLargestRunsSpillFirst(t *testing.T) {
	for _, c := range []struct {
		total int64
		sizes []int64
		want  int64
	}{
		{100 * mib, nil, 100 * mib},
		{100 * mib, []int64{300 * mib}, 100 * mib},
		{100 * mib, []int64{20 * mib, 10 * mib}, 90 * mib},
		{100 * mib, []int64{80 * mib, 10 * mib, 60 * mib}, 45 * mib},
		{mib, []int64{mib, mib, mib, mib, mib}, minShare},
	} {
		if got := shareOf(c.total, c.sizes); got != c.want {
			t.Errorf("%d for %d: got %d, want %d", c.total, c.sizes, got, c.want)
		}
	}
}

func TestOnlyARunAboveItsShareIsWoken(t *testing.T) {
	var b Budget
	small, medium, large := b.Open(), b.Open(), b.Open()
	small.Report(minShare)
	medium.Report(10 * mib)
	large.Report(100 * mib)
	if large.Share() != math.MaxInt64 {
		t.Errorf("before a division the share is %d", large.Share())
	}
	b.Divide(50 * mib)
	if large.Share() != 40*mib || len(large.Exceeded()) != 1 || len(medium.Exceeded()) != 0 || len(b.sizes()) != 2 {
		t.Errorf("the share is %d of %d, and %d and %d are woken", large.Share(), b.sizes(), len(large.Exceeded()), len(medium.Exceeded()))
	}
	medium.Close()
	b.Divide(50 * mib)
	if large.Share() != 50*mib {
		t.Errorf("alone, a run gets %d", large.Share())
	}
}

func TestPlan(t *testing.T) {
	u := usage{outside: 100 * mib, overhead: 20 * mib, live: 400 * mib, collections: 1}
	for name, c := range map[string]struct {
		limiter           limiter
		goLimit, forState int64 // MiB
	}{
		"enough memory":      {limiter{maxBytes: 1000 * mib}, 800, 406},
		"a lower GOMEMLIMIT": {limiter{maxBytes: 1000 * mib, usersLimit: 620 * mib}, 620, 290},
		"GOMEMLIMIT=off":     {limiter{maxBytes: 1000 * mib, usersLimit: math.MaxInt64}, 800, 406},
		"too little":         {limiter{maxBytes: mib}, 520, 32},
	} {
		if goLimit, forState := c.limiter.plan(u, 300*mib); goLimit/mib != c.goLimit || forState/mib != c.forState {
			t.Errorf("%s: got %d and %d MiB, want %d and %d", name, goLimit/mib, forState/mib, c.goLimit, c.forState)
		}
	}
}

func TestSpilledStateIsNotTakenForOtherMemory(t *testing.T) {
	l := limiter{maxBytes: 1000 * mib}
	u := usage{live: 400 * mib, collections: 1}
	_, want := l.plan(u, 300*mib)
	for _, next := range []usage{u, {live: 400 * mib, collections: 2}, {live: 100 * mib, collections: 3}} {
		if _, got := l.plan(next, 0); got != want {
			t.Errorf("after %+v the state gets %d, want %d", next, got, want)
		}
	}
}

func TestLargeStateLeavesLessRoomForGarbage(t *testing.T) {
	for _, c := range [][3]int64{{20, 10, 100}, {400, 0, 100}, {400, 200, 65}, {400, 400, 35}, {0, 400, 35}} {
		if got := gcPercent(c[0]*mib, c[1]*mib); got != int(c[2]) {
			t.Errorf("%d MiB with %d MiB of state: got %d, want %d", c[0], c[1], got, c[2])
		}
	}
}
