package aggregate

import (
	"bytes"
	"math"
	"sync"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/plugins/stats/internal/word"
)

// Events are added one aggregate at a time, and not one event at a time. The commonest inputs of an aggregate can then be taken in
// a loop without calls, which cost several times as much in Wasm as they do natively. docs/performance.md has what those loops gain.

// eventHeader is the size of the time, the ordinal and the length that come before the inputs of an event.
const eventHeader = 8 + 8 + 4

// event holds the offsets of one event in a list.
type event struct{ start, next, end uint32 } // next is that of the first input that has not been read

// scratch is the memory that an add needs. All configs share it, because an instance may have thousands.
type scratch struct {
	list        []byte
	events      []event
	keys, spare []addedKey // those that one aggregate takes from the events, and room to sort them
	ends        []uint32
	recent      [1 << recentBits]uint32 // by the hash of a head: where in keys such a key may be
}

const recentBits = 13

var scratches = sync.Pool{New: func() any { return &scratch{} }}

// addEvents appends what an accumulator and a list of events give together.
func (l *List) addEvents(dst, accumulator, list []byte) (_ []byte, err error) {
	s := scratches.Get().(*scratch)
	defer func() {
		s.list = nil
		scratches.Put(s)
		l.Reset()
	}()
	if !s.split(list) {
		return nil, errMalformed
	}
	cells, inputs := &l.reader, &l.inputs
	cells.start(accumulator)
	inputs.scratch = s
	for i := range l.members {
		m := &l.members[i]
		if len(accumulator) > 0 {
			m.merge(cells)
		}
		m.addAll(inputs, &l.event)
		if cells.failed || inputs.failed {
			return nil, errMalformed
		}
		dst, err = m.store(dst)
		if err != nil {
			return nil, err
		}
	}
	if !cells.done() || !s.allRead() {
		return nil, errMalformed
	}
	return dst, nil
}

// split finds the events of a list, and reports whether it is well formed.
func (s *scratch) split(list []byte) bool {
	events := s.events[:0]
	for at := 0; at < len(list); {
		start := at + 4
		if start+eventHeader > len(list) {
			return false
		}
		at = start + int(word.Get32(list, at))
		end := start + eventHeader + int(word.Get32(list, start+eventHeader-4))
		if end > at || at > len(list) {
			return false
		}
		events = append(events, event{uint32(start), uint32(start + eventHeader), uint32(end)})
	}
	s.list, s.events = list, events
	return true
}

func (s *scratch) allRead() bool {
	for _, e := range s.events {
		if e.next != e.end {
			return false
		}
	}
	return true
}

// addAll gives the member's cell its input of each event.
func (m *member) addAll(r *reader, value *abi.Value) {
	s := r.scratch
	if m.Function == CountAll && len(s.events) > 0 {
		m.filled = true
		m.cell.(*sumCell).total.Add(number.Int(int64(len(s.events))))
		return
	}
	s.keys = s.keys[:0]
	for events := s.events; len(events) > 0 && !r.failed; events = events[1:] {
		events = events[m.addShort(s, events):]
		if len(events) == 0 {
			return
		}
		e := &events[0]
		r.bytes, r.i = s.list[:e.end], int(e.next)
		if !r.take(tagNone) {
			m.filled = true
			value.Time, value.Ordinal = int64(word.Get64(s.list, int(e.start))), word.Get64(s.list, int(e.start)+8)
			m.cell.add(r, value)
		}
		e.next = uint32(r.i)
	}
}

// addShort takes inputs from the first events for as long as that needs no call, and returns how many it has taken.
func (m *member) addShort(s *scratch, events []event) (taken int) {
	var w wholes
	switch c := m.cell.(type) {
	case *distinctCell:
		if c.values.held == nil {
			taken = s.takeKeys(events)
			if len(s.keys) > 0 {
				m.filled, c.values.added = true, s
			}
		}
	case *picksCell:
		if len(c.picks) == c.keep && c.ranked() {
			taken = c.skipLosers(s.list, events)
		}
	case *sumCell:
		taken = w.take(s.list, events)
		if w.count > 0 {
			c.total.Add(number.Int(w.sum))
		}
	case *avgCell:
		taken = w.take(s.list, events)
		if w.count > 0 {
			c.count += w.count
			c.sum.total.Add(number.Int(w.sum))
		}
	case *extremeCell:
		taken = w.take(s.list, events)
		if w.count > 0 {
			c.value.offer(rank{number: number.Int(w.least)}, c.sign)
			c.value.offer(rank{number: number.Int(w.most)}, c.sign)
		}
	}
	m.filled = m.filled || w.count > 0
	return taken
}

// wholes sums up whole numbers.
type wholes struct{ count, sum, least, most int64 }

// take stops at an input that is neither null nor a whole number, and before the sum would overflow.
func (w *wholes) take(list []byte, events []event) (taken int) {
	count, sum, least, most := int64(0), int64(0), int64(math.MaxInt64), int64(math.MinInt64)
	for ; taken < len(events); taken++ {
		e := &events[taken]
		at := int(e.next)
		if at < int(e.end) && word.Get8(list, at) == tagNone {
			e.next++
			continue
		}
		if at+number.ShortSize > int(e.end) || word.Get8(list, at) != number.TagShort {
			break
		}
		n := int64(word.Get64(list, at+1))
		greater, fits := number.AddShort(sum, n)
		if !fits {
			break
		}
		count, sum, least, most = count+1, greater, min(least, n), max(most, n)
		e.next += number.ShortSize
	}
	*w = wholes{count, sum, least, most}
	return taken
}

// skipLosers passes over the inputs that are null, or whose whole number ranks behind that of the last pick.
func (c *picksCell) skipLosers(list []byte, events []event) (taken int) {
	last := &c.picks[c.keep-1].by
	bar, isWhole := last.number.Int64()
	if !isWhole || last.isText {
		return 0
	}
	for greatest := c.function == Greatest; taken < len(events); taken++ {
		e := &events[taken]
		at := int(e.next)
		if at < int(e.end) && word.Get8(list, at) == tagNone {
			e.next++
			continue
		}
		json := at + number.ShortSize + 4
		if json > int(e.end) || word.Get8(list, at) != number.TagShort {
			break
		}
		n, end := int64(word.Get64(list, at+1)), json+int(word.Get32(list, json-4))
		if n == bar || (n > bar) == greatest || end > int(e.end) {
			break
		}
		e.next = uint32(end)
	}
	return taken
}

// takeKeys adds the inputs that are texts to s.keys. It passes over those that are null, and over most that it has already.
func (s *scratch) takeKeys(events []event) (taken int) {
	list, keys := s.list, s.keys
	for ; taken < len(events); taken++ {
		e := &events[taken]
		at := int(e.next)
		if at < int(e.end) && word.Get8(list, at) == tagNone {
			e.next++
			continue
		}
		text := at + 1 + 4
		if text > int(e.end) || word.Get8(list, at) != tagText {
			break
		}
		size := int(word.Get32(list, at+1))
		if text+size > int(e.end) || text+8 > len(list) {
			break
		}
		e.next = uint32(text + size)
		head := headOf(word.Get64(list, text), size)
		recent := &s.recent[head*0x9e3779b97f4a7c15>>(64-recentBits)]
		if i := int(*recent); i < len(keys) && keys[i].head == head && int(keys[i].size) == size &&
			(size <= 8 || bytes.Equal(s.text(&keys[i]), list[text:text+size])) {
			continue
		}
		*recent, keys = uint32(len(keys)), append(keys, addedKey{head, uint32(text), uint32(size)})
	}
	s.keys = keys
	return taken
}
