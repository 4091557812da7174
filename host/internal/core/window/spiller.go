package window

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// The first byte of a row's key on the disk says what the row is.
const (
	entryRows      = 'e' // the entry of a key in a pane, of a session, or all those of a key
	unsavedRows    = 'u' // a list of entries that were spilled before they were saved
	earlyRows      = 'c' // says that an entry has changed since the last early results
	fireRows       = 'f' // says that a window has yet to fire
	expiryRows     = 'x' // says when a session, or something of a key, expires
	correctionRows = 'r' // says that a correction waits to be sent
	idRows         = 'i' // any of those, in the store of ids
)

// present is the value of a row whose key says it all.
var present = []byte{1}

const (
	// unsavedRowBytes is the size at which a list of unsaved entries becomes a row.
	unsavedRowBytes = 128 << 10
	// savedEntryBytes is about what an entry takes in its stored form with a small accumulator, apart from its key.
	savedEntryBytes = 40
)

// Spilled describes entries that are only on the disk.
type Spilled struct {
	Entries int
	Failed  int   // the entries whose accumulators have failed
	Bytes   int64 // about the memory that they would take
}

// count adds an entry that would take so much memory beside its key and accumulator. With a sign of -1, it takes one away.
func (s *Spilled) count(e *Entry, overhead int64, sign int) {
	s.Entries += sign
	s.Bytes += int64(sign) * (overhead + int64(len(e.Key)+len(e.Accumulator)))
	if e.Failed {
		s.Failed += sign
	}
}

// spiller is the part of a store that uses the disk in the same way for all kinds of window.
//
// It makes sure that a spilled entry gets saved. An entry that is spilled before it is saved is also added to a queue on the
// disk, so that a checkpoint need not search for it. SaveChanges empties that queue before it saves anything else, so a newer
// version of an entry is never followed by an older one. After SaveAllAgain, SaveChanges goes through all rows in order instead,
// and only a row that it has passed needs the queue. A store that never saves therefore has no queue.
type spiller[A any] struct {
	Options[A]
	limit   int64
	spilled Spilled
	used    bool  // the disk has had a write
	err     error // from the disk or the evaluator; after it the disk is left alone

	unsavedFrom      []byte // no entry row from this key on is saved; nil if SaveChanges has passed them all
	queueFrom, queue uint64 // the numbers of the queue's first row, and of the one after its last
	queueTail        []byte // the entries that follow the queue's rows

	entry      Entry // scratch
	key, value []byte
}

func (s *spiller[A]) LimitMemory(bytes int64) { s.limit = bytes }
func (s *spiller[A]) Spilled() Spilled        { return s.spilled }

func (s *spiller[A]) HorizonOf(e *Event) Horizon { return s.horizonOf(e.Group) }

// spills reports whether the store has a disk and a limit.
func (s *spiller[A]) spills() bool { return s.Disk != nil && s.limit > 0 && s.err == nil }

// flush has the evaluator do its postponed work, and reports whether all is well.
func (s *spiller[A]) flush() bool {
	if s.err == nil {
		s.err = s.Evaluator.Flush()
	}
	return s.err == nil
}

// check reports whether the store can go on after a step that gave err.
func (s *spiller[A]) check(err error) bool {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("state on disk: %w", err)
		s.Evaluator.Fail(s.err)
	}
	return s.err == nil
}

func (s *spiller[A]) get(key []byte) []byte {
	if s.err != nil {
		return nil
	}
	value, err := s.Disk.Get(key)
	if !s.check(err) {
		return nil
	}
	return value
}

func (s *spiller[A]) scan(from, to []byte, yield func(key, value []byte) bool) {
	if s.err == nil && s.used {
		s.check(s.Disk.Scan(from, to, yield))
	}
}

func (s *spiller[A]) set(key, value []byte) {
	if s.err == nil {
		s.used = true
		s.check(s.Disk.Set(key, value))
	}
}

func (s *spiller[A]) delete(key []byte) {
	if s.err == nil {
		s.check(s.Disk.Delete(key))
	}
}

func (s *spiller[A]) deleteRange(from, to []byte) {
	if s.err == nil && s.used {
		s.check(s.Disk.DeleteRange(from, to))
	}
}

// decode reads the first entry of a row's value into s.entry, and reports whether it could.
func (s *spiller[A]) decode(list []byte) (rest []byte, ok bool) {
	rest, err := s.entry.Decode(list)
	return rest, s.check(err)
}

// appendTime appends a time in a form that sorts as the time does.
func appendTime(dst []byte, t int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(t)^1<<63)
}

func readTime(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// rowIsSaved reports whether the entry in a row has been saved, or is in the queue.
func (s *spiller[A]) rowIsSaved(key []byte) bool {
	return s.unsavedFrom == nil || bytes.Compare(key, s.unsavedFrom) < 0
}

// keepUnsaved sees to it that an entry which is spilled to a row will be saved.
func (s *spiller[A]) keepUnsaved(key, entry []byte) {
	if !s.rowIsSaved(key) {
		return
	}
	s.queueTail = append(s.queueTail, entry...)
	if len(s.queueTail) >= min(unsavedRowBytes, int(s.limit/8)) {
		s.set(queueKey(s.queue), s.queueTail)
		s.queue, s.queueTail = s.queue+1, s.queueTail[:0]
	}
}

func queueKey(n uint64) []byte { return binary.BigEndian.AppendUint64([]byte{unsavedRows}, n) }

// markRowsUnsaved is the spiller's part of SaveAllAgain.
func (s *spiller[A]) markRowsUnsaved() {
	if s.queueFrom < s.queue {
		s.deleteRange(queueKey(s.queueFrom), queueKey(s.queue))
	}
	s.unsavedFrom, s.queueFrom, s.queueTail = []byte{entryRows}, s.queue, nil
}

// saveSpilled is the spiller's part of SaveChanges. It stops when dst has grown to about a size, and reports whether it has
// saved all. entryOf returns the entry to save from a row's value, if any.
func (s *spiller[A]) saveSpilled(dst []byte, size int, entryOf func(value []byte) []byte) (_ []byte, done bool) {
	for ; s.queueFrom < s.queue; s.queueFrom++ {
		if len(dst) >= size {
			return dst, false
		}
		entries := s.get(queueKey(s.queueFrom))
		if entries == nil {
			s.check(errRowMissing)
		}
		dst = append(dst, entries...)
		s.delete(queueKey(s.queueFrom))
	}
	dst, s.queueTail = append(dst, s.queueTail...), nil
	if s.unsavedFrom == nil {
		return dst, true
	}
	from, room := s.unsavedFrom, size-len(dst)
	s.unsavedFrom = nil
	s.scan(from, []byte{entryRows + 1}, func(key, value []byte) bool {
		if room <= 0 {
			s.unsavedFrom = bytes.Clone(key)
			return false
		}
		dst, room = append(dst, entryOf(value)...), room-len(value)
		return true
	})
	return dst, s.unsavedFrom == nil
}
