package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/wasmark/wasmark/abi"
)

// cell is the state of one aggregate. An accumulator is the stored cells of
// all aggregates, in the config's order:
//
//	count        n
//	count(F)     n, total, to which each value adds 0
//	sum          total
//	avg          n, total
//	stddev       n, mean, squares
//	min, max     a number, or tagNone
//	first, last  n, then n times: time, ordinal, a number, a frame of JSON
//	top          the same
//
// A total is tagNone or the number that the integers sum to, after tagFloats
// and two floats if there were others. Plain fields take eight bytes,
// little-endian. Checkpoints hold these bytes: a change needs a new fingerprint.
//
// Storing a cell loses nothing, so it does not matter how values are split over calls.
type cell struct {
	function function
	// While a cell is not rich, it is all in n and quick. Otherwise quick is
	// only what a sum has yet to settle.
	rich  bool
	n     uint64 // for sum, min and max, only whether it is zero
	quick int64

	number    number  // the integers' sum, or the least or greatest value
	sum, lost float64 // the other numbers' sum, and what rounding took from it
	mean      float64
	squares   float64 // of the distances from the mean

	picks []pick // the best first
}

const tagFloats = 4

// pick is a value that first, last or top holds on to.
type pick struct {
	time    int64
	ordinal uint64
	by      number
	json    []byte
}

// cursor reads a value or an accumulator. Past the end it gives zeros, and short is set.
type cursor struct {
	bytes []byte
	i     int
	short bool
}

func (r *cursor) tag() byte {
	if r.i >= len(r.bytes) {
		r.short = true
		return tagNone
	}
	r.i++
	return r.bytes[r.i-1]
}

func (r *cursor) word() uint64 {
	if r.i+8 > len(r.bytes) {
		r.short = true
		return 0
	}
	r.i += 8
	return le.Uint64(r.bytes[r.i-8:])
}

func (r *cursor) float() float64 { return math.Float64frombits(r.word()) }

func (r *cursor) frame() []byte {
	frame, rest, ok := abi.Next(r.bytes[r.i:])
	r.i, r.short = len(r.bytes)-len(rest), r.short || !ok
	return frame
}

// number reads what follows tag into n, and reports whether there was a number.
func (r *cursor) number(tag byte, n *number) bool {
	switch tag {
	case tagInt:
		n.whole, n.float = widen(int64(r.word())), 0
	case tagFloat:
		n.whole, n.float = integer{}, r.float()
	case tagWide:
		n.whole, n.float = integer{r.word(), r.word(), r.word()}, 0
	default:
		r.short = r.short || tag != tagNone
		return false
	}
	return true
}

func (c *cell) reset() {
	c.rich, c.quick = false, 0
	c.n, c.number, c.sum, c.lost, c.mean, c.squares = 0, number{}, 0, 0, 0, 0
	c.picks = c.picks[:0]
}

// settle makes the cell rich, which the other methods need.
func (c *cell) settle() {
	c.number.whole = c.number.whole.plus(widen(c.quick))
	c.rich, c.quick = true, 0
}

func (c *cell) load(f function, r *cursor) {
	c.reset()
	switch f {
	case countAll:
		c.n = r.word()
	case countOf, avgOf:
		c.n = r.word()
		c.loadTotal(r)
	case sumOf, minOf, maxOf:
		if c.loadTotal(r) {
			c.n = 1
		}
	case stddevOf:
		c.n, c.mean, c.squares = r.word(), r.float(), r.float()
	case firstOf, lastOf, topOf:
		for n := r.word(); n > 0 && !r.short; n-- {
			p := pick{time: int64(r.word()), ordinal: r.word()}
			r.number(r.tag(), &p.by)
			p.json = r.frame()
			c.picks = append(c.picks, p)
		}
	}
}

func (c *cell) loadTotal(r *cursor) bool {
	tag := r.tag()
	if tag == tagFloats {
		c.sum, c.lost, tag = r.float(), r.float(), r.tag()
	}
	return r.number(tag, &c.number)
}

