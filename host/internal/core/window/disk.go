package window

import "errors"

// Disk is an ordered map in which a store keeps the state that does not fit into its memory. It starts empty, belongs to one
// store, and need not outlast it. Every read sees the writes before it. No method keeps or changes its arguments.
//
// A method may block for as long as the disk is full or failing. After an error, the store is of no further use.
type Disk interface {
	// Get returns a key's value, or nil if it has none. The value is valid until the next call. No value is empty.
	Get(key []byte) ([]byte, error)
	// Scan yields the rows with from ≤ key < to in order, until yield returns false. The slices are valid only during
	// yield, which does not call the disk.
	Scan(from, to []byte, yield func(key, value []byte) bool) error

	Set(key, value []byte) error
	Delete(key []byte) error
	// DeleteRange deletes the rows with from ≤ key < to.
	DeleteRange(from, to []byte) error
}

var errRowMissing = errors.New("something that was written is missing")
