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
	index   map[[2]string][]byte // of many rows: the fields after the key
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
	l.index = map[[2]string][]byte{}
	for row, rest, ok := abi.Next(l.rows); ok; row, rest, ok = abi.Next(rest) {
		table, fields, _ := abi.Next(row)
		key, fields, _ := abi.Next(fields)
		l.index[[2]string{string(table), string(key)}] = fields
	}
}

// Find returns the JSON of a row, or nil if the table has no such row. It also returns nil for a row that the record lacks so far.
// Go on all the same, so that the host learns of all such rows at once.
func (l *Lookups) Find(table string, key []byte) []byte {
	json, rest, found := abi.Next(l.find(table, key))
	switch fault, _, _ := abi.Next(rest); {
	case !found:
		list, mark := abi.Begin(l.missing.list)
		l.missing.list = abi.End(abi.AppendFrame(abi.AppendFrame(list, table), key), mark)
	case len(fault) > 0 && l.fault == nil:
		l.fault = errors.New(string(fault))
	case len(json) > 0:
		return json
	}
	return nil
}

// find returns the fields of an [abi.Row] that follow its key, or nil.
func (l *Lookups) find(table string, key []byte) []byte {
	if l.index != nil {
		return l.index[[2]string{table, string(key)}]
	}
	for row, rest, ok := abi.Next(l.rows); ok; row, rest, ok = abi.Next(rest) {
		rowTable, fields, _ := abi.Next(row)
		if rowKey, fields, _ := abi.Next(fields); string(rowKey) == string(key) && string(rowTable) == table {
			return fields
		}
	}
	return nil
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
