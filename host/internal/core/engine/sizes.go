package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// LargestAccumulator is the largest accumulator of the open windows, as the plugin last encoded it.
// With sliding windows it is that of a pane, or what the panes of a recent result merged into.
type LargestAccumulator struct {
	Key   string    `json:"key"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Bytes int64     `json:"bytes"`
	// MemoryLimit is limits.memory. NearLimit says that the plugin may soon need more than that for the accumulator.
	MemoryLimit int64 `json:"memory_limit"`
	NearLimit   bool  `json:"near_limit,omitempty"`
}

// sizes keeps track of the largest accumulator. It refers to none, so it makes no difference whether that is in memory.
type sizes struct {
	memory      int64 // limits.memory
	size, slide int64 // of overlapping windows
	expired     int64 // the horizon's

	// noted has the largest, and then each that is the largest once those before it have expired.
	noted   []notedSize
	changed bool // an accumulator in the dirty list may have a size to note

	warning     string // for the next flush to emit
	warnedUntil int64  // the windows that start before this have had their warning
}

type notedSize struct {
	window.Span
	key     string
	bytes   int
	expires int64
}

const (
	// Smaller accumulators are not noted, so that they cost nothing more.
	minNotedBytes = 1 << 10
	maxNoted      = 16
	// An accumulator is near the limit at limits.memory divided by this. A set in Go needs about ten times its encoded size.
	warningShare = 16
)

// setLimits fits holding and sizes to a pipeline.
func (v *evaluator) setLimits(p *spec.Pipeline) {
	memory := cmp.Or(p.Limits.Memory, limit.DefaultGuestMemory)
	v.holding.room = int(memory / heldShare)
	v.sizes = sizes{memory: memory, expired: watermark.None, warnedUntil: watermark.None}
	if p.Window.Overlaps() {
		v.sizes.size, v.sizes.slide = int64(p.Window.Size), int64(p.Window.Spacing())
	}
}

// noteDirtySizes notes the sizes in the dirty list, which has every accumulator that an add or a merge of two sessions has written.
func (v *evaluator) noteDirtySizes() {
	v.sizes.changed = false
	for _, p := range v.dirty {
		if !p.released {
			v.sizes.noteAccumulator(p)
		}
	}
}

func (s *sizes) noteAccumulator(p placedAccumulator) {
	size := len(p.data())
	if p.failed {
		size = 0 // its data is the reason
	}
	s.note(p.Key, *p.Span, size)
}

// note records the size of the accumulator of a key in a pane, a session or a window.
func (s *sizes) note(key string, span window.Span, bytes int) {
	s.noted = slices.DeleteFunc(s.noted, func(n notedSize) bool {
		return n.expires <= s.expired || n.key == key && span.Start <= n.Start && n.End <= span.End
	})
	if bytes < minNotedBytes {
		return
	}
	next := notedSize{span, key, bytes, watermark.Later(max(span.End, watermark.Later(span.Start, s.size)), s.slide)}
	if s.nearLimit(bytes) {
		s.warn(&next)
	}
	outlasts := func(a, b *notedSize) bool { return a.bytes >= b.bytes && a.expires >= b.expires }
	if slices.ContainsFunc(s.noted, func(n notedSize) bool { return outlasts(&n, &next) }) {
		return
	}
	s.noted = slices.DeleteFunc(s.noted, func(n notedSize) bool { return outlasts(&next, &n) })
	at, _ := slices.BinarySearchFunc(s.noted, bytes, func(n notedSize, bytes int) int { return cmp.Compare(bytes, n.bytes) })
	s.noted = slices.Insert(s.noted, at, next)
	s.noted = s.noted[:min(len(s.noted), maxNoted)]
}

func (s *sizes) nearLimit(bytes int) bool {
	return int64(bytes) >= s.memory/warningShare
}

// warn gives one warning for all the windows that overlap in time.
func (s *sizes) warn(n *notedSize) {
	if n.Start >= s.warnedUntil {
		s.warning = fmt.Sprintf("the accumulator of key %q in [%s, %s) has grown to %s. A plugin can need ten times that much memory, "+
			"and its window gives no result if that passes limits.memory, which is %s. Raise that limit, or keep less for each key",
			clip(n.key), appendTime(nil, n.Start), appendTime(nil, n.End),
			humanize.RoundedSize(int64(n.bytes)), humanize.MemorySize(s.memory))
	}
	s.warnedUntil = max(s.warnedUntil, n.End)
}

func (s *sizes) largest() *LargestAccumulator {
	i := slices.IndexFunc(s.noted, func(n notedSize) bool { return n.expires > s.expired })
	if i < 0 {
		return nil
	}
	n := &s.noted[i]
	return &LargestAccumulator{
		Key: n.key, Start: timeOrZero(n.Start), End: timeOrZero(n.End), Bytes: int64(n.bytes),
		MemoryLimit: s.memory, NearLimit: s.nearLimit(n.bytes),
	}
}

// Largest returns the largest accumulator, or nil if all are small.
func (e *Engine) Largest() *LargestAccumulator {
	if e.described != nil {
		return e.described.Largest
	}
	return e.eval.sizes.largest()
}
