// Package windowtest has a [window.Disk] in memory, for tests that spill very often or make the disk fail.
package windowtest

import (
	"bytes"
	"slices"
)

// Disk keeps its rows in a sorted list. The zero value is an empty disk.
type Disk struct {
	// Before, if set, is called before each operation. Its error fails the operation.
	Before func() error

	rows []row
	last []byte // what Get has returned
}

type row struct{ key, value []byte }

// Len returns the number of rows.
func (d *Disk) Len() int { return len(d.rows) }

// begin starts an operation. It spoils what Get has returned, to show up a caller that keeps it for too long.
func (d *Disk) begin() error {
	clear(d.last)
	if d.Before == nil {
		return nil
	}
	return d.Before()
}

func (d *Disk) find(key []byte) (index int, found bool) {
	return slices.BinarySearchFunc(d.rows, key, func(r row, key []byte) int { return bytes.Compare(r.key, key) })
}

// Get returns a key's value, or nil.
func (d *Disk) Get(key []byte) ([]byte, error) {
	err := d.begin()
	i, found := d.find(key)
	if err != nil || !found {
		return nil, err
	}
	d.last = bytes.Clone(d.rows[i].value)
	return d.last, nil
}

// Scan yields the rows with from ≤ key < to.
func (d *Disk) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	err := d.begin()
	for i, _ := d.find(from); err == nil && i < len(d.rows) && bytes.Compare(d.rows[i].key, to) < 0; i++ {
		key, value := bytes.Clone(d.rows[i].key), bytes.Clone(d.rows[i].value)
		more := yield(key, value)
		clear(key)
		clear(value)
		if !more {
			break
		}
	}
	return err
}

// Set stores a value.
func (d *Disk) Set(key, value []byte) error {
	if err := d.Delete(key); err != nil {
		return err
	}
	i, _ := d.find(key)
	d.rows = slices.Insert(d.rows, i, row{bytes.Clone(key), bytes.Clone(value)})
	return nil
}

// Delete removes a row.
func (d *Disk) Delete(key []byte) error { return d.DeleteRange(key, append(slices.Clip(key), 0)) }

// DeleteRange removes the rows with from ≤ key < to.
func (d *Disk) DeleteRange(from, to []byte) error {
	if err := d.begin(); err != nil {
		return err
	}
	i, _ := d.find(from)
	j, _ := d.find(to)
	d.rows = slices.Delete(d.rows, i, j)
	return nil
}
