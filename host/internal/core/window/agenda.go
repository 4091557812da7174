package window

import (
	"cmp"
	"slices"
)

// The agendas of a [ByKey].
const (
	onTimeAgenda = iota
	correctionAgenda
	expiryAgenda
	earlyAgenda
	agendaKinds
)

// agenda orders keys by the next window for which each has one kind of work to do.
//
// A key is listed under the end of that window, or under an earlier time. Most changes make the window later, and so need not touch
// the agenda: the key is listed again once it comes up. An item in a list is out of date unless its key's due has that list's end.
type agenda[A any] struct {
	slot   int // its index in a key's due
	next   func(*keyState[A]) Span
	lists  timeline[keyList[A]]
	onDisk timers // of the keys on the disk; those are exact

	prefetched uint32 // keeps the compiler from dropping the reads
}

type keyList[A any] struct {
	end    int64
	keys   []*keyState[A]
	sorted bool // in the order of results, from the last to the first
}

func (k *keyState[A]) unschedule() {
	for i := range k.due {
		k.due[i] = Never
	}
}

// schedule lists a key earlier, if its next window has become earlier.
func (s *ByKey[A]) schedule(k *keyState[A], slot int) {
	a := &s.agendas[slot]
	if end := a.next(k).End; end < k.due[slot] {
		a.put(k, end)
	}
}

func (a *agenda[A]) put(k *keyState[A], end int64) {
	k.due[a.slot] = end
	if end == Never {
		return
	}
	l := a.lists.at(end)
	if l == nil {
		l = &keyList[A]{end: end}
		a.lists.insert(end, l)
	}
	l.keys, l.sorted = append(l.keys, k), false
}

// check returns the next window of a key, and reports whether the key still belongs in a list. If its window has become later, it
// lists the key there.
func (a *agenda[A]) check(k *keyState[A], l *keyList[A]) (Span, bool) {
	if k.due[a.slot] != l.end {
		return never, false
	}
	w := a.next(k)
	if w.End != l.end {
		a.put(k, w.End)
	}
	return w, w.End == l.end
}

func (l *keyList[A]) remove(i int) {
	last := len(l.keys) - 1
	l.keys[i], l.keys[last] = l.keys[last], nil
	l.keys = l.keys[:last]
}

// firstInMemory returns a key whose window ends first, if that is by a time. With inOrder, it is the first in the order of results.
func (a *agenda[A]) firstInMemory(until int64, inOrder bool) (*keyState[A], Span) {
	for l := a.lists.first(); l != nil && l.end <= until; l = a.lists.first() {
		if inOrder && !l.sorted {
			a.sort(l)
		}
		for i := len(l.keys) - 1; i >= 0; i-- {
			if w, ok := a.check(l.keys[i], l); ok {
				return l.keys[i], w
			}
			l.remove(i)
			if i%prefetchFirings == 0 {
				a.prefetched += prefetchKeys(l.keys[max(i-prefetchFirings, 0):])
			}
		}
		a.lists.remove(l.end)
	}
	return nil, never
}

func (a *agenda[A]) sort(l *keyList[A]) {
	l.sorted = true
	if len(l.keys) == 1 {
		return
	}
	type item struct {
		start int64
		key   string
		state *keyState[A]
	}
	items := make([]item, 0, len(l.keys))
	for keys := range slices.Chunk(l.keys, prefetchFirings) {
		a.prefetched += prefetchKeys(keys)
		for _, k := range keys {
			if w, ok := a.check(k, l); ok {
				items = append(items, item{w.Start, k.key, k})
			}
		}
	}
	order := inOrder(len(items), func(i int) string { return items[i].key })
	if slices.ContainsFunc(items, func(it item) bool { return it.start != items[0].start }) { // only sessions differ in that
		slices.SortStableFunc(order, func(a, b ranked) int { return cmp.Compare(items[a.at].start, items[b.at].start) })
	}
	clear(l.keys)
	l.keys = l.keys[:0]
	for _, r := range slices.Backward(order) {
		l.keys = append(l.keys, items[r.at].state)
	}
}

// earliest returns a window that ends first. If keys have spilled, it may be too early.
func (a *agenda[A]) earliest() Span {
	_, w := a.firstInMemory(Never, false)
	if t := &a.onDisk; t.count > 0 && t.first.End < w.End {
		return t.first.Span
	}
	return w
}

// maxExamined bounds the keys that examine looks at, since it runs on the goroutine that handles the records.
const maxExamined = 10_000

// examine passes the first keys in memory to visit, in order of end. That says whether to go on with the same end, or else with the next.
func (a *agenda[A]) examine(visit func(*keyState[A], Span) (nextKey, nextEnd bool)) {
	left, nextEnd := maxExamined, true
	for l := a.lists.first(); l != nil && nextEnd && left > 0; l = a.lists.after(l.end) {
		for i, nextKey := len(l.keys)-1, true; i >= 0 && nextKey && left > 0; i, left = i-1, left-1 {
			if w, ok := a.check(l.keys[i], l); ok {
				nextKey, nextEnd = visit(l.keys[i], w)
			} else {
				l.remove(i)
				l.sorted = false
			}
		}
	}
}

// dropOutdated frees the keys that have left the store.
func (a *agenda[A]) dropOutdated() {
	for l := a.lists.first(); l != nil; l = a.lists.after(l.end) {
		l.keys = slices.DeleteFunc(l.keys, func(k *keyState[A]) bool { return k.due[a.slot] != l.end })
		if len(l.keys) == 0 {
			a.lists.remove(l.end)
		}
	}
}

// drain has handle do all the work of an agenda that is due by a time, window by window and in the order of results. Each call must
// make its key's next window a later one.
func (s *ByKey[A]) drain(slot int, until int64, handle func(*keyState[A], Span)) {
	a := &s.agendas[slot]
	for s.err == nil {
		k, w := a.firstInMemory(until, slot != expiryAgenda)
		if k != nil {
			s.prefetchDue(a.lists.first())
		}
		timer, ok := s.firstTimer(&a.onDisk)
		switch {
		case ok && timer.End <= until && (k == nil || timer.compare(position{w, k.key}) < 0):
			k = s.fetch(timer.key)
			if k == nil {
				s.check(errRowMissing)
				return
			}
			if a.next(k) == timer.Span { // the end of the input can take an empty window away
				handle(k, timer.Span)
			}
			s.schedule(k, earlyAgenda)
		case k == nil:
			return
		default:
			handle(k, w)
		}
		s.update(k)
		s.Spill()
	}
}
