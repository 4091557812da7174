package engine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// A snapshot is the magic bytes, a version, the shape that it fits, counts, watermarks, the horizon, the greatest event time,
// the times for which records may be missing, and what shards need. Then comes either a summary of the keyed state or all its
// entries, and last a CRC-32C of the whole.
// Every later release must open it, so testdata/snapshots keeps samples.
//
// Version 1 lacks the greatest event time and the missing times. It and version 2 lack what shards need, and always hold the
// keyed state, in the form that snapshot_v1.go reads.
const (
	snapshotMagic   = "WMKE"
	snapshotVersion = 3
	checksumBytes   = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Why Restore refuses a snapshot.
var (
	ErrDamaged      = errors.New("the snapshot is damaged")
	ErrNewer        = errors.New("the snapshot is from a newer Wasmark")
	ErrIncompatible = errors.New("the saved state does not fit the pipeline")
)

// SnapshotTime appends the engine's state without the entries of its keyed state. Call it right after SaveChanges has said
// that none are left. It emits nothing but warnings. It also frees the engine's buffers.
func (e *Engine) SnapshotTime(dst []byte) ([]byte, error) {
	if err := e.eval.Flush(); err != nil {
		return nil, fmt.Errorf("snapshot: %w", err)
	}
	e.freeBuffers()
	summary, err := json.Marshal(e.summary())
	if err != nil {
		return nil, fmt.Errorf("snapshot: %w", err)
	}
	return e.appendSnapshot(dst, summary, nil), nil
}

// Snapshot is like SnapshotTime, but puts all entries into the snapshot. The same input gives the same bytes.
func (e *Engine) Snapshot(dst []byte) ([]byte, error) {
	entries, err := e.allEntries()
	if err != nil {
		return nil, err
	}
	e.SaveAllAgain() // the caller of SaveChanges has not got them
	e.freeBuffers()
	return e.appendSnapshot(dst, nil, sortedEntries(entries)), nil
}

func (e *Engine) freeBuffers() {
	e.eval.shrink()
	e.out.shrink()
	e.event, e.partitions = window.Event{}, nil
}

func (e *Engine) appendSnapshot(dst, summary, entries []byte) []byte {
	w := encoder(append(dst, snapshotMagic...))
	w.uint(snapshotVersion)
	e.saveShape(&w)
	for _, n := range e.counts.all() {
		w.uint(*n)
	}
	tracker := e.tracker.Save()
	saveTracker(&w, tracker)
	w.ints(e.horizon.Fired, e.horizon.Expired, e.newest)
	e.coverage.save(&w)
	e.saveGroups(&w, &tracker)
	w.bytes(summary)
	w = append(w, entries...)
	return binary.LittleEndian.AppendUint32(w, crc32.Checksum(w[len(dst):], castagnoli))
}

// Restore returns an engine that goes on from a snapshot. If that came from SnapshotTime, the saved entries have to be passed to
// Load next. The pipeline must have the same window, sources and partition_by, and the plugin must understand the same
// accumulators. Whatever a change to other settings makes due happens at the start of the next Process, Tick, EndInput or Finish.
func Restore(p *spec.Pipeline, plugin Plugin, o Options, snapshot []byte) (*Engine, error) {
	e := assemble(p, plugin, o)
	if _, err := e.restore(snapshot); err != nil {
		return nil, fmt.Errorf("restore engine: %w", err)
	}
	return e, nil
}

// Describe returns an engine that only says what the state was at a snapshot, without the saved entries. It cannot process input.
func Describe(p *spec.Pipeline, o Options, snapshot []byte) (*Engine, error) {
	o.Emit, o.Begin, o.Disk = func(*Output) error { return errDescribed }, nil, nil
	e := assemble(p, noPlugin{}, o)
	summary, err := e.restore(snapshot)
	if err != nil {
		return nil, fmt.Errorf("restore engine: %w", err)
	}
	e.described = summary
	return e, nil
}

// SplitSnapshot turns a snapshot of any version into what SnapshotTime and SaveChanges would have given for it. There are no
// entries if it came from SnapshotTime.
func SplitSnapshot(p *spec.Pipeline, o Options, snapshot []byte) (time, entries []byte, err error) {
	e, err := Describe(p, o, snapshot)
	if err != nil || e.described != nil {
		return snapshot, nil, err
	}
	entries, err = e.allEntries()
	if err != nil {
		return nil, nil, err
	}
	time, err = e.SnapshotTime(nil)
	return time, entries, err
}

var errDescribed = errors.New("the engine only describes a snapshot")

type noPlugin struct{}

func (noPlugin) Call(abi.Op, []byte, []byte) ([]byte, error) { return nil, errDescribed }

// restore returns the snapshot's summary, or nil if it has entries instead.
func (e *Engine) restore(snapshot []byte) (*keyedSummary, error) {
	r, version, err := openSnapshot(snapshot)
	if err != nil {
		return nil, err
	}
	if err := e.restoreTime(r, version); err != nil {
		return nil, err
	}
	if version < 3 {
		return nil, e.loadOldWindows(r, version)
	}
	text := r.bytes()
	switch {
	case r.err != nil:
		return nil, damaged(r.err)
	case len(text) == 0:
		err := e.Load(r.rest)
		e.SaveAllAgain()
		return nil, err
	}
	summary := new(keyedSummary)
	if err := json.Unmarshal(text, summary); err != nil {
		return nil, damaged(err)
	}
	return summary, nil
}

// restoreTime reads the part of a snapshot that comes before the keyed state, and opens the engine with an empty store.
func (e *Engine) restoreTime(r *decoder, version uint64) error {
	if err := e.checkShape(r, version); err != nil {
		return err
	}
	counts := e.counts.all()
	if version < 3 {
		counts = counts[:len(counts)-1]
	}
	for _, n := range counts {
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
	e.groups.ordinal = e.counts.Events
	if version >= 3 {
		e.loadGroups(r, &saved)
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
	e.needsStep = tracker.Behind() || e.horizonAt(tracker.W) != h || e.groups.announce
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
