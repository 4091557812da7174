package window

import (
	"bytes"
	"encoding/binary"
)

// WithIDs is a [Store] that also remembers the ids of events, for as long as a duplicate could be told from a late event.
//
// Time is cut into slots as long as within. Two events in one slot are duplicates if their keys and ids are equal, so only the least
// and the greatest time in each slot are needed, to compare with the slots beside it. Those are cells of a fixed store, whose
// windows never fire. It saves, spills and expires them.
type WithIDs struct {
	Store
	ids    *fixed[idTimes]
	within int64
	key    []byte // starts with prefix
	prefix int
}

type idTimes struct{ least, greatest int64 }

// IDOptions are what [NewWithIDs] needs.
type IDOptions struct {
	Within  int64
	Spacing int64 // how far apart windows start
	Horizon Horizon
	Ahead   []Horizon
	GroupOf func(key []byte) uint16
	Disk    Disk
	Fail    func(error) // as for an Evaluator
}

// NewWithIDs returns a store that keeps its windows in another. That must use the same disk, if any.
func NewWithIDs(windows Store, o IDOptions) *WithIDs {
	// An event is compared while a window that holds its time plus within is open, and it may be within after the end of a slot.
	expires := func(lastSlot int64) int64 {
		return windows.LastEnd(saturatingAdd(saturatingAdd(saturatingAdd(lastSlot, o.Within), o.Within), o.Within))
	}
	options := Options[idTimes]{Evaluator: &idEvaluator{fail: o.Fail}, Horizon: o.Horizon, Ahead: o.Ahead, GroupOf: o.GroupOf}
	if o.Disk != nil {
		options.Disk = &idDisk{disk: o.Disk}
	}
	s := &WithIDs{Store: windows, ids: newFixed(idGrid{Regular(o.Spacing, o.Spacing, 0), expires}, options), within: o.Within}
	s.ids.kind = IDEntry
	s.key = binary.AppendUvarint([]byte{0}, uint64(o.Within)) // no key of a fixed store may start with 0xff
	s.prefix = len(s.key)
	return s
}

// idGrid keeps a pane for as long as its ids are needed.
type idGrid struct {
	Grid
	expires func(lastSlot int64) int64
}

func (g idGrid) last(t int64) Span {
	pane := g.pane(t)
	return Span{pane.Start, g.expires(pane.End - 1)}
}

// IsDuplicate notes an event's id. It reports whether an earlier event had the same key and id, and a time within reach of this
// one's. It neither notes nor finds an event so late that no duplicate of it could join a window.
func (s *WithIDs) IsDuplicate(e *Event, id []byte) bool {
	if expired := s.HorizonOf(e).Expired; e.Time <= expired && s.LastEnd(saturatingAdd(e.Time, s.within)) <= expired {
		return false
	}
	slot := Span{e.Time, e.Time}
	if s.within > 0 {
		slot = around(e.Time, s.within, 0)
	}
	s.key = append(append(binary.AppendUvarint(s.key[:s.prefix], uint64(len(e.Key))), e.Key...), id...)
	s.key = append(s.key, make([]byte, 8)...)
	if s.note(e, slot.Start) {
		return true
	}
	if s.within == 0 {
		return false
	}
	if before := s.timesIn(saturatingAdd(slot.Start, -s.within)); before != nil && uint64(e.Time-before.greatest)-1 < uint64(s.within) {
		return true
	}
	after := s.timesIn(slot.End)
	return after != nil && uint64(after.least-e.Time)-1 < uint64(s.within)
}

// chooseSlot ends s.key with the start of a slot. It returns the hash of that, and a time in the pane that holds the slot.
func (s *WithIDs) chooseSlot(start int64) (hash uint32, t int64) {
	binary.LittleEndian.PutUint64(s.key[len(s.key)-8:], uint64(start))
	least, greatest := s.ids.Range()
	return Hash(s.key), min(max(start, least), greatest)
}

// note adds an event's time to its slot, and reports whether that had one already.
func (s *WithIDs) note(e *Event, slot int64) (known bool) {
	hash, t := s.chooseSlot(slot)
	p := s.ids.recent
	if p == nil || t < p.Start || t >= p.End {
		p = s.ids.paneAt(t)
	}
	if p == nil {
		return false
	}
	c := lookUp(s.ids, p, s.key, hash)
	if c == nil {
		addNewCell(s.ids, p, s.key, hash, s.ids.groupOf(e)).acc = idTimes{e.Time, e.Time}
		return false
	}
	if times := (idTimes{min(c.acc.least, e.Time), max(c.acc.greatest, e.Time)}); times != c.acc {
		c.acc = times
		s.ids.markUnsaved(p, c)
	}
	return true
}

