package window

import (
	"cmp"
	"hash/maphash"
	"slices"
	"unsafe"

	"github.com/wasmark/wasmark/abi"
)

// sessions stores session windows.
//
// A key's sessions neither touch nor overlap, and each is at least gap long, so an event can join at most two. A
// session is in the heap waiting until the horizon reaches its end. Then it is in the heap fired, until it
// expires.
//
// session_save.go saves and loads its entries, and session_disk.go spills them.
type sessions[A any] struct {
	spiller[A]
	gap int64

	keys           keyIndex[*keySessions[A]] // those in memory
	waiting, fired byEnd[A]
	changed        []*session[A] // with Early
	keyBytes       int64

	order saveOrder[keySessions[A]]

	fireTimers, expiryTimers, earlyTimers timers // of the sessions on the disk

	pair [2]*A // scratch
}

type keySessions[A any] struct {
	key      string
	sessions timeline[session[A]] // those in memory
	older    *olderSessions       // nil unless some are on the disk
	link     saveLink[keySessions[A]]
	group    uint16
	hash     uint32
}

func (k *keySessions[A]) name() string { return k.key }

type session[A any] struct {
	Span
	acc   A
	owner *keySessions[A]
	// history is nil until the session, or one that it absorbed, has fired. Its bounds equal the session's only if
	// the session has fired since it last grew.
	history *resultHistory

	index   int32 // its place in its heap
	changed int32 // its place in sessions.changed, counted from 1; without Early it is only a flag
	fired   bool  // it is in the heap fired
	saved   bool
}

// NewSessions returns a store for sessions that end after gap without an event.
func NewSessions[A any](gap int64, o Options[A]) Store {
	s := &sessions[A]{spiller: spiller[A]{Options: o}, gap: gap}
	s.order.init()
	s.fireTimers.kind, s.expiryTimers.kind, s.earlyTimers.kind = fireRows, expiryRows, earlyRows
	return s
}

func (s *sessions[A]) Range() (least, greatest int64) { return safeRange(s.gap) }
func (s *sessions[A]) Boundary(t int64) int64         { return around(t, s.gap, 0).End }
func (s *sessions[A]) LastEnd(t int64) int64          { return saturatingAdd(t, s.gap) }
func (s *sessions[A]) Changed() bool                  { return len(s.changed) > 0 || s.earlyTimers.count > 0 }
func (s *sessions[A]) Len() int                       { return len(s.waiting) + len(s.fired) + s.spilled.Entries }

// perKeyBytes is the memory that a key takes in the index, the ring and its timeline.
const perKeyBytes = 162

// sessionBytes returns the memory that a session takes, with its places in a timeline and a heap.
func sessionBytes[A any]() int64 { return int64(unsafe.Sizeof(session[A]{})) + 32 }

func (s *sessions[A]) Memory() int64 {
	return s.keyBytes + int64(s.keys.count)*perKeyBytes + int64(len(s.waiting)+len(s.fired))*sessionBytes[A]() + s.Evaluator.Bytes()
}

func (s *sessions[A]) Next() (fires Span, expires int64) {
	fires, expires = Span{End: Never}, Never
	if w := s.waiting.top(); w != nil {
		fires = w.Span
	}
	if t := &s.fireTimers; t.count > 0 && t.first.End < fires.End {
		fires = t.first.Span
	}
	if w := s.fired.top(); w != nil {
		expires = w.End
	}
	if t := &s.expiryTimers; t.count > 0 {
		expires = min(expires, t.first.End)
	}
	return fires, expires
}

func (s *sessions[A]) Add(e *Event) Outcome {
	span, h := Span{e.Time, e.Time + s.gap}, s.horizonOf(e.Group)
	k := s.lookUp(e.Key, e.Hash)
	s.fetchTouching(k, span)
	var first *timed[session[A]]
	var w, next *session[A]
	if k != nil {
		first, next = k.sessions.twoAfter(span.Start - 1)
	}
	switch {
	case first != nil && first.value.Start <= span.End:
		w = first.value
		s.extend(w, next, span, h)
		first.end = w.End
	case span.End <= h.Expired:
		return Refused
	default:
		if k == nil {
			k = s.addKey(string(e.Key), s.groupOf(e), false)
		}
		w = s.open(k, span, span.End <= h.Fired)
	}
	e.Place = Place{w.owner.key, &w.Span}
	s.Evaluator.Add(&w.acc, e)
	s.markUnsaved(w)
	if w.fired {
		s.fire(w, abi.Late, false)
	} else {
		s.markChanged(w)
	}
	return Taken
}

// lookUp returns a key, from the disk if need be. It returns nil if the key has no sessions.
func (s *sessions[A]) lookUp(key []byte, hash uint32) *keySessions[A] {
	k := s.keys.find(key, hash)
	if k == nil && s.spilled.Entries > 0 {
		return s.fetchKey(string(key))
	}
	return k
}

// firstTouching returns the first session that touches or overlaps span. k may be nil.
func (k *keySessions[A]) firstTouching(span Span) *session[A] {
	if k == nil {
		return nil
	}
	if w := k.sessions.after(span.Start - 1); w != nil && w.Start <= span.End {
		return w
	}
	return nil
}

