package engine

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// Batch is a run of input on its way to [Engine.Process]. The zero value is
// empty and ready for use. One goroutine at a time may change a batch; Process
// only reads it, so several engines can share one that has been extracted.
type Batch struct {
	entries        []batchEntry
	request        []byte // the frames of the records that the plugin gets
	rejectedFrames []byte // the frames of the records that the reader has rejected
	reply          []byte
	items          []item
	hashes         []uint32 // of the items' keys
	reasons        []string
	ready          bool // Extract has run since the last record was added

	watermarks []WatermarkMessage
}

type entryKind uint8

const (
	forPlugin entryKind = iota
	rejectedByReader
	upstreamWatermark
)

// batchEntry is a record or an upstream watermark message. Like an item, it is small and has no pointers,
// because it is written on one core and read on another.
type batchEntry struct {
	position uint64
	arrival  int64
	at       int64 // where the record's frame begins
	input    int32
	first, n int32 // its items; for a rejected record, first is its reason, and for a watermark its message

	kind                           entryKind
	hasArrival, redriven, rejected bool
}

// item is one output of extract, of a kind that the engine knows.
type item struct {
	time                      int64
	at                        int // where its key begins in the reply
	keyLen, nameLen, valueLen uint32
	idLen                     uint16
	kind                      abi.Kind
}

// These sizes and offsets follow from the wire format of package abi.
const (
	lengthBytes = 4
	bodyOffset  = lengthBytes + 1 + lengthBytes     // in a reply's frame
	keyOffset   = lengthBytes + 1 + 8 + lengthBytes // in an output's frame
)

func (b *Batch) key(it *item) []byte { return b.reply[it.at:][:it.keyLen] }

func (b *Batch) partition(it *item) []byte {
	return b.reply[it.at+int(it.keyLen)+lengthBytes:][:it.nameLen]
}

func (b *Batch) value(it *item) []byte {
	return b.reply[it.at+int(it.keyLen)+int(it.nameLen)+2*lengthBytes:][:it.valueLen]
}

func (b *Batch) id(it *item) []byte {
	return b.reply[it.at+int(it.keyLen)+int(it.nameLen)+int(it.valueLen)+3*lengthBytes:][:it.idLen]
}

// Add copies a record into the batch.
func (b *Batch) Add(r *Record) {
	if len(r.Payload) > limit.RecordBytes {
		b.Reject(r, fmt.Sprintf("the record has %d bytes and the limit is %d: split it", len(r.Payload), limit.RecordBytes))
		return
	}
	b.request = b.push(b.request, r, forPlugin)
}

// Reject adds a record that the reader could make no sense of. The plugin does not see it.
func (b *Batch) Reject(r *Record, reason string) {
	b.rejectedFrames = b.push(b.rejectedFrames, r, rejectedByReader)
	b.markRejected(&b.entries[len(b.entries)-1], clip(reason))
}

func (b *Batch) push(frames []byte, r *Record, kind entryKind) []byte {
	b.entries = append(b.entries, batchEntry{})
	en := &b.entries[len(b.entries)-1]
	en.position, en.arrival, en.at, en.input = r.Position, r.Arrival, int64(len(frames)), int32(r.Input)
	en.kind, en.hasArrival, en.redriven = kind, r.HasArrival, r.Redriven
	b.ready = false
	return r.Append(frames)
}

func (b *Batch) markRejected(en *batchEntry, reason string) {
	en.rejected, en.first, en.n = true, int32(len(b.reasons)), 0
	b.reasons = append(b.reasons, reason)
}

// WatermarkMessage is an upstream pipeline's WatermarkOutput, as a source reader gets it.
type WatermarkMessage struct {
	Input         int
	Position      uint64
	Arrival       int64
	Shard, Shards uint8  // Shards is 0 or 1 if the pipeline has none
	Resharding    uint64 // how often Shards has changed

	Watermark       int64
	PartialUntil    int64
	HasPartialUntil bool
}

// AddWatermark adds the watermark message of an upstream pipeline. It is not a record.
func (b *Batch) AddWatermark(m WatermarkMessage) {
	if !m.HasPartialUntil {
		m.PartialUntil = watermark.None
	}
	b.entries = append(b.entries, batchEntry{
		kind: upstreamWatermark, input: int32(m.Input), position: m.Position, arrival: m.Arrival, hasArrival: true,
		first: int32(len(b.watermarks)),
	})
	b.watermarks = append(b.watermarks, m)
}

// Len returns the number of records and watermark messages in the batch.
func (b *Batch) Len() int { return len(b.entries) }

// Bytes returns the size of the batch's records.
func (b *Batch) Bytes() int { return len(b.request) + len(b.rejectedFrames) }

// Reset empties the batch and keeps its buffers.
func (b *Batch) Reset() {
	*b = Batch{
		entries: b.entries[:0], request: b.request[:0], rejectedFrames: b.rejectedFrames[:0], reply: b.reply[:0],
		items: b.items[:0], hashes: b.hashes[:0], watermarks: b.watermarks[:0],
	}
}

