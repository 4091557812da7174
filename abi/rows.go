package abi

// Lookup asks for the row of a table.
type Lookup struct {
	Table, Key []byte
}

// Append adds l to dst as one frame.
func (l *Lookup) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(AppendFrame(AppendFrame(dst, l.Table), l.Key), mark)
}

// Decode reads l from a frame's contents.
func (l *Lookup) Decode(b []byte) bool {
	table := fieldEnd(b, 0)
	key := fieldEnd(b, table)
	if key > int64(len(b)) {
		return false
	}
	l.Table, l.Key = fieldContents(b, 0, table), fieldContents(b, table, key)
	return true
}

// Row answers a [Lookup].
type Row struct {
	Table, Key []byte
	JSON       []byte // empty if the table has no such row
	// Fault says why the row cannot be used, and rejects a record that needs it. It is left off the wire when empty.
	Fault []byte
}

// Append adds r to dst as one frame.
func (r *Row) Append(dst []byte) []byte {
	dst, mark := Begin(dst)
	return End(appendOptional(AppendFrame(AppendFrame(AppendFrame(dst, r.Table), r.Key), r.JSON), r.Fault), mark)
}

// Decode reads r from a frame's contents.
func (r *Row) Decode(b []byte) bool {
	table := fieldEnd(b, 0)
	key := fieldEnd(b, table)
	json := fieldEnd(b, key)
	if json > int64(len(b)) {
		return false
	}
	r.Table, r.Key, r.JSON = fieldContents(b, 0, table), fieldContents(b, table, key), fieldContents(b, key, json)
	r.Fault, _, _ = Next(b[json:])
	return true
}
