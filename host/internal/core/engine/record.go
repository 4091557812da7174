package engine

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

const (
	lateReason        = "every window of the event had expired: raise watermark.lag or late.allowed to keep such events"
	lateSessionReason = "the event's session had expired: raise watermark.lag or late.allowed to keep such events"
)

// record handles one record. Either the whole record is rejected, or each of its events is added or found late.
func (e *Engine) record(b *Batch, en *batchEntry) {
	var r currentRecord
	r.Batch, r.entry, r.input = b, en, int(en.input)
	r.straggler = e.advanceToArrival(en)
	e.tracker.Record()
	e.groups.followClock(e.tracker.Clock)
	if en.rejected {
		e.reject(&r, b.reasons[en.first], nil)
		return
	}
	r.items, r.follows = b.items[en.first:en.first+en.n], e.tracker.Follows(r.input)
	if e.watermark.Partitioned && e.partitionBy.Kind != spec.ByPlugin {
		r.named = e.recordPartition(b.record(en))
	}
	if reason, culprit := e.validate(&r); reason != "" {
		e.reject(&r, reason, culprit)
		return
	}
	if e.groups.bySource {
		r.group = e.groupOfSubject(b, en)
	}

	partial := e.watermark.Upstream[r.input] && isPartialResult(b.record(en).Payload)
	for i := range r.items {
		it := &r.items[i]
		if !e.timeMatters(it) {
			continue
		}
		if it.time > e.newest {
			e.raiseNewest(it.time)
		}
		if it.kind == abi.KindEvent {
			if partial {
				e.markMissing(window.Span{Start: it.time, End: it.time + 1})
			}
			e.handleEvent(&r, it, b.hashes[int(en.first)+i])
			r.events++
		}
		if r.follows && !e.perKey {
			e.observe(&r, it, e.partitions[i])
		}
		e.step()
	}
	if r.events == 0 {
		r.group = e.groupOfUnused(b, en)
	}
	e.account(&r)
}

// observe gives an item's time to its partition, which is nil if it was not known before this record.
func (e *Engine) observe(r *currentRecord, it *item, p *watermark.Partition) {
	if p == nil {
		p = e.tracker.Join(r.input, e.partitionOf(r, it))
	}
	if e.groups.bySource && e.watermark.Partitioned {
		p.NoteGroup(r.group)
	}
	if it.kind == abi.KindWatermark {
		e.tracker.Punctuate(p, it.time)
	} else {
		e.tracker.Observe(p, it.time, !r.entry.redriven)
	}
}

// countRecord counts a record if it is this engine's, and reports whether it is.
func (e *Engine) countRecord(r *currentRecord) bool {
	if !e.groups.handles(r.group, r.entry) {
		return false
	}
	e.counts.Records++
	if r.straggler {
		e.counts.Stragglers++
	}
	if r.entry.redriven {
		e.counts.Redriven++
	}
	return true
}

// inheritWatermark handles the watermark message of an upstream pipeline.
func (e *Engine) inheritWatermark(b *Batch, en *batchEntry) {
	m := &b.watermarks[en.first]
	e.advanceToArrival(en)
	e.tracker.Reshard(m.Input, m.Resharding)
	e.inheritPartial(m)
	e.tracker.InheritShard(m.Input, int(m.Shard), int(m.Shards), m.Watermark)
	e.step()
}

// currentRecord is the record that is being handled.
type currentRecord struct {
	*Batch
	entry     *batchEntry
	straggler bool
	input     int
	items     []item
	follows   bool   // its times move its source's watermark
	named     []byte // the partition that its subject or headers name

	events     int     // how many of its events have been handled
	duplicates int     // how many of those were duplicates
	late       *Output // nil unless one of them was late
	lateForKey []int   // those that only this shard knows to be late
	group      uint16  // whose owner counts and reports it
	behind     bool    // group is that of an event whose windows have expired
}

// timeMatters reports whether an item's time means anything to this pipeline.
func (e *Engine) timeMatters(it *item) bool {
	return it.kind == abi.KindEvent || it.kind == abi.KindTime || it.kind == abi.KindWatermark && e.watermark.Punctuated
}

