package engine

import (
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// step follows each change to the tracker: windows fire and expire, then early
// results go out, then the watermark message.
func (e *Engine) step(early bool) {
	if early || e.tracker.W != e.applied || e.eval.fired {
		e.applyStep(early)
	}
}

// applyStep is a step in which something happens. Most are not, and cost no call.
func (e *Engine) applyStep(early bool) {
	crossed := false
	if w := e.tracker.W; w != e.applied {
		e.applied, e.horizon = w, e.horizonAt(w)
		e.store.Advance(e.horizon)
		crossed = e.sendWatermarks && e.horizon.Expired >= e.boundary
		if crossed {
			e.planMessage()
		}
	}
	if early {
		e.store.Early()
	}
	if e.sendWatermarks && (crossed || e.eval.fired) {
		e.out.queueWatermark(e.horizon.Expired, e.partialUntil(e.horizon.Expired), crossed)
		e.eval.runTasksIfFull()
	}
	e.eval.fired = false
}

// horizonAt never goes back, so raising late.allowed reopens no window.
func (e *Engine) horizonAt(w int64) window.Horizon {
	if w == watermark.End {
		return window.Horizon{Fired: window.Never, Expired: window.Never}
	}
	return window.Horizon{
		Fired:   max(e.horizon.Fired, watermark.Earlier(w, e.fireDelay)),
		Expired: max(e.horizon.Expired, watermark.Earlier(w, e.expireDelay)),
	}
}

// stepAfterRestore takes the step that Restore could not, because it may emit nothing.
func (e *Engine) stepAfterRestore() {
	if !e.needsStep {
		return
	}
	e.needsStep = false
	e.tracker.Reconsider()
	e.applied = watermark.None
	e.step(false)
}

// advanceToArrival moves the clock to an entry, and reports whether that was behind it.
func (e *Engine) advanceToArrival(en *batchEntry) (behind bool) {
	if !e.arrival {
		return false
	}
	if en.hasArrival && !en.redriven {
		behind = en.arrival < e.tracker.Clock
		if en.arrival > e.tracker.Clock {
			e.advanceClock(en.arrival)
		}
	}
	if !e.tracker.Started && e.tracker.Clock != watermark.None {
		e.tracker.Start()
		e.step(false)
	}
	return behind
}

// advanceClock takes every step that is due up to now. The instants in between are
// skipped, and that is why a tick at one of them changes nothing.
func (e *Engine) advanceClock(now int64) {
	now = min(now, watermark.End-1)
	if e.early == 0 && !e.tracker.Timed() {
		e.tracker.Advance(max(now, e.tracker.Clock))
	}
	for e.tracker.Clock < now && e.eval.err == nil {
		at := min(e.due(), now)
		e.tracker.Advance(at)
		e.step(e.early > 0 && at%e.early == 0 && e.tracker.Started)
	}
}

// due returns the time of the next step on the arrival clock, or watermark.End.
func (e *Engine) due() int64 {
	at := int64(watermark.End)
	if e.tracker.Timed() {
		fires, expires := e.store.Next()
		at = e.tracker.Due(min(
			watermark.Later(fires.End, e.fireDelay),
			watermark.Later(min(expires, e.boundary), e.expireDelay),
		))
	}
	if e.early > 0 && e.tracker.Started && e.store.Changed() {
		at = min(at, watermark.NextMultiple(e.tracker.Clock, e.early))
	}
	return at
}

// NextDue returns the earliest arrival time at which a Tick could give an
// output, make W jump or keep it within sla.freshness. In between, max_wait and
// advance_on_silence let W creep with the clock to no other effect, and any Tick
// brings it up to date.
func (e *Engine) NextDue() (at int64, ok bool) {
	if e.needsStep {
		return e.tracker.Clock, true
	}
	at = min(e.due(), e.freshnessDue())
	return at, at != watermark.End
}
