package window

import (
	"encoding/binary"
	"slices"
)

// This file is the part of ByKey that keeps keys on the disk. A key spills and comes back whole. It is then one row, and a timer for
// each agenda that lists it.

// keyHeader starts a key's row, as the size of the rest in one byte and then varints. The key's entries follow.
type keyHeader struct {
	firedTo, earlyTo int64
	bytes            int64 // of memory
	next             [agendaKinds]Span
}

func (h *keyHeader) numbers() []*int64 {
	numbers := []*int64{&h.firedTo, &h.earlyTo, &h.bytes}
	for i := range h.next {
		numbers = append(numbers, &h.next[i].Start, &h.next[i].End)
	}
	return numbers
}

func (h *keyHeader) encode(buffer []byte) []byte {
	buffer = append(buffer[:0], 0)
	for _, n := range h.numbers() {
		buffer = binary.AppendVarint(buffer, *n)
	}
	buffer[0] = byte(len(buffer) - 1)
	return buffer
}

func (h *keyHeader) decode(row []byte) {
	row = row[1:]
	for _, n := range h.numbers() {
		var size int
		*n, size = binary.Varint(row)
		row = row[size:]
	}
}

func keyRow(key string) []byte { return append([]byte{entryRows}, key...) }

func entriesOfKeyRow(value []byte) []byte { return value[1+value[0]:] }

// Spill is as for a [Store].
func (s *ByKey[A]) Spill() {
	if !s.spills() || s.Memory() <= s.limit || !s.flush() {
		return
	}
	for k := s.order.first(); k != nil && s.Memory() > s.limit/2; k = s.order.first() {
		s.evict(k)
	}
	for i := range s.agendas {
		s.agendas[i].dropOutdated()
	}
}

// evict moves a key to the disk. The evaluator must have been flushed.
func (s *ByKey[A]) evict(k *keyState[A]) {
	if k.extra != nil {
		k.extra.blocks = s.dropExpired(k.extra.blocks, Never)
	}
	h := keyHeader{firedTo: k.firedTo, earlyTo: k.earlyTo, bytes: k.size().bytes}
	for i := range s.agendas {
		a := &s.agendas[i]
		h.next[i] = a.next(k)
		if h.next[i].End != Never {
			s.setTimer(&a.onDisk, position{h.next[i], k.key})
		}
	}
	row, current := keyRow(k.key), s.order.isCurrent(&k.link)
	s.value = h.encode(s.value)
	s.entriesOf(k, func(saved *bool, get func() *Entry) {
		e, from := get(), len(s.value)
		s.value = e.Append(s.value)
		s.countEntry(e, 1)
		if !*saved || !current {
			s.keepUnsaved(row, s.value[from:])
		}
	})
	s.set(row, s.value)
	for _, p := range k.parts {
		s.Evaluator.Evict(&p.acc)
	}
	s.spilled.Bytes += h.bytes
	s.keysOnDisk++
	s.removeKey(k)
}

// countEntry adds an entry to the description of what is on the disk. With a sign of -1, it takes one away.
func (s *ByKey[A]) countEntry(e *Entry, sign int) {
	if e.Kind == WindowEntry && !e.CountOnly {
		s.spilled.count(e, -int64(len(e.Key)), sign)
		s.accumulatorsOnDisk += int64(sign * len(e.Accumulator))
	}
}

// fetch brings a key from the disk into memory, and deletes its rows. It returns nil if there is none. The caller must schedule the key.
func (s *ByKey[A]) fetch(key string) *keyState[A] {
	row := keyRow(key)
	value := s.get(row)
	if value == nil {
		return nil
	}
	var h keyHeader
	h.decode(value)
	saved := s.rowIsSaved(row)
	k := s.addKey(key, 0, saved)
	k.firedTo, k.earlyTo = h.firedTo, h.earlyTo
	for entries, ok := entriesOfKeyRow(value), true; len(entries) > 0 && ok; {
		entries, ok = s.decode(entries)
		k.group = s.entry.Group
		s.countEntry(&s.entry, -1)
		ok = ok && s.check(s.take(k, &s.entry, saved))
	}
	s.delete(row)
	for i, w := range h.next {
		if w.End != Never {
			s.deleteTimer(&s.agendas[i].onDisk, position{w, key})
		}
	}
	s.spilled.Bytes -= h.bytes
	s.keysOnDisk--
	return k
}

// slowestOnDisk returns the times of the first n keys on the disk to have something expire.
func (s *ByKey[A]) slowestOnDisk(n int) (keys []KeyTime) {
	timers := &s.agendas[expiryAgenda].onDisk
	if timers.count == 0 {
		return nil
	}
	for _, timer := range s.readTimers(timers, n) {
		value := s.get(keyRow(timer.key))
		if value == nil {
			continue
		}
		if _, ok := s.decode(entriesOfKeyRow(value)); ok && s.entry.Kind == KeyTimeEntry {
			keys = append(keys, KeyTime{timer.key, slices.Min(latestIn(&s.entry))})
		}
	}
	return keys
}
