package window

import (
	"hash/maphash"
	"math"
	"slices"
	"unsafe"

	"github.com/wasmark/wasmark/abi"
)

// ByKey stores windows of any type key by key. The other stores are faster, but only this one can give each key a horizon of its
// own, send a window's corrections together, and fire empty windows.
//
// A key's next on-time result, correction, early result and expiry are each in an [agenda], which hands out the keys in the order
// of their results.
//
// bykey_grid.go and bykey_session.go lay out a key's windows, bykey_empty.go adds the empty ones, and bykey_time.go has the key's own
// watermark. bykey_save.go saves and loads the entries, and bykey_disk.go spills them.
type ByKey[A any] struct {
	spiller[A]
	KeyOptions

	keys   keyIndex[*keyState[A]] // those in memory
	order  saveOrder[keyState[A]]
	recent *keyState[A] // an event asks for its key several times

	agendas [agendaKinds]agenda[A]
	ending  bool // the input has ended

	inMemory           keySize
	keysOnDisk         int
	accumulatorsOnDisk int64 // their bytes

	parts      []*A   // scratch
	prefetched uint32 // keeps the compiler from dropping the reads
}

// KeyOptions are what a [ByKey] needs beside its [Options].
type KeyOptions struct {
	Grid Grid  // nil for sessions
	Gap  int64 // of sessions

	Coalesce bool // a correction waits for SendCorrections, or until its window expires
	Final    bool // a window fires only when it expires

	// A window without events fires if its key has an event up to Empty before its start. At the end of the input, it must also start
	// by the time that Newest returns, which is that of the latest event.
	Empty  int64
	Newest func() int64

	// If HorizonAt is set, each key has a horizon of its own. That follows from the least, over all Sources, of its latest event.
	HorizonAt func(latest int64) Horizon
	Sources   int
}

// keyState is all that a ByKey keeps for one key.
type keyState[A any] struct {
	key   string
	parts []*part[A] // in order
	due   [agendaKinds]int64

	own    Horizon
	latest []int64 // for each source, the time of the key's latest event; nil unless the key has its own horizon
	keptTo int64   // when latest expires

	// While a step is under way, the key has given its on-time and early results for the windows that end by these times.
	firedTo, earlyTo int64

	extra   *keyExtras[A] // nil for many keys; read it through extras
	link    saveLink[keyState[A]]
	counted keySize // as the store last counted it
	group   uint16

	hash uint32

	timeSaved bool

	// Most keys need no more than these arrays for their parts and latest, which saves two allocations and two cache misses.
	firstParts  [2]*part[A]
	firstLatest [1]int64
}

func (k *keyState[A]) name() string { return k.key }

// keyExtras is what only some keys need. Each list is in order of end.
type keyExtras[A any] struct {
	counts      []*resultCount
	blocks      []*part[A]
	corrections []Span // the windows that have changed since they last fired
	reaches     []reach
}

// part is a pane, a session or a block of panes.
type part[A any] struct {
	Span
	acc     A
	expires int64
	history *resultHistory // of a session
	changed bool           // since the last early result or, in a block, since it was last merged
	saved   bool
}

type keySize struct {
	bytes int64
	parts int
}

var never = Span{End: Never}

const beforeAll = math.MinInt64

// NewByKey returns a store for the windows that the options describe.
func NewByKey[A any](k KeyOptions, o Options[A]) *ByKey[A] {
	s := &ByKey[A]{spiller: spiller[A]{Options: o}, KeyOptions: k}
	s.order.init()
	s.agendas = [...]agenda[A]{
		onTimeAgenda:     {slot: onTimeAgenda, next: s.nextOnTime, onDisk: timers{kind: fireRows}},
		correctionAgenda: {slot: correctionAgenda, next: (*keyState[A]).nextCorrection, onDisk: timers{kind: correctionRows}},
		expiryAgenda:     {slot: expiryAgenda, next: (*keyState[A]).nextExpiry, onDisk: timers{kind: expiryRows}},
		earlyAgenda:      {slot: earlyAgenda, next: s.nextEarly, onDisk: timers{kind: earlyRows}},
	}
	return s
}

// Range is as for a [Store].
func (s *ByKey[A]) Range() (least, greatest int64) {
	if s.Grid == nil {
		return safeRange(s.Gap)
	}
	return safeRange(s.Grid.longest())
}

