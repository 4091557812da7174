package engine

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/limit"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/watermark"
	"github.com/wasmark/wasmark/host/internal/window"
)

const (
	lateReason        = "every window of the event had expired: raise watermark.lag or late.allowed to keep such events"
	lateSessionReason = "the event's session had expired: raise watermark.lag or late.allowed to keep such events"
)

// record handles one record: it is rejected whole, or its events are judged one by one.
func (e *Engine) record(b *Batch, en *entry) {
	if e.arrive(en) {
		e.counts.Stragglers++
	}
	e.tracker.Record()
	e.counts.Records++
	if en.redriven {
		e.counts.Redriven++
	}
	if en.rejected {
		e.reject(b, en, en.reason, nil)
		return
	}
	items := b.items[en.first : en.first+en.n]
	follows := e.tracker.Follows(en.input)
	named := e.recordPartition(b, en)
	if reason, culprit := e.vet(items, en.input, named); reason != "" {
		e.reject(b, en, reason, culprit)
		return
	}

	var late *Output
	events := 0
	for i := range items {
		it := &items[i]
		if !e.counted(it) {
			continue
		}
		if it.Kind == abi.KindEvent {
			if !e.add(it) {
				if late == nil {
					late = e.late(b, en, it)
				}
				late.Events = append(late.Events, events)
			}
			events++
		}
		if follows {
			p := e.partitions[i]
			if p == nil {
				p = e.tracker.Join(en.input, e.partitionOf(it, named))
			}
			if it.Kind == abi.KindWatermark {
				e.tracker.Punctuate(p, it.Time)
			} else {
				e.tracker.Observe(p, it.Time, !en.redriven)
			}
		}
		e.step(false)
	}
	switch {
	case late != nil:
		e.counts.Late++
		e.note(late)
	case events > 0:
		e.counts.Aggregated++
	default:
		e.counts.Skipped++
	}
}

// counted reports whether an item's time means anything to this pipeline.
func (e *Engine) counted(it *item) bool {
	return it.Kind == abi.KindEvent || it.Kind == abi.KindTime || it.Kind == abi.KindWatermark && e.watermark.Punctuated
}

// add reports whether any window took the event.
func (e *Engine) add(it *item) bool {
	e.counts.Events++
	ev := &e.event
	ev.Time, ev.Ordinal, ev.Bytes, ev.Key, ev.Hash = it.Time, e.counts.Events, it.Value, it.Key, it.hash
	switch e.store.Add(ev) {
	case window.Refused:
		e.counts.LateEvents++
		return false
	case window.PartlyTaken:
		e.counts.PartlyLateEvents++
	case window.Taken:
	}
	return true
}

// vet passes on a record's warnings, looks up its partitions into
// e.partitions, and returns any reason to reject it. It moves nothing.
func (e *Engine) vet(items []item, input int, named []byte) (reason string, culprit *item) {
	follows := e.tracker.Follows(input)
	e.partitions = e.partitions[:0]
	unknown := 0
	for i := range items {
		it := &items[i]
		var p *watermark.Partition
		if it.Kind == abi.KindWarning {
			e.warn(it)
		} else if e.counted(it) && reason == "" {
			name := e.partitionOf(it, named)
			if follows {
				if p = e.tracker.Find(input, name); p == nil {
					unknown++
				}
			}
			reason, culprit = e.objection(it, name, follows), it
		}
		e.partitions = append(e.partitions, p)
	}
	if reason == "" && unknown > 0 && e.tracker.Len()+unknown > limit.Partitions && e.overcrowds(items, named) {
		return fmt.Sprintf("the pipeline would have more than %d partitions: partition by something with fewer values, "+
			"or set watermark.idle_timeout so that silent ones are forgotten", limit.Partitions), nil
	}
	return reason, culprit
}

func (e *Engine) objection(it *item, partition []byte, follows bool) string {
	clock := e.tracker.Clock
	switch {
	case follows && e.maxFuture > 0 && clock != watermark.None && it.Time > watermark.Later(clock, e.maxFuture):
		return fmt.Sprintf("the event time %s is more than %s ahead of the record's arrival at %s: "+
			"fix the sender's clock or the time's unit, or raise watermark.max_future",
			appendTime(nil, it.Time), time.Duration(e.maxFuture), appendTime(nil, clock))
	case it.Time < e.least || it.Time > e.greatest:
		if it.Kind != abi.KindWatermark {
			return fmt.Sprintf("the event time %s has a window that reaches beyond the years 1677 to 2262: "+
				"check the time's unit", appendTime(nil, it.Time))
		}
	}
	if follows && len(partition) > limit.PartitionBytes {
		return fmt.Sprintf("the partition's name has %d bytes and the limit is %d: partition by something shorter",
			len(partition), limit.PartitionBytes)
	}
	return ""
}

// overcrowds counts each unknown partition once, which is too slow for every record.
func (e *Engine) overcrowds(items []item, named []byte) bool {
	unknown := map[string]bool{}
	for i := range items {
		if e.counted(&items[i]) && e.partitions[i] == nil {
			unknown[string(e.partitionOf(&items[i], named))] = true
		}
	}
	return e.tracker.Len()+len(unknown) > limit.Partitions
}

func (e *Engine) partitionOf(it *item, named []byte) []byte {
	if e.watermark.Partitioned && e.partitionBy.Kind == spec.ByPlugin {
		return it.Partition
	}
	return named
}

// recordPartition returns the partition that a record's subject or headers name. If they name none, it is "".
func (e *Engine) recordPartition(b *Batch, en *entry) []byte {
	if !e.watermark.Partitioned || e.partitionBy.Kind == spec.ByPlugin {
		return nil
	}
	r := b.record(en)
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

func (e *Engine) late(b *Batch, en *entry, first *item) *Output {
	o := e.about(b, en, first)
	o.Kind, o.Reason = LateRecord, lateReason
	if e.shape.Type == spec.Session {
		o.Reason = lateSessionReason
	}
	return o
}

func (e *Engine) reject(b *Batch, en *entry, reason string, culprit *item) {
	e.counts.Rejected++
	o := e.about(b, en, culprit)
	o.Kind, o.Reason = RejectedRecord, reason
	e.note(o)
}

// about begins an output that gives a record back. The item may be nil.
func (e *Engine) about(b *Batch, en *entry, it *item) *Output {
	o := e.out.blank()
	o.Record = b.record(en)
	if w := e.tracker.W; w != watermark.None {
		o.Watermark, o.HasWatermark = w, true
	}
	if it != nil {
		o.Time, o.HasTime = it.Time, true
	}
	return o
}

func (e *Engine) warn(it *item) {
	name := it.Key[:min(len(it.Key), limit.ReasonBytes)]
	if e.warned[string(name)] || len(e.warned) == limit.Warnings {
		return
	}
	if e.warned == nil {
		e.warned = map[string]bool{}
	}
	e.warned[string(name)] = true
	e.note(&Output{Kind: Warning, Reason: clipBytes(it.Value)})
}

func (e *Engine) note(o *Output) {
	e.out.note(o)
	e.eval.relieve()
}
