package table

import (
	"hash/maphash"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/sdk/field"
)

// prefetcher finds the rows whose keys are fields of the payload, so that most records go through the plugin only once. It changes no
// answer, because a plugin ignores the rows that it does not need. docs/performance.md has what it gains.
type prefetcher struct {
	payload field.Reader
	keys    []keyField
	touched byte // keeps the compiler from dropping the reads
}

type keyField struct {
	*field.Value
	name  []byte
	table Table
	found [prefetchRecords][]byte // in each of the current records, or nil
}

func newPrefetcher(tables Set, uses []abi.Lookup) *prefetcher {
	p := new(prefetcher)
	for _, use := range uses {
		if t := tables[string(use.Table)]; t != nil && len(use.Key) > 0 && len(p.keys) < limit.PipelineTables {
			p.keys = append(p.keys, keyField{Value: p.payload.Field(string(use.Key)), name: use.Table, table: t})
		}
	}
	return p
}

// prefetchRecords is how many records have their rows read from memory together.
const prefetchRecords = 32

// addRows gives each record the rows that it is likely to need. It appends them all to a buffer, and returns that.
func (p *prefetcher) addRows(records []pendingRecord, rows []byte) []byte {
	if len(p.keys) == 0 {
		return rows
	}
	for some := range slices.Chunk(records, prefetchRecords) {
		p.readKeys(some)
		for i := range some {
			from := len(rows)
			for j := range p.keys {
				if k := &p.keys[j]; k.found[i] != nil {
					rows = appendRow(rows, k.table, abi.Lookup{Table: k.name, Key: k.found[i]}, some[i].arrival)
				}
			}
			some[i].rows = rows[from:len(rows):len(rows)]
		}
	}
	return rows
}

func (p *prefetcher) readKeys(records []pendingRecord) {
	for i := range records {
		readable := p.payload.Read(records[i].payload) == nil
		for j := range p.keys {
			k := &p.keys[j]
			k.found[i] = nil
			if !readable {
				continue
			}
			if key, plain := k.Plain(); plain && len(key) <= limit.RowKeyBytes {
				k.found[i] = key
			}
		}
	}
	for j := range p.keys {
		if file, ok := p.keys[j].table.(*File); ok {
			p.touched += file.touch(p.keys[j].found[:len(records)])
		}
	}
}

// touch reads the rows of some keys, in loops in which the processor waits for many cache misses at once.
func (f *File) touch(keys [][]byte) (sum byte) {
	var at [prefetchRecords]uint32
	for i, key := range keys {
		at[i] = uint32(maphash.Bytes(seed, key)) & uint32(len(f.slots)-1)
	}
	for i := range keys {
		at[i] = f.slots[at[i]].row
	}
	for i := range keys {
		sum += f.stored[at[i]] + f.stored[min(int(at[i])+48, len(f.stored)-1)]
	}
	return sum
}
