package engine

import (
	"bytes"
	"encoding/json"
	"slices"
	"sort"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// coverage knows for which event times records may be missing, and so which results are partial.
type coverage struct {
	// Records may be missing before from and after until, which come from the options. They are watermark.None and
	// watermark.End if the input has no such bound.
	from, until int64
	// A result that is not final may still have been due a correction at
	// until, if its window ends after this time.
	correctedUntil int64
	// A missing event would have joined a session that starts up to this long
	// after it, which is the gap. It is 0 for other windows.
	gap int64

	// missing holds the event times that the run itself has found to be
	// incomplete. The spans are in order, and do not touch each other.
	missing []window.Span
}

// maxMissingSpans bounds coverage.missing. Past it the two oldest spans become
// one, which can only mark more results as partial.
const maxMissingSpans = 64

var allTime = window.Span{Start: watermark.None, End: watermark.End}

func newCoverage(r *rules, o Options) coverage {
	c := coverage{from: watermark.None, until: watermark.End, correctedUntil: watermark.End}
	if o.HasFrom {
		c.from = o.From
	}
	if o.HasUntil {
		c.until = o.Until
	}
	if r.version == FirstRules {
		return c
	}
	if r.shape.Type == spec.Session {
		c.gap = int64(r.shape.Gap)
	}
	if o.HasUntil {
		lag := r.watermark.Lag
		if r.watermark.Adaptive {
			lag = r.watermark.MaxLag
		}
		c.correctedUntil = watermark.Earlier(watermark.Earlier(o.Until, lag), r.expireDelay)
	}
	return c
}

// partial reports whether a result for w, given now, may lack records.
func (c *coverage) partial(w window.Span, final bool) bool {
	if w.End > c.until || !final && w.End > c.correctedUntil {
		return true
	}
	if c.gap > 0 {
		w = window.Span{Start: watermark.Earlier(w.Start, c.gap), End: w.End + 1}
	}
	if w.Start < c.from {
		return true
	}
	i := c.firstEndingAfter(w.Start)
	return i < len(c.missing) && c.missing[i].Start < w.End
}

func (c *coverage) firstEndingAfter(t int64) int {
	return sort.Search(len(c.missing), func(i int) bool { return c.missing[i].End > t })
}

// add marks the times in s as possibly missing records.
func (c *coverage) add(s window.Span) {
	if s.Start >= s.End {
		return
	}
	first := c.firstEndingAfter(watermark.Earlier(s.Start, 1))
	last := first
	for ; last < len(c.missing) && c.missing[last].Start <= s.End; last++ {
		s.Start, s.End = min(s.Start, c.missing[last].Start), max(s.End, c.missing[last].End)
	}
	c.missing = slices.Replace(c.missing, first, last, s)
	if len(c.missing) > maxMissingSpans {
		c.missing[1].Start = c.missing[0].Start
		c.missing = slices.Delete(c.missing, 0, 1)
	}
}

// missingBefore returns the end of the last incomplete stretch of time that can
// affect a window which ends by t. It is watermark.None if there is none.
func (c *coverage) missingBefore(t int64) int64 {
	for _, s := range slices.Backward(c.missing) {
		if s.Start < t || s.Start == t && c.gap > 0 {
			return max(s.End, c.from)
		}
	}
	return c.from
}

// partialUntil returns the PartialUntil of a watermark message: windows that end by both the watermark and this
// time may lack records. It is watermark.None if no window does.
func (e *Engine) partialUntil(outputWatermark int64) int64 {
	if e.version == FirstRules {
		return watermark.None
	}
	t := e.coverage.missingBefore(outputWatermark)
	if t == watermark.None || t == watermark.End {
		return t
	}
	return e.store.LastEnd(t - 1)
}

// markMissing makes every later result partial whose window could hold an event from s.
func (e *Engine) markMissing(s window.Span) {
	if e.version != FirstRules {
		e.coverage.add(s)
	}
}

// markEndedByUntil runs when a source ends. If an until ended it, the stream may have more records for any
// window that has not expired yet.
func (e *Engine) markEndedByUntil() {
	if e.hasUntil {
		e.markMissing(allTime)
	}
}

// markEndedInOldSnapshot does the same for a source that had ended before a snapshot under FirstRules, which did
// not record it.
func (e *Engine) markEndedInOldSnapshot(sources []watermark.SavedSource) {
	ended := slices.ContainsFunc(sources, func(s watermark.SavedSource) bool { return s.Ended })
	if ended && e.coverage.missingBefore(watermark.End) != watermark.End {
		e.markEndedByUntil()
	}
}

// inheritPartial takes in what an upstream watermark message says about the
// results that its sender gave, or could not give, since its previous message.
func (e *Engine) inheritPartial(m *WatermarkMessage) {
	until := m.PartialUntil
	if m.Watermark == watermark.End && e.hasUntil {
		until = watermark.End // a host that follows FirstRules does not say so itself
	}
	previous := e.tracker.Inherited(m.Input, int(m.Shard), int(m.Shards))
	e.markMissing(window.Span{Start: previous, End: until})
}

// isPartialResult reports whether a record of an upstream pipeline is a result that says partial.
func isPartialResult(payload []byte) bool {
	var result struct {
		Partial bool `json:"partial"`
	}
	return bytes.Contains(payload, []byte(`"partial"`)) && json.Unmarshal(payload, &result) == nil && result.Partial
}

func (c *coverage) save(w *encoder) {
	w.uint(uint64(len(c.missing)))
	for _, s := range c.missing {
		w.ints(s.Start, s.End)
	}
}

func (e *Engine) loadCoverage(r *decoder) {
	for n := r.count(); n > 0 && r.err == nil; n-- {
		var s window.Span
		r.ints(&s.Start, &s.End)
		e.markMissing(s)
	}
}