// validate returns the reason to reject a record, if there is one. It also emits the record's warnings, and
// looks up its partitions into e.partitions. It changes no window and no watermark.
func (e *Engine) validate(r *currentRecord) (reason string, culprit *item) {
	latest := e.greatest
	if clock := e.tracker.Clock; r.follows && e.maxFuture > 0 && clock != watermark.None {
		latest = min(latest, watermark.Later(clock, e.maxFuture))
	}
	if len(r.items) > len(e.partitions) {
		e.partitions = make([]*watermark.Partition, 2*len(r.items))
	}
	unknown := 0
	for i := range r.items {
		it := &r.items[i]
		if it.kind == abi.KindWarning {
			e.warn(r.key(it), r.value(it))
		}
		if !e.timeMatters(it) || reason != "" {
			continue
		}
		if it.time < e.least || it.time > latest {
			reason, culprit = e.timeRejection(it, latest), it
		}
		if !r.follows {
			continue
		}
		name := e.partitionOf(r, it)
		if len(name) > limit.PartitionBytes {
			reason, culprit = fmt.Sprintf("the partition's name has %d bytes and the limit is %d: partition by something shorter",
				len(name), limit.PartitionBytes), it
		} else if reason != "" && len(name) > 0 {
			reason = clip(fmt.Sprintf("partition %q: %s", name, reason))
		}
		e.partitions[i] = e.tracker.Find(r.input, name)
		if e.partitions[i] == nil {
			unknown++
		}
	}
	if reason == "" && unknown > 0 && e.tracker.Len()+unknown > limit.Partitions && e.exceedsPartitionLimit(r) {
		return fmt.Sprintf("the pipeline would have more than %d partitions: partition by something with fewer values, "+
			"or set watermark.idle_timeout so that silent ones are forgotten", limit.Partitions), nil
	}
	return reason, culprit
}

// timeRejection returns the reason to reject a record whose item has a time out of range, or "" if that does no
// harm.
func (e *Engine) timeRejection(it *item, latest int64) string {
	switch {
	case it.time > latest && latest < e.greatest:
		return fmt.Sprintf("the event time %s is more than %s ahead of the record's arrival at %s: "+
			"fix the sender's clock or the time's unit, or raise watermark.max_future",
			appendTime(nil, it.time), humanize.Duration(time.Duration(e.maxFuture)), appendTime(nil, e.tracker.Clock))
	case it.kind == abi.KindWatermark:
		return "" // a watermark needs no window, so any time will do
	}
	return fmt.Sprintf("the event time %s is within a window's length of the ends of time, in 1677 and 2262: "+
		"check the time's unit", appendTime(nil, it.time))
}

// exceedsPartitionLimit counts each new partition of a record only once. That is too slow for every record, so
// it runs only near the limit.
func (e *Engine) exceedsPartitionLimit(r *currentRecord) bool {
	unknown := map[string]bool{}
	for i := range r.items {
		if it := &r.items[i]; e.timeMatters(it) && e.partitions[i] == nil {
			unknown[string(e.partitionOf(r, it))] = true
		}
	}
	return e.tracker.Len()+len(unknown) > limit.Partitions
}

func (e *Engine) partitionOf(r *currentRecord, it *item) []byte {
	if e.watermark.Partitioned && e.partitionBy.Kind == spec.ByPlugin {
		return r.partition(it)
	}
	return r.named
}

// recordPartition returns the partition that a record's subject or headers name. If they name none, it is "".
func (e *Engine) recordPartition(r Record) []byte {
	switch e.partitionBy.Kind {
	case spec.ByToken:
		return token(r.Subject, e.partitionBy.Token)
	case spec.ByHeader:
		return header(r.Headers, e.partitionBy.Header)
	default:
		return r.Subject
	}
}

func token(subject []byte, n int) (found []byte) {
	for range n {
		found, subject, _ = bytes.Cut(subject, []byte{'.'})
	}
	return found
}

// header returns the first value of a header. Clients differ on the case of
// names, so another case does if the exact name is missing.
func header(list []byte, name string) (value []byte) {
	for {
		var h abi.Header
		frame, rest, ok := abi.Next(list)
		if !ok || !h.Decode(frame) {
			return value
		}
		if string(h.Name) == name {
			return h.Value
		}
		if value == nil && len(h.Name) == len(name) && strings.EqualFold(string(h.Name), name) {
			value = h.Value
		}
		list = rest
	}
}

func (e *Engine) reject(r *currentRecord, reason string, culprit *item) {
	r.group = e.groupOfUnused(r.Batch, r.entry)
	if !e.countRecord(r) {
		return
	}
	e.counts.Rejected++
	o := e.recordOutput(r.Batch, r.entry, culprit, e.tracker.W)
	o.Kind, o.Reason = RejectedRecord, reason
	e.queueOutput(o)
}

// recordOutput returns an output that holds a late or rejected record. The item may be nil.
func (e *Engine) recordOutput(b *Batch, en *batchEntry, it *item, w int64) *Output {
	o := e.out.newOutput()
	o.Record = b.record(en)
	if w != watermark.None {
		o.Watermark, o.HasWatermark = w, true
	}
	if it != nil {
		o.Time, o.HasTime = it.time, true
	}
	return o
}

func (e *Engine) warn(name, message []byte) {
	name = name[:min(len(name), limit.ReasonBytes)]
	if e.warned[string(name)] || len(e.warned) == limit.Warnings {
		return
	}
	if e.warned == nil {
		e.warned = map[string]bool{}
	}
	e.warned[string(name)] = true
	e.queueOutput(&Output{Kind: Warning, Reason: clipBytes(message)})
}

func (e *Engine) queueOutput(o *Output) {
	e.out.enqueue(o)
	e.eval.runTasksIfFull()
}
