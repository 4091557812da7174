package engine

import (
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// step runs after each change to the tracker. Windows fire and expire first, then corrections and early results go out, and then
// the watermark message. Most steps have nothing to do, so this check is kept small enough to be inlined.
func (e *Engine) step() {
	if e.tracker.W != e.applied || e.eval.fired {
		e.applyStep(false, false)
	}
}

// applyStep does the work of a step.
func (e *Engine) applyStep(corrections, early bool) {
	crossed := false
	if w := e.tracker.W; w != e.applied {
		e.applied, e.horizon = w, e.horizonAt(w)
		e.store.Advance(e.horizon)
		e.eval.sizes.expired = e.horizon.Expired
		crossed = e.sendWatermarks && e.horizon.Expired >= e.boundary
		if crossed {
			e.planMessage()
		}
	}
	if corrections {
		e.byKey.SendCorrections()
	}
	if early {
		e.store.Early()
	}
	// A result that a key's own watermark causes says nothing new about the pipeline's.
	if e.sendWatermarks && (crossed || e.eval.fired && !e.perKey) {
		e.out.queueWatermark(e.horizon.Expired, e.partialUntil(e.horizon.Expired), crossed)
		e.eval.runTasksIfFull()
	}
	e.eval.fired = false
	e.out.step++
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

// stepAfterRestore takes a step that changed settings have made due. Restore cannot take it, because Restore
// must not emit.
func (e *Engine) stepAfterRestore() {
	if !e.needsStep {
		return
	}
	e.needsStep = false
	e.tracker.Reconsider()
	e.applied = watermark.None
	if e.groups.announce && e.sendWatermarks && e.tracker.W != watermark.None {
		// A downstream pipeline waits for a message from each new shard, even from one whose watermark will not move again.
		e.boundary = watermark.None
	}
	e.groups.announce = false
	e.step()
}

// advanceToArrival moves the arrival clock to an entry's arrival time, and reports whether that time was behind
// the clock.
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
		e.step()
	}
	return behind
}

// advanceClock moves the arrival clock to now, and stops at every instant at which a step is due. Nothing
// happens at the instants in between, which is why an extra tick changes no output.
func (e *Engine) advanceClock(now int64) {
	now = min(now, watermark.End-1)
	if e.early == 0 && e.coalesce == 0 && !e.tracker.Timed() {
		e.tracker.Advance(max(now, e.tracker.Clock))
	}
	for e.tracker.Clock < now && e.eval.err == nil {
		at := min(e.due(), now)
		e.tracker.Advance(at)
		e.applyStep(e.isMultiple(e.coalesce), e.isMultiple(e.early))
	}
}

// isMultiple reports whether the clock stands at a multiple of a period that is not 0.
func (e *Engine) isMultiple(period int64) bool {
	return period > 0 && e.tracker.Started && e.tracker.Clock%period == 0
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
	if e.coalesce > 0 && e.tracker.Started && e.byKey.HasCorrections() {
		at = min(at, watermark.NextMultiple(e.tracker.Clock, e.coalesce))
	}
	return at
}

// NextDue returns the earliest arrival time at which a Tick is needed: to give an output, to make the watermark
// jump, or to keep it within sla.freshness. Before then, max_wait and advance_on_silence may raise the watermark
// with the clock. That has no other effect, and any later Tick catches up with it.
func (e *Engine) NextDue() (at int64, ok bool) {
	if e.needsStep {
		return e.tracker.Clock, true
	}
	at = min(e.due(), e.freshnessDue())
	return at, at != watermark.End
}