// timesIn returns the times of the current id in a slot, or nil.
func (s *WithIDs) timesIn(slot int64) *idTimes {
	hash, t := s.chooseSlot(slot)
	if p := s.ids.panes.after(t); p != nil && p.Start <= t {
		if c := lookUp(s.ids, p, s.key, hash); c != nil {
			return &c.acc
		}
	}
	return nil
}

// Advance is as for a [Store].
func (s *WithIDs) Advance(h Horizon) {
	s.Store.Advance(h)
	s.ids.Horizon = h
	if h.Expired >= s.ids.expires {
		s.ids.expire(h.Expired)
		s.ids.updateNext()
	}
}

// Memory is as for a [Store].
func (s *WithIDs) Memory() int64 { return s.Store.Memory() + s.ids.Memory() }

// SavedBytes is as for a [Store].
func (s *WithIDs) SavedBytes() int64 { return s.Store.SavedBytes() + s.ids.SavedBytes() }

// Spilled is as for a [Store]. The ids add only to its bytes.
func (s *WithIDs) Spilled() Spilled {
	spilled := s.Store.Spilled()
	spilled.Bytes += s.ids.spilled.Bytes
	return spilled
}

// LimitMemory gives half of the memory to the windows, and half to the ids.
func (s *WithIDs) LimitMemory(bytes int64) {
	s.Store.LimitMemory(bytes - bytes/2)
	s.ids.LimitMemory(bytes - bytes/2)
}

// Spill is as for a [Store].
func (s *WithIDs) Spill() {
	s.Store.Spill()
	s.ids.Spill()
}

// SaveAllAgain is as for a [Store].
func (s *WithIDs) SaveAllAgain() {
	s.Store.SaveAllAgain()
	s.ids.SaveAllAgain()
}

// SaveChanges is as for a [Store].
func (s *WithIDs) SaveChanges(dst []byte, bytes int) (entries []byte, more bool) {
	entries, more = s.Store.SaveChanges(dst, bytes)
	if more {
		return entries, true
	}
	return s.ids.SaveChanges(entries, bytes-(len(entries)-len(dst)))
}

// Load is as for a [Store]. It passes over the ids that were noted under another within, whose slots differ.
func (s *WithIDs) Load(e *Entry) error {
	switch {
	case e.Kind != IDEntry:
		return s.Store.Load(e)
	case len(e.Accumulator) != 16:
		return ErrGarbled
	case !bytes.HasPrefix(e.Key, s.key[:s.prefix]):
		return nil
	}
	return s.ids.Load(e)
}

// idEvaluator only saves and loads.
type idEvaluator struct {
	fail   func(error)
	stored [16]byte
}

func (*idEvaluator) Add(*idTimes, *Event)       {}
func (*idEvaluator) Merge(*idTimes, []*idTimes) {}
func (*idEvaluator) Fire(Firing[idTimes])       {}
func (*idEvaluator) Release(*idTimes)           {}
func (*idEvaluator) Evict(*idTimes)             {}
func (*idEvaluator) Flush() error               { return nil }
func (*idEvaluator) Bytes() int64               { return 0 }
func (v *idEvaluator) Fail(err error)           { v.fail(err) }

func (v *idEvaluator) Read(t *idTimes) (data []byte, failed bool) {
	return appendTime(appendTime(v.stored[:0], t.least), t.greatest), false
}

func (*idEvaluator) Write(into *idTimes, _ Place, data []byte, _ bool) {
	*into = idTimes{readTime(data), readTime(data[8:])}
}

// idDisk is the part of a disk whose keys start with idRows.
type idDisk struct {
	disk     Disk
	from, to []byte
}

func asIDRow(buffer *[]byte, key []byte) []byte {
	*buffer = append(append((*buffer)[:0], idRows), key...)
	return *buffer
}

func (d *idDisk) Get(key []byte) ([]byte, error) { return d.disk.Get(asIDRow(&d.from, key)) }
func (d *idDisk) Set(key, value []byte) error    { return d.disk.Set(asIDRow(&d.from, key), value) }
func (d *idDisk) Delete(key []byte) error        { return d.disk.Delete(asIDRow(&d.from, key)) }

func (d *idDisk) DeleteRange(from, to []byte) error {
	return d.disk.DeleteRange(asIDRow(&d.from, from), asIDRow(&d.to, to))
}

func (d *idDisk) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	return d.disk.Scan(asIDRow(&d.from, from), asIDRow(&d.to, to), func(key, value []byte) bool { return yield(key[1:], value) })
}

func (*idEvaluator) Postponed(*idTimes) []byte { return nil }