// Boundary is as for a [Store].
func (s *ByKey[A]) Boundary(t int64) int64 {
	if s.Grid == nil {
		return around(t, s.Gap, 0).End
	}
	return s.Grid.pane(t).End
}

// LastEnd is as for a [Store].
func (s *ByKey[A]) LastEnd(t int64) int64 {
	if s.Grid == nil {
		return saturatingAdd(t, s.Gap)
	}
	return s.Grid.last(t).End
}

// Len is as for a [Store].
func (s *ByKey[A]) Len() int { return s.inMemory.parts + s.spilled.Entries }

// Memory is as for a [Store].
func (s *ByKey[A]) Memory() int64 { return s.inMemory.bytes + s.Evaluator.Bytes() }

// Changed is as for a [Store].
func (s *ByKey[A]) Changed() bool { return s.agendas[earlyAgenda].earliest().End != Never }

// HasCorrections reports whether SendCorrections has something to do.
func (s *ByKey[A]) HasCorrections() bool { return s.agendas[correctionAgenda].earliest().End != Never }

// Next is as for a [Store].
func (s *ByKey[A]) Next() (fires Span, expires int64) {
	return s.agendas[onTimeAgenda].earliest(), min(s.agendas[expiryAgenda].earliest().End, s.agendas[correctionAgenda].earliest().End)
}

// Nearest is as for a [Store], but lists only windows that are still to fire.
func (s *ByKey[A]) Nearest(_, waiting int) (spans []Span) {
	a := &s.agendas[onTimeAgenda]
	if first := a.earliest(); first.End != Never && waiting > 0 {
		spans = append(spans, first)
	}
	a.examine(func(_ *keyState[A], w Span) (nextKey, nextEnd bool) {
		if len(spans) < waiting && w.End > spans[len(spans)-1].End {
			spans = append(spans, w)
		}
		return false, len(spans) < waiting
	})
	return spans
}

// find returns a key, from the disk if need be. It returns nil if the store has nothing of it.
func (s *ByKey[A]) find(key []byte, hash uint32) *keyState[A] {
	if s.recent != nil && s.recent.key == string(key) {
		return s.recent
	}
	k := s.keys.find(key, hash)
	if k == nil && s.keysOnDisk > 0 {
		k = s.fetch(string(key))
		if k != nil {
			s.schedule(k, earlyAgenda)
			s.update(k)
		}
	}
	s.recent = k
	return k
}

func (s *ByKey[A]) addKey(key string, group uint16, saved bool) *keyState[A] {
	k := &keyState[A]{key: key, group: group, own: Horizon{beforeAll, beforeAll}, firedTo: beforeAll, earlyTo: beforeAll}
	k.hash, k.parts = uint32(maphash.String(seed, key)), k.firstParts[:0]
	k.unschedule()
	s.order.add(&k.link, k, saved)
	s.keys.add(k, k.hash)
	s.recent = k
	return k
}

func (s *ByKey[A]) removeKey(k *keyState[A]) {
	s.count(k, keySize{})
	s.order.remove(&k.link)
	k.unschedule()
	s.keys.remove(k, k.hash)
	s.recent = nil
}

// update must follow every change to a key. Only a change that makes an early result due needs more; see markChanged.
func (s *ByKey[A]) update(k *keyState[A]) {
	if cap(k.parts) > len(k.firstParts) {
		clear(k.firstParts[:]) // or it would keep parts that have expired
	}
	if len(k.parts) == 0 && k.isEmpty() {
		s.removeKey(k)
		return
	}
	s.count(k, k.size())
	s.schedule(k, onTimeAgenda)
	s.schedule(k, correctionAgenda)
	s.schedule(k, expiryAgenda)
}

func (s *ByKey[A]) count(k *keyState[A], size keySize) {
	s.inMemory.bytes += size.bytes - k.counted.bytes
	s.inMemory.parts += size.parts - k.counted.parts
	k.counted = size
}

func (k *keyState[A]) isEmpty() bool {
	x := k.extras()
	return len(k.parts)+len(k.latest)+len(x.counts)+len(x.reaches) == 0
}

// keyOverhead is the memory that a key takes in the map and the agendas.
const keyOverhead = 64

func (k *keyState[A]) size() keySize {
	partBytes := int(unsafe.Sizeof(part[A]{})) + 8
	bytes := int(unsafe.Sizeof(*k)) + keyOverhead + len(k.key) + 8*len(k.latest) + partBytes*len(k.parts)
	if x := k.extra; x != nil {
		bytes += int(unsafe.Sizeof(*x)) + partBytes*len(x.blocks) + 40*(len(x.counts)+len(x.reaches)) + 16*len(x.corrections)
	}
	return keySize{int64(bytes), len(k.parts)}
}

