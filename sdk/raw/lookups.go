package raw

import (
	"errors"

	"github.com/wasmark/wasmark/abi"
)

// Lookups finds the rows of tables for Extract.
//
// A plugin cannot call the host. So a record first comes without its rows, Extract says which it lacks, and the host sends the record
// again with them. Call Start at the beginning of Extract, and return through Finish.
type Lookups struct {
	rows    []byte
	index   map[[2]string]abi.Row // of many rows
	missing missingRowsError
	fault   error
}

// missingRowsError is a list of Lookup frames. As an error, it becomes the reply that asks for them.
type missingRowsError struct{ list []byte }

func (*missingRowsError) Error() string { return "the record lacks rows" }

// Rows of more than so many bytes are indexed, so that many lookups in one record do not take quadratic time.
const indexedRowBytes = 4 << 10

// Start begins a record.
func (l *Lookups) Start(r *abi.Record) {
	l.rows, l.index, l.missing.list, l.fault = r.Rows, nil, l.missing.list[:0], nil
	if len(l.rows) <= indexedRowBytes {
		return
	}
	l.index = map[[2]string]abi.Row{}
	var row abi.Row
	for frame, rest, ok := abi.Next(l.rows); ok && row.Decode(frame); frame, rest, ok = abi.Next(rest) {
		l.index[[2]string{string(row.Table), string(row.Key)}] = row
	}
}

// Find returns the JSON of a row, or nil if the table has no such row. It also returns nil for a row that the record lacks so far.
// Go on all the same, so that the host learns of all such rows at once.
func (l *Lookups) Find(table string, key []byte) []byte {
	row, found := l.find(table, key)
	switch {
	case !found:
		list, mark := abi.Begin(l.missing.list)
		l.missing.list = abi.End(abi.AppendFrame(abi.AppendFrame(list, table), key), mark)
	case len(row.Fault) > 0 && l.fault == nil:
		l.fault = errors.New(string(row.Fault))
	case len(row.JSON) > 0:
		return row.JSON
	}
	return nil
}

func (l *Lookups) find(table string, key []byte) (row abi.Row, found bool) {
	if l.index != nil {
		row, found = l.index[[2]string{table, string(key)}]
		return row, found
	}
	for frame, rest, ok := abi.Next(l.rows); ok && row.Decode(frame); frame, rest, ok = abi.Next(rest) {
		if string(row.Key) == string(key) && string(row.Table) == table {
			return row, true
		}
	}
	return row, false
}

// Incomplete reports whether the record lacks a row, so that whatever Extract gives for it is of no use.
func (l *Lookups) Incomplete() bool { return len(l.missing.list) > 0 }

// Finish returns what Extract has to return, given its own error or nil.
func (l *Lookups) Finish(err error) error {
	switch {
	case l.Incomplete():
		return &l.missing
	case l.fault != nil:
		return l.fault
	}
	return err
}
