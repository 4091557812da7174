package engine

import (
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// handleEvent adds an event to its windows, or finds it late or a duplicate.
func (e *Engine) handleEvent(r *currentRecord, it *item, hash uint32) {
	ev, group := &e.event, r.group
	switch {
	case e.groups.bySource:
	case e.groups.handlesAll() && e.groups.ahead == nil:
		group = window.GroupOfKey
	default:
		group = e.groups.ofKey(r.key(it))
	}
	behind := !e.groups.handlesAll() && e.chooseGroup(r, it, group)
	if !e.groups.handlesAll() && !e.groups.handles(group, r.entry) {
		// Another shard has the event, so this one goes by the time alone. That is exact for fixed windows. A session that is still
		// open may take an event that is this far behind, so there it errs towards late.
		e.groups.ordinal++
		if behind {
			e.noteLate(r, it, e.tracker.W)
		}
		return
	}
	e.counts.Events++
	ev.Time, ev.Ordinal, ev.Bytes, ev.Key, ev.Hash, ev.Group = it.time, e.groups.nextOrdinal(group), r.value(it), r.key(it), hash, group
	if e.ids != nil && it.idLen > 0 && e.ids.IsDuplicate(ev, r.id(it)) {
		e.counts.Duplicates++
		r.duplicates++
	} else if !e.add(ev, it) {
		e.counts.LateEvents++
		e.noteLate(r, it, e.watermarkOf(ev))
		if e.perKey && !behind {
			r.lateForKey = append(r.lateForKey, r.events)
		}
	}
	if e.perKey {
		e.byKey.Observe(ev, r.input)
	}
}

// add reports whether any window took an event.
func (e *Engine) add(ev *window.Event, it *item) bool {
	if e.ids != nil && it.idLen > 0 && e.shape.Type == spec.Session && e.store.LastEnd(ev.Time) <= e.store.HorizonOf(ev).Expired {
		return false // a long session could take it, but the ids of its time may have been forgotten
	}
	outcome := e.store.Add(ev)
	if outcome == window.PartlyTaken {
		e.counts.PartlyLateEvents++
	}
	return outcome != window.Refused
}

// chooseGroup reports whether the pipeline's watermark has expired all windows of an event.
//
// It also chooses the record's key group. That is the group of the first event that is this far behind, whose owner knows best
// what became of it, or else of the first event. Shards get a redriven record at different times, so its group is always the
// first event's.
func (e *Engine) chooseGroup(r *currentRecord, it *item, group uint16) (behind bool) {
	behind = it.time < e.horizon.Expired && e.store.LastEnd(it.time) <= e.horizon.Expired
	if r.events == 0 || behind && !r.behind && !r.entry.redriven {
		r.group, r.behind = group, behind
	}
	return behind
}

func (e *Engine) noteLate(r *currentRecord, it *item, watermark int64) {
	if r.late == nil {
		r.late = e.recordOutput(r.Batch, r.entry, it, watermark)
		r.late.Kind, r.late.Reason = LateRecord, lateReason
		if e.shape.Type == spec.Session {
			r.late.Reason = lateSessionReason
		}
	}
	r.late.Events = append(r.late.Events, r.events)
}

// account counts a record that was not rejected, and reports it if it is late.
func (e *Engine) account(r *currentRecord) {
	switch {
	case !e.countRecord(r):
		// The shard that counts the record cannot know the watermarks of this one's keys.
		if len(r.lateForKey) > 0 {
			r.late.Events = r.lateForKey
			e.queueOutput(r.late)
		}
	case r.late != nil:
		e.counts.Late++
		e.queueOutput(r.late)
	case r.events > r.duplicates:
		e.counts.Aggregated++
	default:
		e.counts.Skipped++
	}
}
