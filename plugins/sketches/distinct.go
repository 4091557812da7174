package main

import (
	"hash/fnv"
	"math"
	"math/bits"
	"slices"
)

const (
	indexBits      = 12
	registers      = 1 << indexBits // for a standard error of 1.04/√registers, or 1.6%
	maxExactHashes = 400            // this many hashes take about as much memory as the registers
)

// distinct counts distinct values. It keeps a sorted set of their hashes while they are few, and then becomes a HyperLogLog.
// In both forms it depends only on the set of values, and not on their order.
type distinct struct {
	hashes []uint64
	ranks  []byte // the HyperLogLog's registers, or nil while hashes is in use
}

// hash applies MurmurHash3's finaliser to FNV. The high bits choose the register, and in FNV alone they hardly depend on a
// text's last bytes.
func hash(text []byte) uint64 {
	f := fnv.New64a()
	f.Write(text)
	h := f.Sum64()
	h = (h ^ h>>33) * 0xff51afd7ed558ccd
	h = (h ^ h>>33) * 0xc4ceb9fe1a85ec53
	return h ^ h>>33
}

func (d *distinct) add(h uint64) {
	if d.ranks != nil {
		i, rank := h>>(64-indexBits), bits.LeadingZeros64(h<<indexBits|1<<(indexBits-1))+1
		d.ranks[i] = max(d.ranks[i], byte(rank))
	} else if i, found := slices.BinarySearch(d.hashes, h); !found {
		d.hashes = slices.Insert(d.hashes, i, h)
		if len(d.hashes) > maxExactHashes {
			d.merge(distinct{ranks: make([]byte, registers)})
		}
	}
}

func (d *distinct) merge(other distinct) {
	if d.ranks == nil && other.ranks != nil {
		*d, other = other, *d
	}
	for i, rank := range other.ranks {
		d.ranks[i] = max(d.ranks[i], rank)
	}
	for _, h := range other.hashes {
		d.add(h)
	}
}

// estimate returns the number of distinct values. It corrects for empty registers with Ertl's series, which needs no table of biases.
func (d *distinct) estimate() float64 {
	if d.ranks == nil {
		return float64(len(d.hashes))
	}
	var empty, sum float64
	for _, rank := range d.ranks {
		if rank == 0 {
			empty++
		} else {
			sum += math.Ldexp(1, -int(rank))
		}
	}
	sum += empty
	for x, weight := empty/registers, float64(registers); x > 1e-9; weight *= 2 {
		x *= x
		sum += x * weight
	}
	return registers * registers / (2 * math.Ln2 * sum)
}
