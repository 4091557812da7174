package aggregate

import (
	"errors"
	"math"
	"math/bits"
	"strconv"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
)

// MaxSetBytes bounds the values that an exact aggregate keeps for one window. Each call copies them in and out of an instance,
// which has 64 MiB by default.
const MaxSetBytes = 8 << 20

// storeExact stores the values of an exact aggregate. instead is the approximate one that has no limit.
func storeExact(dst []byte, values *set, text, instead string) ([]byte, error) {
	var fits bool
	if !values.counted && values.held == nil && len(values.runs) <= 1 {
		dst, fits = values.storeUnion(dst, MaxSetBytes)
	} else {
		dst, fits = values.store(dst, MaxSetBytes)
	}
	if !fits {
		return nil, errors.New(text + " has more than " + strconv.Itoa(MaxSetBytes>>20) + " MiB of different values in one window: use " +
			instead + ", or shorter windows")
	}
	return dst, nil
}

type distinctCell struct {
	text   string
	values set
}

func (c *distinctCell) add(r *reader, _ *abi.Value) { c.values.add(r, r.text()) }
func (c *distinctCell) merge(r *reader)             { c.values.merge(r) }
func (c *distinctCell) reset()                      { c.values.reset() }

func (c *distinctCell) store(dst []byte) ([]byte, error) {
	return storeExact(dst, &c.values, c.text, "approx_count_distinct")
}

func (c *distinctCell) result(o *Output) *expr.Value {
	return o.out.SetNumber(number.Int(int64(c.values.size)))
}

const (
	indexBits     = 14
	registerCount = 1 << indexBits // for a standard error of 1.04/√registerCount, or 0.8%
	hashSize      = 8
	maxHashes     = 1800 // as a set they then take about as much room as the registers
)

// hash is FNV-1a, followed by the mixing step of SplitMix64, because FNV alone spreads the last bytes of a text badly.
// Checkpoints hold what it gives.
func hash(text []byte) uint64 {
	h := uint64(0xcbf29ce484222325)
	for _, c := range text {
		h = (h ^ uint64(c)) * 0x100000001b3
	}
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// approxDistinctCell is a set of hashes up to maxHashes, and a HyperLogLog beyond. Either depends only on which values there were.
type approxDistinctCell struct {
	hashes    set
	registers []byte // nil until some are merged in, or the set overflows
}

func (c *approxDistinctCell) add(r *reader, _ *abi.Value) {
	switch h := r.text(); {
	case len(h) != hashSize:
		r.failed = true
	case c.registers != nil:
		c.note(h)
	default:
		c.hashes.add(r, h)
	}
}

// note puts a hash in the registers. Its first bits choose one, which keeps the longest run of zeros that came after them, plus 1.
func (c *approxDistinctCell) note(hash []byte) {
	h := le.Uint64(hash)
	register := &c.registers[h>>(64-indexBits)]
	*register = max(*register, byte(1+min(bits.LeadingZeros64(h<<indexBits), 64-indexBits)))
}

func (c *approxDistinctCell) merge(r *reader) {
	if !r.take(tagRegisters) {
		c.hashes.merge(r)
		return
	}
	others := r.next(registerCount)
	if c.registers == nil {
		c.registers = append(c.registers, others...)
		return
	}
	for i, other := range others {
		c.registers[i] = max(c.registers[i], other)
	}
}

func (c *approxDistinctCell) store(dst []byte) ([]byte, error) {
	if c.registers == nil {
		if out, fits := c.hashes.store(dst, maxHashes*(1+hashSize)); fits {
			return out, nil
		}
		c.registers = make([]byte, registerCount)
	}
	for h := range c.hashes.all() {
		c.note(h)
	}
	return append(append(dst, tagRegisters), c.registers...), nil
}

func (c *approxDistinctCell) result(o *Output) *expr.Value {
	if c.registers == nil {
		return o.out.SetNumber(number.Int(int64(c.hashes.size)))
	}
	return o.out.SetNumber(number.Int(max(int64(math.Round(estimate(c.registers))), maxHashes+1)))
}

// estimate is Otmar Ertl's improved estimator (2017), which has no bias to correct for at small counts.
func estimate(registers []byte) float64 {
	var histogram [256]int
	for _, register := range registers {
		histogram[register]++
	}
	var weighted float64
	for length := 64 - indexBits + 1; length > 0; length-- {
		weighted = (weighted + float64(histogram[length])) / 2
	}
	empty := float64(histogram[0]) / registerCount
	sigma := empty
	for factor := 1.0; empty > 1e-12 && empty < 1; factor *= 2 {
		empty *= empty
		sigma += float64(empty * factor)
	}
	return registerCount * registerCount / (2 * math.Ln2) / (weighted + float64(registerCount*sigma))
}

func (c *approxDistinctCell) reset() {
	c.hashes.reset()
	c.registers = nil
}
