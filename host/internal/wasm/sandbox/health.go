package sandbox

import (
	"math"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	// forgiven is how many crashes one answered item makes up for, so that the
	// score rises only while more than nine items in ten crash.
	forgiven = 9

	// spinWeight is how many crashes a spent budget counts for. It takes far longer.
	spinWeight = 16
)

// health is how one operation of a Plugin has fared lately. It decides how many
// items are tried together and when to give up, and never what an item's reply is.
type health struct {
	mu    sync.Mutex
	score int
	width int // the items to try together; 0 until some have failed together
}

func (h *health) stride() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.width == 0 {
		return math.MaxInt
	}
	return h.width
}

// narrow keeps a slow or hungry plugin from failing every full batch anew.
func (h *health) narrow(width int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.width = width
}

func (h *health) passed(items int, withEase bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.score = max(0, h.score-forgiven*items)
	if withEase && items == h.width {
		h.width *= 2
	}
}

// crashed notes an item that failed alone, and reports whether the plugin is broken.
func (h *health) crashed(c *crash) (broken bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	weight := 1
	if c.spun {
		weight = spinWeight
	}
	h.score = min(h.score+weight, limit.Crashes)
	return h.score == limit.Crashes
}
