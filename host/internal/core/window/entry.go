package window

import (
	"encoding/binary"
	"errors"
	"math"
)

// Entry is a piece of the state of one key, such as its accumulator in a pane or a session. Checkpoints and the disk hold keyed state
// as lists of entries.
//
// In a list, a later entry replaces an earlier one of the same key and kind: a count or a pane that of the same window or pane, a
// session or a reach those that it covers, and a key's time the one before. A session only grows, so that also removes the sessions that
// it has absorbed. Nothing else removes an entry: it is ignored once it has expired, by the store's horizon or by its key's. So the
// entries that a store has saved, taken in order, always give its state.
type Entry struct {
	Kind EntryKind
	Span
	Expires int64 // it has expired once Horizon.Expired is at least this
	Group   uint16
	Key     []byte

	CountOnly  bool // it only counts a window's results, and has no accumulator
	Changed    bool // an early result is due
	Correction bool // a correction waits to be sent
	Sent       uint64
	Replaces   []Span

	Failed      bool // Accumulator is the reason why the plugin failed
	Accumulator []byte
}

// EntryKind says what an [Entry] stands for.
type EntryKind uint8

// The kinds of entry.
const (
	WindowEntry  EntryKind = iota // a pane, a session or the count of a window's results
	KeyTimeEntry                  // its span is the key's own horizon, and its accumulator has the key's latest time in each source
	ReachEntry                    // the key's windows that start in its span fire even if they are empty
	IDEntry                       // its key is made of a key, an id and a time, and is not UTF-8
)

// These are the bits of an entry's first byte. The two after them hold its kind.
const (
	entryCountOnly = 1 << iota
	entryChanged
	entryFailed
	entryHasResults
	entryCorrection
	entryKindShift = iota
	entryFlags     = 1<<(entryKindShift+2) - 1
)

// ErrGarbled says that a list of entries cannot be read.
var ErrGarbled = errors.New("an entry is garbled")

// Append appends the stored form of e, which does not depend on the entries around it. It is a byte of flags, Start in eight
// bytes, and then varints: the length, Expires less End, Group, and Key after its size. If there have been results, Sent and
// Replaces follow. The accumulator comes last, after its size.
func (e *Entry) Append(dst []byte) []byte {
	hasResults := e.Sent > 0 || len(e.Replaces) > 0
	dst = append(dst, flag(e.CountOnly, entryCountOnly)|flag(e.Changed, entryChanged)|flag(e.Failed, entryFailed)|
		flag(hasResults, entryHasResults)|flag(e.Correction, entryCorrection)|byte(e.Kind)<<entryKindShift)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(e.Start))
	dst = binary.AppendUvarint(dst, uint64(e.End-e.Start))
	dst = binary.AppendUvarint(dst, uint64(e.Expires-e.End))
	dst = binary.AppendUvarint(dst, uint64(e.Group))
	dst = append(binary.AppendUvarint(dst, uint64(len(e.Key))), e.Key...)
	if hasResults {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, e.Sent), uint64(len(e.Replaces)))
		for _, s := range e.Replaces {
			dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(s.Start-e.Start)), uint64(s.End-s.Start))
		}
	}
	return append(binary.AppendUvarint(dst, uint64(len(e.Accumulator))), e.Accumulator...)
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// Decode reads the first entry of a list into e, and returns the rest. Key and Accumulator point into the list.
func (e *Entry) Decode(list []byte) (rest []byte, err error) {
	if len(list) < 9 || list[0] > entryFlags {
		return nil, ErrGarbled
	}
	flags, r := list[0], entryReader{rest: list[9:]}
	e.CountOnly, e.Changed, e.Failed = flags&entryCountOnly != 0, flags&entryChanged != 0, flags&entryFailed != 0
	e.Kind, e.Correction = EntryKind(flags>>entryKindShift), flags&entryCorrection != 0
	e.Start = int64(binary.LittleEndian.Uint64(list[1:]))
	e.End = e.Start + int64(r.number(math.MaxUint64))
	e.Expires = e.End + int64(r.number(math.MaxUint64))
	e.Group = uint16(r.number(math.MaxUint16))
	e.Key, e.Sent, e.Replaces = r.bytes(), 0, e.Replaces[:0]
	if flags&entryHasResults != 0 {
		e.Sent = r.number(math.MaxUint64)
		for range r.number(uint64(len(r.rest))) {
			start := e.Start + int64(r.number(math.MaxUint64))
			e.Replaces = append(e.Replaces, Span{start, start + int64(r.number(math.MaxUint64))})
		}
	}
	e.Accumulator = r.bytes()
	if r.garbled {
		return nil, ErrGarbled
	}
	return r.rest, nil
}

// entryReader gives zero values once it has met something garbled.
type entryReader struct {
	rest    []byte
	garbled bool
}

func (r *entryReader) number(most uint64) uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > most {
		*r = entryReader{garbled: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *entryReader) bytes() []byte {
	n := r.number(math.MaxUint64)
	if n > uint64(len(r.rest)) {
		*r = entryReader{garbled: true}
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}
