package statedisk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

const (
	// cacheBytes is the size of the block cache. Pebble takes the memtables out of it, of which there are usually two.
	cacheBytes    = 96 << 20
	memtableBytes = 16 << 20
	// A memtable is flushed at flushBytes, which is before Pebble would replace it.
	flushBytes = memtableBytes / 8 * 7
	// rowOverhead is about what a memtable needs for a row, beyond its key and value.
	rowOverhead = 40
	// rangeWeight is what a deleted range counts for. Reads slow down with the number of ranges in a memtable.
	rangeWeight = flushBytes / 256
	// A memtable that deletes a range is flushed within reclaimEvery, so that an idle database gives the space back too.
	reclaimEvery = 5 * time.Second
	// A deleted range is left to Pebble's own compactions if it is smaller than minReclaimBytes, or if maxReclaims are waiting.
	minReclaimBytes, maxReclaims = 64 << 10, 1024
	// Writes wait for compactions while a read may have to search more tables of level 0 than this.
	maxSublevels = 24

	pollEvery = 50 * time.Millisecond
)

// database is a Pebble database whose writers can stop waiting.
//
// A write that Pebble stalls cannot be cancelled, and keeps the database from closing. So Pebble's stalls are turned off, and
// commit refuses a batch instead while the memtable is full. maintain replaces it once the one before it has been flushed.
type database struct {
	files *files
	log   *slog.Logger

	alive   context.Context // ends when the database is discarded
	discard context.CancelCauseFunc

	open   sync.RWMutex // held for reading during each use of pebble, which panics once it is closed
	pebble *pebble.DB

	flushNow chan struct{}
	deleted  chan pebble.KeyRange // from maintain to reclaim, once the deletion has been flushed

	mu       sync.Mutex
	memtable memtable
}

// memtable describes what has been committed since the last flush began.
type memtable struct {
	bytes       int
	deleted     []pebble.KeyRange
	removesDisk bool
	replaced    chan struct{} // closed when its flush begins
}

func openDatabase(disk vfs.FS, folder string, log *slog.Logger) (*database, error) {
	db := &database{
		log: log, flushNow: make(chan struct{}, 1), deleted: make(chan pebble.KeyRange, maxReclaims),
		memtable: memtable{replaced: make(chan struct{})},
	}
	db.alive, db.discard = context.WithCancelCause(context.Background())
	db.files = &files{FS: vfs.NewMem(), disk: disk, folder: folder, alive: db.alive, discard: db.discard}
	var err error
	db.pebble, err = pebble.Open("state", db.options())
	return db, err
}

func (db *database) options() *pebble.Options {
	o := &pebble.Options{
		FS: db.files, Logger: pebbleLog{db}, DisableWAL: true, FormatMajorVersion: pebble.FormatNewest,
		CacheSize: cacheBytes, MemTableSize: memtableBytes, MaxManifestFileSize: 1 << 20, MaxOpenFiles: 500,
		MemTableStopWritesThreshold: math.MaxInt32, L0StopWritesThreshold: math.MaxInt32,
		// Fewer and larger compactions than the default write each row less often.
		L0CompactionThreshold: 12, L0CompactionFileThreshold: 100, LBaseMaxBytes: 1 << 30,
	}
	o.Experimental.ReadSamplingMultiplier = -1 // scans start no compactions
	for level := range o.Levels {
		o.TargetFileSizes[level] = memtableBytes
		o.Levels[level].FilterPolicy = bloom.FilterPolicy(10)
		o.Levels[level].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	}
	o.Levels[len(o.Levels)-1].FilterPolicy = pebble.NoFilterPolicy // Get does not use the last level's filters
	return o
}

// err returns nil until the database has been discarded.
func (db *database) err() error {
	if db.alive.Err() == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrLost, context.Cause(db.alive))
}

// use calls do unless the database has been discarded. An error from do discards it.
func (db *database) use(do func() error) error {
	if db.alive.Err() == nil && db.open.TryRLock() {
		defer db.open.RUnlock()
		if db.pebble != nil {
			if err := do(); err != nil {
				db.discard(err)
			}
		}
	}
	return db.err()
}