// extras returns a copy of the key's lists, for reading.
func (k *keyState[A]) extras() keyExtras[A] {
	if k.extra == nil {
		return keyExtras[A]{}
	}
	return *k.extra
}

func (k *keyState[A]) changeExtras() *keyExtras[A] {
	if k.extra == nil {
		k.extra = new(keyExtras[A])
	}
	return k.extra
}

// HorizonOf is as for a [Store].
func (s *ByKey[A]) HorizonOf(e *Event) Horizon {
	h := s.horizonOf(e.Group)
	if k := s.find(e.Key, e.Hash); k != nil {
		return h.atLeast(k.own)
	}
	return h
}

// Add is as for a [Store], but with Coalesce a window that has fired waits to fire again.
func (s *ByKey[A]) Add(e *Event) (outcome Outcome) {
	k, h := s.find(e.Key, e.Hash), s.horizonOf(e.Group)
	if k == nil {
		k = s.addKey(string(e.Key), s.groupOf(e), false)
	}
	if s.Grid == nil {
		outcome = s.addToSession(k, e, h.atLeast(k.own))
	} else {
		outcome = s.addToPane(k, e, h.atLeast(k.own))
	}
	s.update(k)
	return outcome
}

// addToPart adds an event to a pane or a session.
func (s *ByKey[A]) addToPart(k *keyState[A], p *part[A], e *Event) {
	e.Place = Place{k.key, &p.Span}
	s.Evaluator.Add(&p.acc, e)
	s.markUnsaved(k, &p.saved)
}

func (s *ByKey[A]) markChanged(k *keyState[A], p *part[A]) {
	p.changed = true
	s.schedule(k, earlyAgenda)
}

// partAfter returns the index of the key's first part that ends after t. It is firstEndingAfter without a call for each step.
func (k *keyState[A]) partAfter(t int64) int {
	i, end := 0, len(k.parts)
	for i < end {
		if middle := (i + end) / 2; k.parts[middle].End <= t {
			i = middle + 1
		} else {
			end = middle
		}
	}
	return i
}

// firstEndingAfter returns the index of the first item of a list, in order of end, that ends after t.
func firstEndingAfter[T interface{ end() int64 }](list []T, t int64) int {
	if n := len(list); n == 0 || list[n-1].end() <= t {
		return n
	}
	i, _ := slices.BinarySearchFunc(list, t, func(item T, t int64) int {
		if item.end() <= t {
			return -1
		}
		return 1
	})
	return i
}

func (s Span) end() int64 { return s.End }

// nextWindow returns the first window that ends after t and holds an event, or only one that has changed.
func (s *ByKey[A]) nextWindow(k *keyState[A], t int64, changed bool) Span {
	w := Span{t, t}
	if s.Grid != nil {
		w = s.Grid.first(t)
	}
	for _, p := range k.parts[k.partAfter(w.Start):] {
		switch {
		case changed && !p.changed:
		case s.Grid == nil:
			return p.Span
		case p.Start < w.End:
			return w
		default:
			return s.Grid.first(p.Start)
		}
	}
	return never
}

// firedUntil returns the time by which all of a key's windows have fired.
func (s *ByKey[A]) firedUntil(k *keyState[A]) int64 {
	return max(s.horizonOf(k.group).Fired, k.own.Fired, k.firedTo)
}

func (s *ByKey[A]) nextOnTime(k *keyState[A]) Span {
	fired := s.firedUntil(k)
	w := s.nextWindow(k, fired, false)
	if k.extra != nil && len(k.extra.reaches) > 0 {
		if empty := s.nextInReach(k, fired); empty.End < w.End {
			return empty
		}
	}
	return w
}

func (s *ByKey[A]) nextEarly(k *keyState[A]) Span {
	if !s.Options.Early {
		return never
	}
	return s.nextWindow(k, max(s.firedUntil(k), k.earlyTo), true)
}

func (k *keyState[A]) nextCorrection() Span {
	if k.extra == nil || len(k.extra.corrections) == 0 {
		return never
	}
	return k.extra.corrections[0]
}

