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

func openWindows(spans []window.Span) (windows []OpenWindow) {
	for _, w := range spans {
		windows = append(windows, OpenWindow{timeOrZero(w.Start), timeOrZero(w.End)})
	}
	return windows
}

// keyedSummary is what a status shows of the keyed state. A snapshot holds it as JSON, so that the status of a pipeline that does
// not run needs no entries.
type keyedSummary struct {
	OpenWindows int            `json:"open_windows"`
	Bytes       int64          `json:"bytes"`
	Next        window.Span    `json:"next"`
	Nearest     []window.Span  `json:"nearest"` // the open windows nearest to the watermark, in order of end
	FailedCount int            `json:"failed_count"`
	Failed      []FailedWindow `json:"failed"`

	Largest *LargestAccumulator `json:"largest,omitempty"`

	Keys     []KeyWatermark `json:"keys,omitempty"`
	KeyCount int            `json:"key_count,omitempty"`
}

// ShownKeys is the most keys that an [Explanation] lists.
const ShownKeys = 10

func (e *Engine) slowestKeys() (keys []KeyWatermark) {
	if !e.perKey {
		return nil
	}
	for _, k := range e.byKey.Slowest(ShownKeys) {
		keys = append(keys, KeyWatermark{k.Key, timeOrZero(e.keyWatermark(k.Latest))})
	}
	return keys
}

// Keys returns the number of keys that have a watermark of their own.
func (e *Engine) Keys() int {
	switch {
	case e.described != nil:
		return e.described.KeyCount
	case e.perKey:
		return e.byKey.Keys()
	}
	return 0
}

func (e *Engine) summary() *keyedSummary {
	if e.described != nil {
		return e.described
	}
	next, _ := e.store.Next()
	return &keyedSummary{
		OpenWindows: e.OpenWindows(), Bytes: e.StateBytes(), Next: next, Nearest: e.store.Nearest(shownFired, shownWaiting),
		FailedCount: e.eval.failures.count() + e.store.Spilled().Failed, Failed: e.eval.failures.first(),
		Largest: e.eval.sizes.largest(), Keys: e.slowestKeys(), KeyCount: e.Keys(),
	}
}
