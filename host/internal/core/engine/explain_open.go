package engine

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/core/window"
)

// OpenWindow is a window that holds events. It has fired if it ends before the next one that is due.
type OpenWindow struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// These are about as many windows as a person can tell apart on a time axis.
const shownFired, shownWaiting = 6, 24

// ShownWindows is the most open windows that an [Explanation] lists.
const ShownWindows = shownFired + shownWaiting

// someWindows returns the open windows nearest to the watermark, in order of end.
func (e *Engine) someWindows() (windows []OpenWindow) {
	for _, w := range window.Open(e.store, shownFired, shownWaiting) {
		windows = append(windows, OpenWindow{timeOrZero(w.Start), timeOrZero(w.End)})
	}
	return windows
}
