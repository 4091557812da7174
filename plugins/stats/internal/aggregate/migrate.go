package aggregate

import (
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// AppendRearranged appends the loaded accumulator for another list. from has, for each aggregate of that list, its index in this
// one, or -1 if it is new.
func (l *List) AppendRearranged(dst []byte, from []int) (_ []byte, err error) {
	for _, index := range from {
		if index < 0 {
			dst = append(dst, tagUnknown)
			continue
		}
		dst, err = l.members[index].store(dst)
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// The first release stored a cell for each entry of aggregates, even if two were the same. Its plain fields take 8 bytes.
//
//	count             n
//	count(F), avg     n, total
//	sum               total
//	stddev            n, mean, squares
//	min, max          a number
//	first, last, top  n, then n times: time, ordinal, a number, a frame of JSON
//
// A total is the number that the whole values sum to, after releasedFloats and two floats if there were others.
// A number is tagNone for no value, or one of these tags and what it names.
const (
	releasedInt64  = 1
	releasedFloat  = 2
	releasedInt192 = 3
	releasedFloats = 4
)

// releasedSumDigits is how many digits of a sum of floats are kept. Those after them are the noise of rounding each value to
// a float, which would stay in an exact sum for good.
const releasedSumDigits = 15

// LoadReleased is Load for an accumulator of the first release. entries has the index of the aggregate for each of its cells.
func (l *List) LoadReleased(accumulator []byte, entries []int) error {
	r := &l.reader
	r.start(accumulator)
	for _, index := range entries {
		m := &l.members[index]
		m.cell.reset()
		m.filled = len(accumulator) > 0 && m.loadReleased(r)
	}
	if !r.done() {
		return errMalformed
	}
	return nil
}

// loadReleased reports whether the cell has any value.
func (m *member) loadReleased(r *reader) (filled bool) {
	switch c := m.cell.(type) {
	case *sumCell:
		if m.Function == Sum {
			return r.releasedTotal(&c.total)
		}
		count := int64(r.word())
		if m.Function == Count {
			r.releasedTotal(new(number.Total))
		}
		c.total.Add(number.Int(count))
		return count > 0
	case *avgCell:
		c.count = int64(r.word())
		return r.releasedTotal(&c.sum.total)
	case *stddevCell:
		c.join(r.word(), r.float(), r.float())
		return c.count > 0
	case *extremeCell:
		c.value.number, c.value.found = r.releasedNumber()
		return c.value.found
	case *picksCell:
		for count := r.word(); count > 0 && !r.failed; count-- {
			p := pick{time: int64(r.word()), ordinal: r.word()}
			p.by.number, _ = r.releasedNumber()
			p.json = expr.AppendOneLine(nil, r.frame())
			c.offer(&p)
		}
		return len(c.picks) > 0
	}
	return false
}

func (r *reader) releasedTotal(total *number.Total) (found bool) {
	if r.take(releasedFloats) {
		total.Add(number.Significant(r.float()+r.float(), releasedSumDigits))
	}
	whole, found := r.releasedNumber()
	total.Add(whole)
	return found
}

func (r *reader) releasedNumber() (n number.Number, found bool) {
	switch {
	case r.take(releasedInt64):
		return number.Int(int64(r.word())), true
	case r.take(releasedFloat):
		return number.Significant(r.float(), -1), true
	case r.take(releasedInt192):
		return number.FromWords(r.word(), r.word(), r.word()), true
	}
	r.expect(tagNone)
	return n, false
}
