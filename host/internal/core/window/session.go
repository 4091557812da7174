package window

import (
	"cmp"
	"container/heap"
	"slices"
	"unsafe"

	"github.com/wasmark/wasmark/abi"
)

// sessions stores session windows.
//
// A key's sessions neither touch nor overlap, and each is at least gap long, so an event can join at most two. A
// session is in the heap waiting if it ends after Horizon.Fired. Otherwise it is in the heap fired, until it
// expires.
type sessions[A any] struct {
	Options[A]
	gap int64

	keys           map[string]*keySessions[A]
	ring           keySessions[A] // links the keys in order of appearance, for Save
	waiting, fired byEnd[A]
	changed        []*session[A] // with Early
	keyBytes       int64

	pair [2]*A // scratch
}

type keySessions[A any] struct {
	key        string
	sessions   timeline[session[A]]
	prev, next *keySessions[A]
}

type session[A any] struct {
	Span
	acc   A
	owner *keySessions[A]
	// history is nil until the session, or one that it absorbed, has fired. Its bounds equal the session's only if
	// the session has fired since it last grew.
	history *resultHistory

	index   int32 // its place in its heap
	changed int32 // its place in sessions.changed, counted from 1; without Early it is only a flag
}

// NewSessions returns a store for sessions that end after gap without an event.
func NewSessions[A any](gap int64, o Options[A]) Store[A] {
	s := &sessions[A]{Options: o, gap: gap, keys: map[string]*keySessions[A]{}}
	s.ring.prev, s.ring.next = &s.ring, &s.ring
	return s
}

func (s *sessions[A]) Range() (least, greatest int64) { return safeRange(s.gap) }
func (s *sessions[A]) Boundary(t int64) int64         { return around(t, s.gap, 0).End }
func (s *sessions[A]) LastEnd(t int64) int64          { return saturatingAdd(t, s.gap) }
func (s *sessions[A]) Changed() bool                  { return len(s.changed) > 0 }
func (s *sessions[A]) Len() int                       { return len(s.waiting) + len(s.fired) }

func (s *sessions[A]) Bytes() int64 {
	const perKey, perSession = 130, 40 // in maps, timelines and heaps
	return s.keyBytes + int64(len(s.keys))*perKey + int64(s.Len())*(perSession+int64(unsafe.Sizeof(session[A]{})))
}

func (s *sessions[A]) Next() (fires Span, expires int64) {
	fires, expires = Span{End: Never}, Never
	if w := s.waiting.top(); w != nil {
		fires = w.Span
	}
	if w := s.fired.top(); w != nil {
		expires = w.End
	}
	return fires, expires
}

