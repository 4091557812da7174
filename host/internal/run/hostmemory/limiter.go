package hostmemory

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/wasmark/wasmark/host/internal/retry"
)

const (
	// checkEvery is short enough that state grows by no more than some tens of MiB between two checks.
	checkEvery = 200 * time.Millisecond

	// The process aims at targetPercent of its maximum, which leaves room for what changes between checks.
	targetPercent = 90
	// The live heap may take livePercent of the room for the heap. The rest is for garbage, and for a table that grows.
	livePercent = 65

	// Go's limit always leaves a quarter of the live heap, and at least minGarbage, for garbage. A host that cannot keep to
	// its maximum then exceeds it, and does not spend its time collecting.
	minGarbage = 64 << 20
	// Go lets the heap grow by its live size between collections. State past largeState counts for only stateGarbagePercent of its
	// size, because it is cheap to mark and would otherwise take twice the memory.
	largeState          = 64 << 20
	stateGarbagePercent = 35
	// minState is what the runs may always keep in memory together. Spilling less would not pay for the database's cache.
	minState = 32 << 20

	// One run's state may take ceilingPercent of the maximum. A maximum below smallestHost counts as that, if the machine has it,
	// because a host may be given a tiny one only so that it takes no more pipelines.
	ceilingPercent = 75
	smallestHost   = 512 << 20
)

// Limit keeps the process below a number of bytes until ctx ends. It leaves Go's memory limit alone if GOMEMLIMIT is set, and
// then keeps the state within that too. It leaves GOGC alone if that is set.
func Limit(ctx context.Context, maxBytes int64, budget *Budget) {
	l := limiter{maxBytes: maxBytes}
	budget.ceiling.Store(max(maxBytes, min(smallestHost, DefaultMax())) / 100 * ceilingPercent)
	if os.Getenv("GOMEMLIMIT") != "" {
		l.usersLimit = debug.SetMemoryLimit(-1)
	}
	for percent := 100; ; {
		var state int64
		for _, size := range budget.sizes() {
			state += size
		}
		u := measure()
		goLimit, forState := l.plan(u, state)
		if l.usersLimit == 0 {
			debug.SetMemoryLimit(goLimit)
		}
		if next := gcPercent(u.live, state); next != percent && os.Getenv("GOGC") == "" {
			debug.SetGCPercent(next)
			percent = next
		}
		budget.Divide(forState)
		if retry.Sleep(ctx, checkEvery) != nil {
			return
		}
	}
}

// gcPercent returns the value for GOGC, given the live heap and the state in it. It moves in steps, because a change stops the world.
func gcPercent(live, state int64) int {
	if state < largeState {
		return 100
	}
	return int(100-(100-stateGarbagePercent)*state/max(live, state)) / 5 * 5
}

// limiter works out the limits from successive measurements.
type limiter struct {
	maxBytes   int64
	usersLimit int64 // GOMEMLIMIT, or 0

	collections uint64 // at the last measurement
	peakState   int64  // since the last collection that it showed
	other       int64  // the live heap that is not the large runs' state
}

// plan returns Go's memory limit, and the memory for the state of the large runs, which have so much at present.
func (l *limiter) plan(u usage, state int64) (goLimit, forState int64) {
	// The live heap is known only as of a collection, and may include state that has spilled since. Comparing it with the
	// present state would count that as other memory, and make the runs spill again.
	l.peakState = max(l.peakState, state)
	if u.collections != l.collections {
		l.collections, l.other, l.peakState = u.collections, max(u.live-l.peakState, 0), state
	}
	room := l.maxBytes/100*targetPercent - u.outside
	if l.usersLimit > 0 {
		room = min(room, l.usersLimit)
	}
	goLimit = max(room, u.overhead+u.live+max(u.live/4, minGarbage))
	return goLimit, max((room-u.overhead)/100*livePercent-l.other, minState)
}
