package engine

import (
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// loadOldWindows reads the keyed state of a snapshot of version 1 or 2, which runs to its end. An entry there gives its span only
// if that differs from the one before, and then as a difference. None has expired.
func (e *Engine) loadOldWindows(r *decoder, version uint64) error {
	latest := int64(watermark.None) // a lower bound on the greatest event time in the windows
	en := window.Entry{Expires: window.Never}
	for len(r.rest) > 0 {
		var moved, history bool
		r.flags(&moved, &history, &en.CountOnly, &en.Changed, &en.Failed)
		if moved {
			var shift, length int64
			r.ints(&shift, &length)
			en.Span = window.Span{Start: en.Start + shift, End: en.Start + shift + length}
		}
		en.Key, en.Sent, en.Replaces, en.Accumulator = r.bytes(), 0, en.Replaces[:0], nil
		en.Group = e.groups.ofOldEntry(en.Key)
		if history {
			en.Sent = r.uint()
			for n := r.count(); n > 0 && r.err == nil; n-- {
				var s window.Span
				r.ints(&s.Start, &s.End)
				en.Replaces = append(en.Replaces, s)
			}
		}
		if !en.CountOnly {
			en.Accumulator = r.bytes()
			if e.shape.Type == spec.Session {
				latest = max(latest, en.End-int64(e.shape.Gap))
			} else {
				latest = max(latest, en.Start)
			}
		}
		if r.err != nil {
			return damaged(r.err)
		}
		if err := e.loadEntry(&en); err != nil {
			return err
		}
	}
	if version == 1 {
		e.raiseNewest(max(latest, e.tracker.Latest()))
	}
	e.SaveAllAgain()
	return nil
}