func (s *sessions[A]) Add(e *Event) Outcome {
	span := Span{e.Time, e.Time + s.gap}
	k := s.keys[string(e.Key)]
	w := k.firstTouching(span)
	switch {
	case w != nil:
		s.extend(w, span)
	case span.End <= s.Horizon.Expired:
		return Refused
	default:
		w = s.open(k, e.Key, span)
	}
	e.Place = Place{w.owner.key, &w.Span}
	s.Evaluator.Add(&w.acc, e)
	if w.End <= s.Horizon.Fired {
		s.fire(w, abi.Late, false)
	} else {
		s.markChanged(w)
	}
	return Taken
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

func (s *sessions[A]) open(k *keySessions[A], key []byte, span Span) *session[A] {
	if k == nil {
		k = &keySessions[A]{key: string(key), prev: s.ring.prev, next: &s.ring}
		k.prev.next, k.next.prev = k, k
		s.keys[k.key] = k
		s.keyBytes += int64(len(key))
	}
	w := &session[A]{Span: span, owner: k}
	k.sessions.insert(w.End, w)
	heap.Push(s.heapOf(w), w)
	return w
}

func (s *sessions[A]) heapOf(w *session[A]) *byEnd[A] {
	if w.End <= s.Horizon.Fired {
		return &s.fired
	}
	return &s.waiting
}

// extend grows w to cover span, and absorbs the next session if it then meets it.
func (s *sessions[A]) extend(w *session[A], span Span) {
	w.Start = min(w.Start, span.Start)
	if span.End <= w.End {
		return
	}
	k := w.owner
	if next := k.firstTouching(Span{w.End + 1, span.End}); next != nil {
		span.End = next.End
		s.pair = [2]*A{&w.acc, &next.acc}
		s.Evaluator.Merge(&w.acc, s.pair[:])
		s.pair = [2]*A{}
		if next.history != nil {
			both := &resultHistory{absorbed: []*resultHistory{w.history, next.history}}
			if w.history == nil {
				both = next.history
			}
			w.history = both
		}
		heap.Remove(s.heapOf(next), int(next.index))
		s.drop(next)
	}
	k.sessions.move(w.End, span.End)
	from := s.heapOf(w)
	w.End = span.End
	if to := s.heapOf(w); to != from {
		heap.Remove(from, int(w.index))
		heap.Push(to, w)
	}
}

// drop forgets a session that is in no heap.
func (s *sessions[A]) drop(w *session[A]) {
	s.unmark(w)
	s.Evaluator.Release(&w.acc)
	k := w.owner
	k.sessions.remove(w.End)
	if k.sessions.first() == nil {
		k.prev.next, k.next.prev = k.next, k.prev
		k.prev, k.next = nil, nil
		delete(s.keys, k.key)
		s.keyBytes -= int64(len(k.key))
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
	firing := Firing[A]{Span: w.Span, Key: w.owner.key, Acc: &w.acc, Timing: timing, Final: final}
	if past := w.history; past != nil && past.Span != w.Span {
		w.history = &resultHistory{Span: w.Span, absorbed: []*resultHistory{past}}
	} else if past == nil && !final {
		w.history = &resultHistory{Span: w.Span}
	}
	if w.history != nil {
		firing.history, firing.sent = w.history, &w.history.sent
	}
	s.Evaluator.Fire(firing)
}

func inResultOrder[A any](a, b *session[A]) int {
	if a.Span == b.Span {
		return cmp.Compare(a.owner.key, b.owner.key)
	}
	return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start))
}

func (s *sessions[A]) Advance(h Horizon) {
	s.Horizon = h
	for s.fired.due(h.Expired) {
		s.drop(heap.Pop(&s.fired).(*session[A]))
	}
	var few [8]*session[A]
	due := few[:0]
	for s.waiting.due(h.Fired) {
		due = append(due, heap.Pop(&s.waiting).(*session[A]))
	}
	slices.SortFunc(due, inResultOrder)
	for _, w := range due {
		final := w.End <= h.Expired
		s.fire(w, abi.OnTime, final)
		if final {
			s.drop(w)
		} else {
			heap.Push(&s.fired, w)
		}
	}
}

func (s *sessions[A]) Early() {
	due := slices.Clone(s.changed)
	slices.SortFunc(due, inResultOrder)
	for _, w := range due {
		s.fire(w, abi.Early, false)
	}
}

func (s *sessions[A]) Save(yield func(*SavedState[A])) {
	var e SavedState[A]
	for k := s.ring.next; k != &s.ring; k = k.next {
		for w := range k.sessions.all {
			e = SavedState[A]{Span: w.Span, Key: append(e.Key[:0], k.key...), Changed: w.changed != 0, Replaces: e.Replaces[:0],
				Acc: &w.acc}
			if l := w.history; l != nil && l.Span == w.Span && l.sent > 0 {
				e.Sent = l.sent
			} else if l != nil {
				e.Replaces = appendSent(e.Replaces, []*resultHistory{l})
			}
			yield(&e)
		}
	}
}

func (s *sessions[A]) Load(e *SavedState[A]) (*A, error) {
	least, greatest := s.Range()
	k := s.keys[string(e.Key)]
	if e.CountOnly || e.Start < least || e.Start > greatest || e.End < e.Start+s.gap || e.End > greatest+s.gap ||
		e.End <= s.Horizon.Expired || k.firstTouching(e.Span) != nil {
		return nil, errMisplaced
	}
	w := s.open(k, e.Key, e.Span)
	if e.Sent > 0 || len(e.Replaces) > 0 {
		w.history = &resultHistory{Span: w.Span, sent: e.Sent, absorbed: sentHistories(e.Replaces)}
	}
	if e.Changed && w.End > s.Horizon.Fired {
		s.markChanged(w)
	}
	e.Place = Place{w.owner.key, &w.Span}
	return &w.acc, nil
}
