package aggregate

import (
	"bytes"
	"cmp"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// rank is a number or a text. Ranks have a total order, with the numbers first, so it does not matter which is seen first.
type rank struct {
	isText bool
	number number.Number
	text   []byte
}

func (r *reader) rank() rank {
	if r.take(tagText) {
		return rank{isText: true, text: r.frame()}
	}
	return rank{number: r.number()}
}

func (a *rank) append(dst []byte) []byte {
	if a.isText {
		return abi.AppendFrame(append(dst, tagText), a.text)
	}
	return a.number.Append(dst)
}

func (a *rank) compare(b *rank) int {
	switch {
	case a.isText && b.isText:
		return bytes.Compare(a.text, b.text)
	case a.isText:
		return 1
	case b.isText:
		return -1
	}
	return number.Order(a.number, b.number)
}

func (a *rank) value(out *expr.Value) *expr.Value {
	if a.isText {
		return out.SetText(a.text)
	}
	return out.SetNumber(a.number)
}

// extremeCell serves min and max. It keeps the missing words apart, because they count only among texts.
type extremeCell struct {
	sign        int // -1 for min
	value, word best
}

type best struct {
	rank
	found bool
}

func (b *best) offer(r rank, sign int) {
	if !b.found || r.compare(&b.rank) == sign {
		b.rank, b.found = r, true
	}
}

func (c *extremeCell) add(r *reader, _ *abi.Value) {
	if !c.takeWord(r) {
		c.value.offer(r.rank(), c.sign)
	}
}

func (c *extremeCell) merge(r *reader) {
	if !c.takeWord(r) || !r.take(tagNone) {
		c.value.offer(r.rank(), c.sign)
	}
}

func (c *extremeCell) takeWord(r *reader) bool {
	found := r.take(tagWord)
	if found {
		c.word.offer(rank{isText: true, text: r.frame()}, c.sign)
	}
	return found
}

func (c *extremeCell) store(dst []byte) ([]byte, error) {
	if c.word.found {
		dst = abi.AppendFrame(append(dst, tagWord), c.word.text)
	}
	if !c.value.found {
		return append(dst, tagNone), nil
	}
	return c.value.append(dst), nil
}

func (c *extremeCell) result(o *Output) *expr.Value {
	if !c.value.found {
		return expr.NullValue()
	}
	result := c.value
	if result.isText && c.word.found {
		result.offer(c.word.rank, c.sign)
	}
	return result.value(&o.out)
}

func (c *extremeCell) reset() { c.value, c.word = best{}, best{} }

// picksCell serves the aggregates that pick events: first, last, min_by, max_by and top.
type picksCell struct {
	function Function
	keep     int
	picks    []pick // the best first
}

type pick struct {
	time    int64
	ordinal uint64
	by      rank
	json    []byte
}

func (c *picksCell) ranked() bool { return c.function == Greatest || c.function == Least }

func (c *picksCell) add(r *reader, e *abi.Value) {
	if !c.ranked() {
		r.expect(tagText)
	}
	c.read(r, e.Time, e.Ordinal)
}

func (c *picksCell) merge(r *reader) {
	r.expect(tagState)
	count := r.count()
	for r.failed = r.failed || count == 0; count > 0 && !r.failed; count-- {
		c.read(r, int64(r.word()), r.word())
	}
}

func (c *picksCell) read(r *reader, time int64, ordinal uint64) {
	p := pick{time: time, ordinal: ordinal}
	if c.ranked() {
		p.by = r.rank()
	}
	p.json = r.frame()
	c.offer(&p)
}

func (c *picksCell) offer(p *pick) {
	low, high := 0, len(c.picks)
	if high > 0 && !c.beats(p, &c.picks[high-1]) {
		low = high
	} else {
		high = max(high-1, 0)
	}
	for low < high {
		if middle := (low + high) / 2; c.beats(p, &c.picks[middle]) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	if low == c.keep {
		return
	}
	if len(c.picks) < c.keep {
		c.picks = append(c.picks, pick{})
	}
	if low+1 < len(c.picks) {
		copy(c.picks[low+1:], c.picks[low:])
	}
	c.picks[low] = *p
}

func (c *picksCell) beats(p, other *pick) bool {
	if c.ranked() {
		if order := p.by.compare(&other.by); order != 0 {
			return (order > 0) == (c.function == Greatest)
		}
	}
	earlier := cmp.Or(cmp.Compare(p.time, other.time), cmp.Compare(p.ordinal, other.ordinal)) < 0
	return earlier != (c.function == Last)
}

func (c *picksCell) store(dst []byte) ([]byte, error) {
	dst = le.AppendUint32(append(dst, tagState), uint32(len(c.picks)))
	for i := range c.picks {
		p := &c.picks[i]
		dst = le.AppendUint64(le.AppendUint64(dst, uint64(p.time)), p.ordinal)
		if c.ranked() {
			dst = p.by.append(dst)
		}
		dst = abi.AppendFrame(dst, p.json)
	}
	return dst, nil
}

func (c *picksCell) result(o *Output) *expr.Value {
	if o.Members[1] == "" {
		return o.read(c.picks[0].json)
	}
	array, separator := o.out.Text[:0], byte('[')
	var by expr.Value
	for i := range c.picks {
		p := &c.picks[i]
		array = append(array, separator, '{')
		if o.Members[0] != "" {
			array = append(append(append(array, o.Members[0]...), p.json...), ',')
		}
		array = append(p.by.value(&by).AppendJSON(append(array, o.Members[1]...)), '}')
		separator = ','
	}
	array = append(array, ']')
	o.out.Kind, o.out.Text = expr.Other, array
	return &o.out
}

// read returns the value of some JSON. It goes through a Reader, as the one member of an object, because that allocates nothing.
func (o *Output) read(json []byte) *expr.Value {
	member := o.reader.Field("")
	o.object = append(append(append(o.object[:0], `{"":`...), json...), '}')
	_ = o.reader.Read(o.object) // extract wrote the JSON, and after a fault the member is missing
	return o.out.SetJSON(member)
}

func (c *picksCell) reset() {
	clear(c.picks)
	c.picks = c.picks[:0]
}
