package window

import (
	"cmp"
	"slices"

	"github.com/wasmark/wasmark/abi"
)

// This file is the part of ByKey that gives each key a horizon of its own.
//
// A key is kept until the store's horizon has passed its latest event. Its own horizon then makes no difference any more.

// Observe notes the time of an event from one of the sources, and fires and expires the windows that its key has then passed.
func (s *ByKey[A]) Observe(e *Event, source int) {
	k := s.find(e.Key, e.Hash)
	if k != nil && k.latest != nil && e.Time <= k.latest[source] || e.Time <= s.horizonOf(e.Group).Expired {
		return
	}
	if k == nil {
		k = s.addKey(string(e.Key), s.groupOf(e), false)
	}
	if k.latest == nil {
		k.latest, k.keptTo = k.firstLatest[:0], beforeAll
		for range s.Sources {
			k.latest = append(k.latest, beforeAll)
		}
	}
	k.latest[source], k.keptTo = e.Time, max(k.keptTo, s.LastEnd(e.Time))
	s.markUnsaved(k, &k.timeSaved)

	h := k.own.atLeast(s.HorizonAt(slices.Min(k.latest)))
	for w := k.nextCorrection(); w.End <= h.Expired; w = k.nextCorrection() {
		s.fire(k, w, abi.Late, true)
	}
	if k.due[onTimeAgenda] <= h.Fired {
		for w := s.nextOnTime(k); w.End <= h.Fired; w = s.nextOnTime(k) {
			s.fireOnTime(k, w, h.Expired)
		}
	}
	k.own = h
	s.expire(k, h.Expired)
	s.count(k, k.size())
	s.schedule(k, expiryAgenda) // the other agendas have the key early enough
}

// KeyTime is the event time from which a key's watermark follows. It is math.MinInt64 until every source has had the key.
type KeyTime struct {
	Key    string
	Latest int64
}

// Latest returns the event time from which the watermark of an event's key follows.
func (s *ByKey[A]) Latest(e *Event) int64 {
	if k := s.find(e.Key, e.Hash); k != nil && k.latest != nil {
		return slices.Min(k.latest)
	}
	return beforeAll
}

// Keys returns the number of keys that the store knows.
func (s *ByKey[A]) Keys() int { return s.keys.count + s.keysOnDisk }

// Slowest returns up to n keys, starting with the one that is furthest behind. Its cost does not grow with the store, so with many
// keys it chooses among those whose windows expire first.
func (s *ByKey[A]) Slowest(n int) []KeyTime {
	slowest := s.slowestOnDisk(n)
	s.agendas[expiryAgenda].examine(func(k *keyState[A], _ Span) (nextKey, nextEnd bool) {
		if k.latest != nil {
			slowest = append(slowest, KeyTime{k.key, slices.Min(k.latest)})
		}
		return true, true
	})
	slices.SortFunc(slowest, func(a, b KeyTime) int { return cmp.Or(cmp.Compare(a.Latest, b.Latest), cmp.Compare(a.Key, b.Key)) })
	slowest = slices.Compact(slowest)
	return slowest[:min(n, len(slowest))]
}
