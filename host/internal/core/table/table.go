// Package table holds the tables in which plugins look up rows, and hands a plugin the rows that each record asks for.
package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"math/bits"
	"strings"
)

// Table gives rows by key. It is safe for concurrent use.
type Table interface {
	// Row returns the row that a record which arrives at a time sees.
	Row(key []byte, arrival int64) Row
}

// Row is a row of a table. The zero value stands for one that does not exist.
type Row struct {
	JSON  string
	Fault string // why it cannot be used
}

// Set is a pipeline's tables, by name.
type Set map[string]Table

// File is a table that never changes. It indexes its stored form, so that the garbage collector has no pointers to follow.
type File struct {
	stored string
	slots  []slot // open addressing; a power of two, at most half full
	rows   int
}

type slot struct{ hash, row uint32 } // row is an offset in the stored form, and 0 in an empty slot

var seed = maphash.MakeSeed()

// The stored form of a file is a magic word with its version, and then the key and the JSON of each row, both after their size as a varint.
const fileMagic = "WMTB\x01"

// AppendRow adds a row to the stored form of a file, which starts as nil.
func AppendRow(stored, key, json []byte) []byte {
	if stored == nil {
		stored = []byte(fileMagic)
	}
	stored = append(binary.AppendUvarint(stored, uint64(len(key))), key...)
	return append(binary.AppendUvarint(stored, uint64(len(json))), json...)
}

// NewFile returns the table in a stored form. It fails if two rows have one key.
func NewFile(stored []byte) (*File, error) {
	f := &File{stored: string(stored)}
	if !strings.HasPrefix(f.stored, fileMagic) {
		return nil, errors.New("the table is damaged, or from a newer Wasmark")
	}
	var rows []slot
	for at := len(fileMagic); at < len(stored); {
		key, _, next := f.rowAt(at)
		if next > len(stored) {
			return nil, errors.New("the table is damaged")
		}
		rows, at = append(rows, slot{uint32(maphash.String(seed, key)), uint32(at)}), next
	}
	f.rows, f.slots = len(rows), make([]slot, 2<<bits.Len(uint(len(rows))))
	mask := uint32(len(f.slots) - 1)
	for _, row := range rows {
		i := row.hash & mask
		for ; f.slots[i].row != 0; i = (i + 1) & mask {
			if f.slots[i].hash == row.hash && f.keyOf(f.slots[i]) == f.keyOf(row) {
				return nil, fmt.Errorf("two rows have the key %.128q; remove one, or choose another key", f.keyOf(row))
			}
		}
		f.slots[i] = row
	}
	return f, nil
}

func (f *File) keyOf(s slot) string {
	key, _, _ := f.rowAt(int(s.row))
	return key
}

// rowAt returns the row at an offset, and the offset of the next. That lies past the end if the row is cut short.
func (f *File) rowAt(at int) (key, json string, next int) {
	var fields [2]string
	for i := range fields {
		size, n := binary.Uvarint([]byte(f.stored[at:min(at+binary.MaxVarintLen32, len(f.stored))]))
		if n <= 0 || size > uint64(len(f.stored)-at-n) {
			return "", "", len(f.stored) + 1
		}
		fields[i], at = f.stored[at+n:][:size], at+n+int(size)
	}
	return fields[0], fields[1], at
}

// Row is as for a [Table].
func (f *File) Row(key []byte, _ int64) Row {
	hash, mask := uint32(maphash.Bytes(seed, key)), uint32(len(f.slots)-1)
	for i := hash & mask; f.slots[i].row != 0; i = (i + 1) & mask {
		if f.slots[i].hash != hash {
			continue
		}
		if found, json, _ := f.rowAt(int(f.slots[i].row)); found == string(key) {
			return Row{JSON: json}
		}
	}
	return Row{}
}

// Len returns the number of rows.
func (f *File) Len() int { return f.rows }

// Bytes returns the memory that the table takes.
func (f *File) Bytes() int64 { return int64(len(f.stored) + 8*len(f.slots)) }
