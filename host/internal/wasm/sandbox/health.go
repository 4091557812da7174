package sandbox

import (
	"math"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	// crashesPerSuccess is how many crashes one answered item cancels. The score
	// therefore rises only while more than nine items in ten crash.
	crashesPerSuccess = 9

	// outOfFuelWeight is how many crashes running out of fuel counts for, because it takes far longer.
	outOfFuelWeight = 16
)

// health records how one operation of a Plugin has done lately. It decides how many
// items are tried together and when to give up. It never affects an item's reply.
type health struct {
	mu       sync.Mutex
	score    int
	maxItems int // the items to try together; 0 until some have failed together
}

func (h *health) batchSize() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.maxItems == 0 {
		return math.MaxInt
	}
	return h.maxItems
}

// shrink makes batches smaller, so that a slow or memory-hungry plugin does not fail on every full batch.
func (h *health) shrink(maxItems int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.maxItems = maxItems
}

func (h *health) passed(items int, cheaply bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.score = max(0, h.score-crashesPerSuccess*items)
	if cheaply && items == h.maxItems {
		h.maxItems *= 2
	}
}

// crashed notes an item that failed alone, and reports whether the plugin is broken.
func (h *health) crashed(c *crash) (broken bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	weight := 1
	if c.outOfFuel {
		weight = outOfFuelWeight
	}
	h.score = min(h.score+weight, limit.Crashes)
	return h.score == limit.Crashes
}