// commit applies a batch, which may delete one range. If the memtable is full, it returns a channel instead, which is closed
// when it is worth trying again.
func (db *database) commit(batch *pebble.Batch, deleted *pebble.KeyRange) (again <-chan struct{}, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	m := &db.memtable
	if m.bytes >= flushBytes {
		return m.replaced, db.err()
	}
	m.bytes += batch.Len() + int(batch.Count())*rowOverhead
	if deleted != nil {
		m.bytes, m.deleted = m.bytes+rangeWeight, append(m.deleted, *deleted)
	}
	if m.bytes >= flushBytes {
		wakeup.Send(db.flushNow)
	}
	return nil, db.use(func() error { return batch.Commit(pebble.NoSync) })
}

// removeDisk deletes the range of a disk that has been closed, even if the memtable is full.
func (db *database) removeDisk(from, to []byte) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.memtable.removesDisk, db.memtable.deleted = true, append(db.memtable.deleted, pebble.KeyRange{Start: from, End: to})
	wakeup.Send(db.flushNow)
	_ = db.use(func() error { return db.pebble.DeleteRange(from, to, pebble.NoSync) }) // a discarded database has no rows to delete
}

// maintain flushes memtables until the database is discarded.
func (db *database) maintain() {
	var reclaiming sync.WaitGroup
	defer reclaiming.Wait()
	reclaiming.Go(db.reclaim)
	tick := time.NewTicker(reclaimEvery)
	defer tick.Stop()
	for db.alive.Err() == nil {
		select {
		case <-db.alive.Done():
			return
		case <-db.flushNow:
		case <-tick.C:
			if len(db.pending().deleted) == 0 {
				continue
			}
		}
		if err := fatal.Guard(db.flush); err != nil {
			db.discard(err)
		}
	}
}

func (db *database) pending() memtable {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.memtable
}

// replaceMemtable begins a flush, and lets the writers go on.
func (db *database) replaceMemtable() (old memtable, flushed <-chan struct{}, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	old, db.memtable = db.memtable, memtable{replaced: make(chan struct{})}
	close(old.replaced)
	select {
	case <-db.flushNow: // it was meant for the old memtable
	default:
	}
	flushed, err = db.pebble.AsyncFlush()
	return old, flushed, err
}

// flush flushes the memtable, and waits until the tables can take another.
func (db *database) flush() error {
	old, flushed, err := db.replaceMemtable()
	if err != nil {
		return err
	}
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for flushed != nil || db.pebble.Metrics().Levels[0].Sublevels > maxSublevels {
		select {
		case <-flushed:
			flushed = nil
		case <-db.alive.Done():
			return nil
		case <-poll.C:
			// Deleting rows takes a write, so on a full disk only discarding them all gives back the space of a run that has ended.
			if cause := db.files.failing(); cause != nil && (old.removesDisk || db.pending().removesDisk) {
				return fmt.Errorf("the state of a run that has ended could not be removed: %w", cause)
			}
		}
	}
	for _, keys := range old.deleted {
		select {
		case db.deleted <- keys:
		default:
		}
	}
	return nil
}

// reclaim compacts the ranges that have been deleted, until the database is discarded. Pebble would leave their tables in
// level 0 for as long as few other tables overlap them, and those of successive panes do not.
func (db *database) reclaim() {
	for {
		select {
		case <-db.alive.Done():
			return
		case keys := <-db.deleted:
			err := fatal.Guard(func() error {
				size, err := db.pebble.EstimateDiskUsage(keys.Start, keys.End)
				if err != nil || size < minReclaimBytes {
					return err
				}
				return db.pebble.Compact(db.alive, keys.Start, keys.End, false)
			})
			if err != nil && db.alive.Err() == nil {
				db.log.Debug("deleted state stays on disk until a later compaction", "cause", err)
			}
		}
	}
}

// close frees the memory and the files of a database that has been discarded.
func (db *database) close() {
	db.open.Lock()
	defer db.open.Unlock()
	if err := fatal.Guard(db.pebble.Close); err != nil {
		db.log.Debug("the database of state did not close cleanly", "cause", err)
	}
	db.pebble = nil
}

// pebbleLog keeps Pebble quiet, and from ending the process.
type pebbleLog struct{ db *database }

func (pebbleLog) Infof(string, ...any) {}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.db.log.Debug("the database of state reports an error", "cause", fmt.Sprintf(format, args...))
}

// Fatalf is called for a damaged table, and when Pebble finds a fault in itself.
func (l pebbleLog) Fatalf(format string, args ...any) {
	firstLine, _, _ := strings.Cut(fmt.Sprintf(format, args...), "\n")
	l.db.discard(errors.New(firstLine))
}