// nextExpiry returns the first time at which something of the key expires, as the end of a span.
func (k *keyState[A]) nextExpiry() Span {
	t := int64(Never)
	if len(k.parts) > 0 {
		t = k.parts[0].expires
	}
	if k.latest != nil {
		t = min(t, k.keptTo)
	}
	if x := k.extra; x != nil && len(x.counts) > 0 {
		t = min(t, x.counts[0].End)
	}
	if x := k.extra; x != nil && len(x.reaches) > 0 {
		t = min(t, x.reaches[0].expires)
	}
	return Span{End: t}
}

// Advance is as for a [Store]. The windows that expire with a correction waiting send that first.
func (s *ByKey[A]) Advance(h Horizon) {
	s.ending = h.Expired == Never
	s.drain(correctionAgenda, h.Expired, func(k *keyState[A], w Span) { s.fire(k, w, abi.Late, true) })
	s.drain(onTimeAgenda, h.Fired, func(k *keyState[A], w Span) { s.fireOnTime(k, w, h.Expired) })
	s.drain(expiryAgenda, h.Expired, func(k *keyState[A], _ Span) { s.expire(k, h.Expired) })
	s.Horizon = h
}

// SendCorrections fires the windows that have changed since they last fired.
func (s *ByKey[A]) SendCorrections() {
	s.drain(correctionAgenda, Never, func(k *keyState[A], w Span) { s.fire(k, w, abi.Late, false) })
}

// Early is as for a [Store].
func (s *ByKey[A]) Early() {
	s.drain(earlyAgenda, Never, func(k *keyState[A], w Span) {
		s.fire(k, w, abi.Early, false)
		k.earlyTo = w.End
		if s.nextEarly(k).End != Never {
			return
		}
		k.earlyTo = beforeAll
		for _, p := range k.parts {
			if p.changed {
				p.changed = false
				s.markUnsaved(k, &p.saved)
			}
		}
	})
}

func (s *ByKey[A]) fireOnTime(k *keyState[A], w Span, expired int64) {
	s.fire(k, w, abi.OnTime, w.End <= expired)
	k.firedTo = w.End
	s.expire(k, min(w.End, expired))
}

// correct deals with a change to a window that has fired.
func (s *ByKey[A]) correct(k *keyState[A], w Span) {
	if !s.Coalesce {
		s.fire(k, w, abi.Late, false)
		return
	}
	k.setCorrection(w, true)
	if s.Grid != nil {
		s.markUnsaved(k, &k.countOf(w).saved)
	}
}

// findCorrection returns where the correction of the window that ends at a time is in the key's list, or would be.
func (k *keyState[A]) findCorrection(end int64) (i int, found bool) {
	list := k.extras().corrections
	i = firstEndingAfter(list, end-1)
	return i, i < len(list) && list[i].End == end
}

func (k *keyState[A]) setCorrection(w Span, waits bool) {
	switch i, found := k.findCorrection(w.End); {
	case waits && !found:
		k.changeExtras().corrections = slices.Insert(k.extras().corrections, i, w)
	case found && !waits:
		k.extra.corrections = slices.Delete(k.extra.corrections, i, i+1)
	}
}

func (s *ByKey[A]) fire(k *keyState[A], w Span, timing abi.Timing, final bool) {
	if k.extra != nil {
		k.setCorrection(w, false)
	}
	firing := Firing[A]{Span: w, Key: k.key, Timing: timing, Final: final}
	if s.Grid == nil {
		s.fireSession(k, firing)
	} else {
		s.firePanes(k, firing)
	}
}

// expire drops what no window that ends after t needs.
func (s *ByKey[A]) expire(k *keyState[A], t int64) {
	k.parts = s.dropExpired(k.parts, t)
	if k.latest != nil && k.keptTo <= t {
		k.latest, k.own = nil, Horizon{beforeAll, beforeAll}
	}
	x := k.extra
	if x == nil {
		return
	}
	x.blocks = s.dropExpired(x.blocks, t)
	x.counts = slices.Delete(x.counts, 0, firstEndingAfter(x.counts, t))
	x.corrections = slices.Delete(x.corrections, 0, firstEndingAfter(x.corrections, t)) // only Load leaves any
	for len(x.reaches) > 0 && x.reaches[0].expires <= t {
		x.reaches = x.reaches[1:]
	}
}

func (s *ByKey[A]) dropExpired(parts []*part[A], t int64) []*part[A] {
	n := 0
	for ; n < len(parts) && parts[n].expires <= t; n++ {
		s.Evaluator.Release(&parts[n].acc)
	}
	return slices.Delete(parts, 0, n)
}
