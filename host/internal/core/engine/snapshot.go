package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// A snapshot is the magic bytes, a version, the shape that it fits, counts,
// watermarks, the horizon and the store's entries, then a CRC-32C of all that.
// Every later release must open it, so testdata/snapshots keeps samples.
//
// Version 2 adds, after the horizon, the greatest event time and the times for
// which records may be missing. FirstRules need neither, and write version 1.
const (
	snapshotMagic   = "WMKE"
	snapshotVersion = 2
	checksumBytes   = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Why Restore refuses a snapshot.
var (
	ErrDamaged      = errors.New("the snapshot is damaged")
	ErrNewer        = errors.New("the snapshot is from a newer Wasmark")
	ErrIncompatible = errors.New("the saved state does not fit the pipeline")
)

// Snapshot appends the engine's state to dst. It emits nothing but warnings, and
// the same input gives the same bytes. It also frees the engine's buffers.
func (e *Engine) Snapshot(dst []byte) ([]byte, error) {
	e.eval.applyPending()
	if e.eval.err != nil {
		return nil, fmt.Errorf("snapshot: %w", e.eval.err)
	}
	e.eval.shrink()
	e.out.shrink()
	e.event, e.partitions = window.Event{}, nil

	w := encoder(append(slices.Grow(dst, int(e.eval.heapBytes)+40*e.store.Len()), snapshotMagic...))
	version := uint64(snapshotVersion)
	if e.version == FirstRules {
		version = 1
	}
	w.uint(version)
	e.saveShape(&w)
	for _, n := range e.counts.all() {
		w.uint(*n)
	}
	saveTracker(&w, e.tracker.Save())
	w.ints(e.horizon.Fired, e.horizon.Expired)
	if version >= 2 {
		w.ints(e.newest)
		e.coverage.save(&w)
	}
	e.saveWindows(&w)
	return binary.LittleEndian.AppendUint32(w, crc32.Checksum(w[len(dst):], castagnoli)), nil
}

// Restore returns an engine that goes on from a snapshot. The pipeline must have
// the same window, sources and partition_by, and the plugin must understand
// the same accumulators. Whatever a change to other settings makes due happens
// at the start of the next Process, Tick, EndInput or Finish.
func Restore(p *spec.Pipeline, plugin Plugin, o Options, snapshot []byte) (*Engine, error) {
	e := assemble(p, plugin, o)
	if err := e.restore(snapshot); err != nil {
		return nil, fmt.Errorf("restore engine: %w", err)
	}
	return e, nil
}

func (e *Engine) restore(snapshot []byte) error {
	r, version, err := openSnapshot(snapshot)
	if err != nil {
		return err
	}
	if err := e.checkShape(r); err != nil {
		return err
	}
	for _, n := range e.counts.all() {
		*n = r.uint()
	}
	saved := loadTracker(r, len(e.sources))
	var h window.Horizon
	r.ints(&h.Fired, &h.Expired)
	if h.Expired > h.Fired || h.Fired > saved.W {
		r.fail(errGarbled)
	}
	if version >= 2 {
		r.ints(&e.newest)
		e.loadCoverage(r)
	}
	e.markEndedInOldSnapshot(saved.Sources)
	tracker, err := watermark.Load(e.watermark, saved)
	if err := cmp.Or(r.err, err); err != nil {
		return damaged(err)
	}
	if e.final {
		h.Fired = h.Expired // a window that fired before the mode changed still gets its final result
	}
	if err := e.open(tracker, h); err != nil {
		return err
	}
	latest := e.loadWindows(r)
	if r.err != nil {
		return damaged(r.err)
	}
	if version == 1 {
		e.raiseNewest(max(latest, tracker.Latest()))
	}
	e.needsStep = tracker.Behind() || e.horizonAt(tracker.W) != h
	return nil
}

func damaged(cause error) error { return fmt.Errorf("%w: %w", ErrDamaged, cause) }

// openSnapshot checks a snapshot's magic bytes, checksum and version, and returns a decoder for the rest.
func openSnapshot(snapshot []byte) (r *decoder, version uint64, err error) {
	end := len(snapshot) - checksumBytes
	if end < len(snapshotMagic) || !bytes.HasPrefix(snapshot, []byte(snapshotMagic)) {
		return nil, 0, damaged(errors.New("it does not begin as a snapshot does"))
	}
	if crc32.Checksum(snapshot[:end], castagnoli) != binary.LittleEndian.Uint32(snapshot[end:]) {
		return nil, 0, damaged(errors.New("its checksum is wrong"))
	}
	r = &decoder{rest: snapshot[len(snapshotMagic):end]}
	version = r.uint()
	switch {
	case version > snapshotVersion:
		return nil, 0, fmt.Errorf("%w: it has format %d and this host reads up to %d, so upgrade the host",
			ErrNewer, version, snapshotVersion)
	case version == 0:
		return nil, 0, damaged(errGarbled)
	}
	return r, version, nil
}

func saveTracker(w *encoder, t watermark.Saved) {
	w.flags(t.Started)
	w.ints(t.W, t.Clock, t.Moved, t.LastRecord, t.Greatest)
	for _, s := range t.Sources {
		w.flags(s.Ended, s.Seen, s.Whole != nil)
		if s.Whole != nil {
			savePartition(w, s.Whole)
		}
	}
	w.uint(uint64(len(t.Partitions)))
	for _, p := range t.Partitions {
		w.uint(uint64(p.Source))
		savePartition(w, p)
	}
}

func loadTracker(r *decoder, sources int) (t watermark.Saved) {
	r.flags(&t.Started)
	r.ints(&t.W, &t.Clock, &t.Moved, &t.LastRecord, &t.Greatest)
	t.Sources = make([]watermark.SavedSource, sources)
	for i := range t.Sources {
		var whole bool
		r.flags(&t.Sources[i].Ended, &t.Sources[i].Seen, &whole)
		if whole {
			t.Sources[i].Whole = loadPartition(r, i)
		}
	}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		t.Partitions = append(t.Partitions, loadPartition(r, int(r.uint())))
	}
	return t
}