// Extract has the plugin turn the records into events, and checks all that can
// be checked without an engine. It may run on any goroutine. Process calls it
// if nobody has.
func (b *Batch) Extract(p Plugin) error {
	b.ready, b.items, b.reply = false, b.items[:0], b.reply[:0]
	if len(b.request) > 0 {
		reply, err := p.Call(abi.OpExtract, b.request, b.reply)
		if err != nil {
			return fmt.Errorf("extract: %w", err)
		}
		b.reply = reply
	}
	rest := b.reply
	for i := range b.entries {
		en := &b.entries[i]
		if en.kind != forPlugin {
			continue
		}
		var reply abi.Reply
		var err error
		at, first := len(b.reply)-len(rest)+bodyOffset, len(b.items)
		rest, err = nextReply(rest, &reply)
		if err != nil {
			return fmt.Errorf("extract: %w", err)
		}
		if reason := b.decode(&reply, at); reason != "" {
			b.items = b.items[:first]
			b.markRejected(en, reason)
		} else {
			en.rejected, en.first, en.n = false, int32(first), int32(len(b.items)-first)
		}
	}
	b.hashes = slices.Grow(b.hashes[:0], len(b.items))
	for i := range b.items {
		b.hashes = append(b.hashes, window.Hash(b.key(&b.items[i])))
	}
	b.ready = true
	return nil
}

// decode appends the items of a reply whose body lies at an offset, or returns why its record is rejected.
func (b *Batch) decode(reply *abi.Reply, at int) (reason string) {
	if reply.Status != abi.StatusOK {
		return failure(reply)
	}
	for n, list := 0, reply.Body; len(list) > 0; n++ {
		if n == limit.EventsPerRecord {
			return fmt.Sprintf("the record gives more than %d events: split it", limit.EventsPerRecord)
		}
		var o abi.Output
		frame, rest, ok := abi.Next(list)
		if !ok || len(frame) == 0 || abi.Kind(frame[0]) <= abi.KindWarning && !o.Decode(frame) {
			return "the plugin's answer is malformed: an output is cut short"
		}
		if reason := checkEvent(&o); reason != "" {
			return reason
		}
		if kind := abi.Kind(frame[0]); kind <= abi.KindWarning {
			b.items = append(b.items, item{})
			it := &b.items[len(b.items)-1]
			it.kind, it.time, it.at, it.idLen = kind, o.Time, at+keyOffset, uint16(len(o.ID))
			it.keyLen, it.nameLen, it.valueLen = uint32(len(o.Key)), uint32(len(o.Partition)), uint32(len(o.Value))
		}
		at, list = at+len(list)-len(rest), rest
	}
	return ""
}

// checkEvent returns why an output rejects its record, if it is an event that does.
func checkEvent(o *abi.Output) (reason string) {
	switch {
	case o.Kind != abi.KindEvent:
	case len(o.Key) > limit.KeyBytes:
		return fmt.Sprintf("the key has %d bytes and the limit is %d: use a shorter one", len(o.Key), limit.KeyBytes)
	case len(o.ID) > limit.IDBytes:
		return fmt.Sprintf("the id has %d bytes and the limit is %d: use a shorter one, or a hash", len(o.ID), limit.IDBytes)
	case !utf8.Valid(o.Key):
		return "the key is not valid UTF-8, so a result could not hold it: encode it as text"
	}
	return ""
}

// record gives back the record that en was made from.
func (b *Batch) record(en *batchEntry) Record {
	frames := b.request
	if en.kind == rejectedByReader {
		frames = b.rejectedFrames
	}
	r := Record{Input: int(en.input), Position: en.position, Redriven: en.redriven}
	frame, _, _ := abi.Next(frames[en.at:])
	r.Decode(frame)
	return r
}

var errShortReply = errors.New("the plugin answered fewer items than it was given")

func nextReply(list []byte, into *abi.Reply) (rest []byte, err error) {
	frame, rest, ok := abi.Next(list)
	if !ok || !into.Decode(frame) {
		return nil, errShortReply
	}
	return rest, nil
}

// failure returns the reason for a reply that is not a success. It is never empty.
func failure(reply *abi.Reply) string {
	if reply.Status == abi.StatusNeedsRows {
		return "the plugin looks up a row, but the pipeline has no tables: add them"
	}
	if reply.Status != abi.StatusFailed {
		return fmt.Sprintf("the plugin answered with status %d, which this operation does not have", reply.Status)
	}
	if len(reply.Body) == 0 {
		return "the plugin failed and gave no reason"
	}
	return clipBytes(reply.Body)
}

func clipBytes(text []byte) string {
	return clip(string(text[:min(len(text), limit.ReasonBytes+1)]))
}

// clip makes text valid UTF-8 of at most limit.ReasonBytes.
func clip(text string) string { return humanize.Fit(text, limit.ReasonBytes) }
