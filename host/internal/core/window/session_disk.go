package window

import (
	"encoding/binary"
)

// This file is the part of sessions that keeps keys on the disk.
//
// A key spills all its sessions at once, and they come back one by one. The last of them goes into the key's head row, so that an
// event in order needs one read however many sessions its key has. The others get rows of their own, in order of end. The head row
// also says how many of those there are, and that count stays with the key while it is in memory.

// olderSessions describes the sessions of a key that are in rows of their own.
type olderSessions struct {
	count int
	until int64 // none ends after this
}

// A row's key is entryRows, the session's key, and one of these bytes, which UTF-8 does not use. Then an older session has its end.
const olderRow, headRow = 0xfe, 0xff

func headRowKey(key string) []byte { return append(append([]byte{entryRows}, key...), headRow) }

func olderRowKey(key string, end int64) []byte {
	return appendTime(append(append([]byte{entryRows}, key...), olderRow), end)
}

// A row's value is a byte that is 1 if the session has fired, the size of a note, the note, and the session's entry. Only a head
// row has a note, and only if there are older sessions. It holds their count, their until and the key group, and the entry may
// then be missing.
const olderNoteBytes = 4 + 8 + 2

func entryOfRow(value []byte) []byte { return value[2+value[1]:] }

// spilledSessionBytes returns about the memory that a session would take if it were the only one of its key.
func spilledSessionBytes[A any]() int64 { return sessionBytes[A]() + perKeyBytes }

// fetchKey brings a key and its last session from the disk into memory. It returns nil if the key has no sessions.
func (s *sessions[A]) fetchKey(key string) *keySessions[A] {
	row := headRowKey(key)
	value := s.get(row)
	if value == nil {
		return nil
	}
	k := s.addKey(key, 0, true)
	if note := value[2:][:value[1]]; len(note) == olderNoteBytes {
		k.older = &olderSessions{count: int(binary.BigEndian.Uint32(note)), until: readTime(note[4:])}
		k.group = binary.BigEndian.Uint16(note[12:])
	}
	s.takeRow(k, row, value)
	return k
}

// fetchOlder brings the older session that ends at a time into memory, and reports whether there is one.
func (s *sessions[A]) fetchOlder(k *keySessions[A], end int64) bool {
	row := olderRowKey(k.key, end)
	value := s.get(row)
	if value == nil || k.older == nil {
		return false
	}
	s.takeRow(k, row, value)
	k.older.count--
	if k.older.count == 0 {
		k.older = nil
	}
	return true
}

// fetchTouching brings the older sessions that touch or overlap a span into memory. k may be nil.
func (s *sessions[A]) fetchTouching(k *keySessions[A], span Span) {
	if k == nil || k.older == nil || span.Start > k.older.until {
		return
	}
	var ends []int64
	s.scan(olderRowKey(k.key, span.Start), headRowKey(k.key), func(_, value []byte) bool {
		_, ok := s.decode(entryOfRow(value))
		if !ok || s.entry.Start > span.End {
			return false
		}
		ends = append(ends, s.entry.End)
		return s.entry.End < span.End
	})
	for _, end := range ends {
		s.fetchOlder(k, end)
	}
}

// takeRow opens the session that a row holds, if any, and deletes the row and its timers.
func (s *sessions[A]) takeRow(k *keySessions[A], row, value []byte) {
	if entry := entryOfRow(value); len(entry) > 0 {
		if _, ok := s.decode(entry); !ok {
			return
		}
		k.group = s.entry.Group
		s.spilled.count(&s.entry, spilledSessionBytes[A](), -1)
		w := s.addEntry(k, &s.entry, value[0] == 1)
		w.saved = true
		if !s.rowIsSaved(row) {
			s.markUnsaved(w)
		}
		for _, t := range s.timersOf(w) {
			s.deleteTimer(t, w.position())
		}
	}
	s.delete(row)
}

func (s *sessions[A]) Spill() {
	s.firstTimer(&s.fireTimers) // so that Next names a session that exists, without reading the disk itself
	if !s.spills() || s.Memory() <= s.limit || !s.flush() {
		return
	}
	for k := s.order.first(); k != nil && s.Memory() > s.limit/2; k = s.order.first() {
		s.evict(k)
	}
}

// evict moves a key's sessions to the disk. The evaluator must have been flushed.
func (s *sessions[A]) evict(k *keySessions[A]) {
	var last *session[A]
	for w := range k.sessions.all {
		if last != nil {
			s.spillSession(olderRowKey(k.key, last.End), nil, last)
			if k.older == nil {
				k.older = &olderSessions{until: last.End}
			}
			k.older.count, k.older.until = k.older.count+1, max(k.older.until, last.End)
		}
		last = w
	}
	var note []byte
	if k.older != nil {
		note = appendTime(binary.BigEndian.AppendUint32(note, uint32(k.older.count)), k.older.until)
		note = binary.BigEndian.AppendUint16(note, k.group)
	}
	s.spillSession(headRowKey(k.key), note, last)
	s.removeKey(k)
}

// spillSession writes a row with a note and a session, and takes the session out of memory. The session may be nil.
func (s *sessions[A]) spillSession(row, note []byte, w *session[A]) {
	s.value = append(append(s.value[:0], flag(w != nil && w.fired, 1), byte(len(note))), note...)
	if w != nil {
		e := s.entryOf(w)
		s.value = e.Append(s.value)
		s.spilled.count(e, spilledSessionBytes[A](), 1)
		if !s.isSaved(w) {
			s.keepUnsaved(row, entryOfRow(s.value))
		}
		for _, t := range s.timersOf(w) {
			s.setTimer(t, w.position())
		}
		s.unmark(w)
		s.heapOf(w).remove(w)
		s.Evaluator.Evict(&w.acc)
	}
	s.set(row, s.value)
}