func savePartition(w *encoder, p *watermark.State) {
	w.bytes([]byte(p.Name))
	w.flags(p.Seen)
	w.ints(p.Watermark, p.Latest, p.Arrival)
	w.uint(uint64(p.Disorder.Total))
	w.uint(uint64(len(p.Disorder.Buckets)))
	for _, weight := range p.Disorder.Buckets {
		w.uint(uint64(weight))
	}
}

func loadPartition(r *decoder, source int) *watermark.State {
	p := &watermark.State{Source: source, Name: string(r.bytes())}
	r.flags(&p.Seen)
	r.ints(&p.Watermark, &p.Latest, &p.Arrival)
	p.Disorder.Total = uint32(r.uint())
	p.Disorder.Buckets = make([]uint32, r.count())
	for i := range p.Disorder.Buckets {
		p.Disorder.Buckets[i] = uint32(r.uint())
	}
	return p
}

// saveWindows writes entries up to the end of the snapshot. Each gives its span
// only if that differs from the one before, and then as a difference.
func (e *Engine) saveWindows(w *encoder) {
	var span window.Span
	e.store.Save(func(en *window.SavedState[accumulator]) {
		moved, history := en.Span != span, en.Sent > 0 || len(en.Replaces) > 0
		w.flags(moved, history, en.CountOnly, en.Changed, !en.CountOnly && en.Acc.failed)
		if moved {
			w.ints(en.Start-span.Start, en.End-en.Start)
			span = en.Span
		}
		w.bytes(en.Key)
		if history {
			w.uint(en.Sent)
			w.uint(uint64(len(en.Replaces)))
			for _, s := range en.Replaces {
				w.ints(s.Start, s.End)
			}
		}
		if !en.CountOnly {
			w.bytes(en.Acc.data())
		}
	})
}

// loadWindows fills the store. It returns a lower bound on the greatest event time in those windows.
func (e *Engine) loadWindows(r *decoder) (latest int64) {
	latest = watermark.None
	var en window.SavedState[accumulator]
	for len(r.rest) > 0 {
		var moved, history, failed bool
		r.flags(&moved, &history, &en.CountOnly, &en.Changed, &failed)
		if moved {
			var shift, length int64
			r.ints(&shift, &length)
			en.Span = window.Span{Start: en.Start + shift, End: en.Start + shift + length}
		}
		en.Key, en.Sent, en.Replaces = r.bytes(), 0, en.Replaces[:0]
		if history {
			en.Sent = r.uint()
			for n := r.count(); n > 0 && r.err == nil; n-- {
				var s window.Span
				r.ints(&s.Start, &s.End)
				en.Replaces = append(en.Replaces, s)
			}
		}
		if !utf8.Valid(en.Key) {
			r.fail(errGarbled)
		}
		if acc, err := e.store.Load(&en); err != nil {
			r.fail(err)
		} else if acc != nil {
			e.eval.set(acc, r.bytes(), failed)
			if failed {
				e.eval.failures.add(placedAccumulator{acc, en.Place})
			}
			if e.shape.Type == spec.Session {
				latest = max(latest, en.End-int64(e.shape.Gap))
			} else {
				latest = max(latest, en.Start)
			}
		}
	}
	return latest
}