func (s *sessions[A]) addKey(key string, group uint16, saved bool) *keySessions[A] {
	k := &keySessions[A]{key: key, group: group, hash: uint32(maphash.String(seed, key))}
	s.order.add(&k.link, k, saved)
	s.keys.add(k, k.hash)
	s.keyBytes += int64(len(key))
	return k
}

func (s *sessions[A]) removeKey(k *keySessions[A]) {
	s.order.remove(&k.link)
	s.keys.remove(k, k.hash)
	s.keyBytes -= int64(len(k.key))
}

func (s *sessions[A]) open(k *keySessions[A], span Span, fired bool) *session[A] {
	w := &session[A]{Span: span, owner: k, fired: fired}
	k.sessions.insert(w.End, w)
	s.heapOf(w).push(w)
	return w
}

func (s *sessions[A]) heapOf(w *session[A]) *byEnd[A] {
	if w.fired {
		return &s.fired
	}
	return &s.waiting
}

// extend grows w to cover span, and absorbs the next session, which may be nil, if it then meets it. The caller moves w's end in the
// timeline.
func (s *sessions[A]) extend(w, next *session[A], span Span, h Horizon) {
	w.Start = min(w.Start, span.Start)
	if span.End <= w.End {
		return
	}
	if next != nil && next.Start <= span.End {
		span.End = next.End
		s.pair = [2]*A{&w.acc, &next.acc}
		s.Evaluator.Merge(&w.acc, s.pair[:])
		s.pair = [2]*A{}
		w.history = joinHistories(w.history, next.history)
		s.heapOf(next).remove(next)
		s.drop(next)
	}
	w.End = span.End
	if w.fired && w.End > h.Fired {
		s.fired.remove(w)
		w.fired = false
		s.waiting.push(w)
	}
}

// drop forgets a session that is in no heap.
func (s *sessions[A]) drop(w *session[A]) {
	s.unmark(w)
	s.Evaluator.Release(&w.acc)
	k := w.owner
	k.sessions.remove(w.End)
	if k.sessions.first() == nil && k.older == nil {
		s.removeKey(k)
	}
}

func (s *sessions[A]) markChanged(w *session[A]) {
	if w.changed != 0 {
		return
	}
	w.changed = 1
	if s.Options.Early {
		s.changed = append(s.changed, w)
		w.changed = int32(len(s.changed))
	}
}

func (s *sessions[A]) unmark(w *session[A]) {
	if w.changed != 0 && s.Options.Early {
		n := len(s.changed) - 1
		last := s.changed[n]
		s.changed[w.changed-1], last.changed = last, w.changed
		s.changed[n], s.changed = nil, s.changed[:n]
	}
	w.changed = 0
}

func (s *sessions[A]) fire(w *session[A], timing abi.Timing, final bool) {
	s.unmark(w)
	s.markUnsaved(w)
	firing := Firing[A]{Span: w.Span, Key: w.owner.key, Acc: &w.acc, Timing: timing, Final: final}
	w.history = firing.continueHistory(w.history)
	s.Evaluator.Fire(firing)
}

// position is a session's place in the order of results.
type position struct {
	Span
	key string
}

// afterAll is a position that every session comes before.
var afterAll = position{Span: Span{Never, Never}}

func (w *session[A]) position() position { return position{w.Span, w.owner.key} }

func (p position) compare(other position) int {
	if p.Span == other.Span {
		return cmp.Compare(p.key, other.key)
	}
	return cmp.Or(cmp.Compare(p.End, other.End), cmp.Compare(p.Start, other.Start))
}

func inResultOrder[A any](a, b *session[A]) int { return a.position().compare(b.position()) }

func (s *sessions[A]) Advance(h Horizon) {
	s.Horizon = h
	s.inPages(&s.expiryTimers, h.Expired, func(position) {
		for s.fired.due(h.Expired) {
			s.drop(s.fired.pop())
		}
	})
	s.inPages(&s.fireTimers, h.Fired, s.fireBefore)
}

// fireBefore gives the on-time results of the sessions in memory that are due and come before a position.
func (s *sessions[A]) fireBefore(limit position) {
	var few [8]*session[A]
	due := few[:0]
	for s.waiting.due(min(s.Horizon.Fired, limit.End)) {
		due = append(due, s.waiting.pop())
	}
	slices.SortFunc(due, inResultOrder)
	for _, w := range due {
		if w.position().compare(limit) >= 0 {
			s.waiting.push(w)
			continue
		}
		final := w.End <= s.Horizon.Expired
		s.fire(w, abi.OnTime, final)
		if final {
			s.drop(w)
		} else {
			w.fired = true
			s.fired.push(w)
		}
	}
}

func (s *sessions[A]) Early() {
	s.inPages(&s.earlyTimers, Never, func(limit position) {
		due := slices.DeleteFunc(slices.Clone(s.changed), func(w *session[A]) bool { return w.position().compare(limit) >= 0 })
		slices.SortFunc(due, inResultOrder)
		for _, w := range due {
			s.fire(w, abi.Early, false)
		}
	})
}