func (c *cell) store(f function, dst []byte) []byte {
	switch f {
	case countAll:
		return le.AppendUint64(dst, c.n)
	case stddevOf:
		return le.AppendUint64(le.AppendUint64(le.AppendUint64(dst, c.n), floatBits(c.mean)), floatBits(c.squares))
	case firstOf, lastOf, topOf:
		dst = le.AppendUint64(dst, uint64(len(c.picks)))
		for i := range c.picks {
			p := &c.picks[i]
			dst = le.AppendUint64(le.AppendUint64(dst, uint64(p.time)), p.ordinal)
			dst = abi.AppendFrame(p.by.append(dst), p.json)
		}
		return dst
	case countOf, avgOf:
		dst = le.AppendUint64(dst, c.n)
	case sumOf, minOf, maxOf:
	}
	if c.n == 0 {
		return append(dst, tagNone)
	}
	if c.hasFloats() {
		dst = le.AppendUint64(appendTagged(dst, tagFloats, floatBits(c.sum)), floatBits(c.lost))
	}
	return c.number.append(dst)
}

// floatBits gives every NaN the same bits, which Wasm leaves to the processor.
func floatBits(f float64) uint64 {
	if math.IsNaN(f) {
		f = math.NaN()
	}
	return math.Float64bits(f)
}

func (c *cell) hasFloats() bool { return c.sum != 0 || c.lost != 0 }

// addFloat is a step of Neumaier's compensated sum.
func addFloat(sum, lost, x float64) (float64, float64) {
	next := sum + x
	if math.Abs(sum) < math.Abs(x) {
		sum, x = x, sum
	}
	return next, lost + ((sum - next) + x)
}

func (c *cell) total() float64 {
	sum, lost := addFloat(c.sum, c.lost, c.number.whole.float())
	return sum + lost
}

// addSpread joins n values with the given mean and squares, after Chan, Golub
// and LeVeque. The conversions keep a compiler from fusing operations.
func (c *cell) addSpread(n uint64, mean, squares float64) {
	before := float64(c.n)
	c.n += n
	delta, share := mean-c.mean, float64(n)/float64(c.n)
	c.mean += float64(delta * share)
	c.squares += squares + float64(delta*before*share*delta)
}

func (c *cell) addExtreme(f function, n *number) {
	if order := n.compare(&c.number); c.n == 0 || f == minOf && order < 0 || f == maxOf && order > 0 {
		c.n, c.number = 1, *n
	}
}

func (c *cell) addPick(a *aggregate, p *pick) {
	i := len(c.picks)
	if i == a.keep && !p.beats(a.function, &c.picks[i-1]) {
		return
	}
	for from := 0; from < i; {
		if mid := (from + i) / 2; p.beats(a.function, &c.picks[mid]) {
			i = mid
		} else {
			from = mid + 1
		}
	}
	c.picks = slices.Insert(c.picks[:min(len(c.picks), a.keep-1)], i, *p)
}

func (p *pick) beats(f function, o *pick) bool {
	if f == topOf {
		if order := p.by.compare(&o.by); order != 0 {
			return order > 0
		}
	}
	order := cmp.Or(cmp.Compare(p.time, o.time), cmp.Compare(p.ordinal, o.ordinal))
	if f == lastOf {
		return order >= 0
	}
	return order < 0
}

// add takes the aggregate's part of an event's value from r.
func (c *cell) add(a *aggregate, time int64, ordinal uint64, r *cursor) {
	var n number
	if !r.number(r.tag(), &n) {
		return
	}
	switch a.function {
	case countAll, countOf:
		c.n++
	case sumOf, avgOf:
		c.n++
		if n.float != 0 {
			c.sum, c.lost = addFloat(c.sum, c.lost, n.float)
		} else {
			c.number.whole = c.number.whole.plus(n.whole)
		}
	case stddevOf:
		c.addSpread(1, n.approximate(), 0)
	case minOf, maxOf:
		c.addExtreme(a.function, &n)
	case firstOf, lastOf, topOf:
		c.addPick(a, &pick{time, ordinal, n, r.frame()})
	}
}

func (c *cell) merge(a *aggregate, o *cell) {
	if o.n == 0 && len(o.picks) == 0 {
		return
	}
	switch a.function {
	case countAll, countOf:
		c.n += o.n
	case sumOf, avgOf:
		c.n += o.n
		c.number.whole = c.number.whole.plus(o.number.whole)
		if o.hasFloats() {
			c.sum, c.lost = addFloat(c.sum, c.lost+o.lost, o.sum)
		}
	case stddevOf:
		c.addSpread(o.n, o.mean, o.squares)
	case minOf, maxOf:
		c.addExtreme(a.function, &o.number)
	case firstOf, lastOf, topOf:
		for i := range o.picks {
			c.addPick(a, &o.picks[i])
		}
	}
}
