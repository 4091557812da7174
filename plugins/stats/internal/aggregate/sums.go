package aggregate

import (
	"math"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// sumCell serves sum, and count as a sum of ones.
type sumCell struct{ total number.Total }

func (c *sumCell) add(r *reader, _ *abi.Value) { c.total.Add(r.number()) }

func (c *sumCell) merge(r *reader) {
	if r.take(tagFloats) {
		floats, lost := r.float(), r.float()
		c.total.Lost += lost
		c.total.AddFloat(floats)
	}
	c.total.Add(r.number())
}

func (c *sumCell) store(dst []byte) ([]byte, error) {
	if math.IsInf(c.total.Floats, 0) {
		c.total.Lost = math.NaN() // as merge would make it, so that storing a cell twice gives the same bytes as storing it once
	}
	if c.total.HasFloats() {
		dst = appendFloat(appendFloat(append(dst, tagFloats), c.total.Floats), c.total.Lost)
	}
	return c.total.Decimals().Append(dst), nil
}

func (c *sumCell) result(o *Output) *expr.Value { return o.out.SetNumber(c.total.Sum()) }
func (c *sumCell) reset()                       { c.total.Reset() }

type avgCell struct {
	count int64
	sum   sumCell
}

func (c *avgCell) add(r *reader, _ *abi.Value) {
	c.count++
	c.sum.total.Add(r.number())
}

func (c *avgCell) merge(r *reader) {
	r.expect(number.TagShort)
	c.count += int64(r.word())
	c.sum.merge(r)
}

func (c *avgCell) store(dst []byte) ([]byte, error) {
	return c.sum.store(number.Int(c.count).Append(dst))
}

func (c *avgCell) result(o *Output) *expr.Value {
	return o.out.SetNumber(number.Divide(c.sum.total.Sum(), number.Int(c.count)))
}

func (c *avgCell) reset() {
	c.count = 0
	c.sum.reset()
}

type stddevCell struct {
	count   uint64
	mean    float64
	squares float64 // of the distances from the mean
}

func (c *stddevCell) add(r *reader, _ *abi.Value) { c.join(1, r.number().Float64(), 0) }

func (c *stddevCell) merge(r *reader) {
	r.expect(tagState)
	c.join(r.word(), r.float(), r.float())
}

// join adds a count of values with the given mean and squares, after Chan, Golub and LeVeque.
// The conversions keep a compiler from fusing operations.
func (c *stddevCell) join(count uint64, mean, squares float64) {
	if c.count == 0 {
		*c = stddevCell{count, mean, squares}
		return
	}
	before := float64(c.count)
	c.count += count
	delta, share := mean-c.mean, float64(count)/float64(c.count)
	c.mean += float64(delta * share)
	c.squares += squares + float64(delta*before*share*delta)
}

func (c *stddevCell) store(dst []byte) ([]byte, error) {
	return appendFloat(appendFloat(le.AppendUint64(append(dst, tagState), c.count), c.mean), c.squares), nil
}

func (c *stddevCell) result(o *Output) *expr.Value {
	if c.count < 2 {
		return expr.NullValue()
	}
	return o.out.SetNumber(number.Float(math.Sqrt(c.squares / float64(c.count-1))))
}

func (c *stddevCell) reset() { *c = stddevCell{} }
