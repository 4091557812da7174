package statedisk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmark/wasmark/host/internal/retry"
)

const (
	// batchBytes of writes are committed together. More would gain little, and every idle disk keeps its batch.
	batchBytes = 32 << 10
	// A range of up to fewRows is deleted row by row, because Pebble sorts all deleted ranges again at the read after each.
	fewRows = 64
)

// Disk is one run's part of the database, and implements window.Disk. It is for one goroutine at a time.
type Disk struct {
	store   *Store
	ctx     context.Context
	waiting func(cause error) error
	failure error // once it is set, every method returns it

	*rows // nil until the first write
}

// rows is what a Disk needs once it has been written to.
type rows struct {
	db          *database
	prefix, end []byte // every key is stored with prefix before it, and so lies before end
	known       knownKeys

	batch   *pebble.Batch
	inBatch filter // the keys that batch sets or deletes

	from, to, value []byte // buffers
}

// Get returns a key's value, or nil if it has none. The value is valid until the next call.
func (d *Disk) Get(key []byte) ([]byte, error) {
	if d.rows == nil || d.failure != nil {
		return nil, d.failure
	}
	if d.known.rebuildDue() {
		if err := d.known.rebuild(d.scanToEnd); err != nil {
			return nil, err
		}
	}
	hash := hashOf(key)
	if !d.known.mayHave(hash) {
		return nil, nil
	}
	if d.inBatch.mayHave(hash) {
		if err := d.commit(nil); err != nil {
			return nil, err
		}
	}
	var found []byte
	d.failure = d.db.use(func() error {
		value, closer, err := d.db.pebble.Get(d.prefixed(&d.from, key))
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		d.value = append(d.value[:0], value...)
		found = d.value
		return closer.Close()
	})
	return found, d.failure
}

// Scan yields the rows with from ≤ key < to in order, until yield returns false.
func (d *Disk) Scan(from, to []byte, yield func(key, value []byte) bool) error {
	if d.rows == nil || d.failure != nil || bytes.Compare(from, to) >= 0 {
		return d.failure
	}
	return d.scan(d.prefixed(&d.from, from), d.prefixed(&d.to, to), yield)
}

func (d *Disk) scanToEnd(from []byte, yield func(key, value []byte) bool) error {
	return d.scan(d.prefixed(&d.from, from), d.end, yield)
}

func (d *Disk) scan(lower, upper []byte, yield func(key, value []byte) bool) error {
	if err := d.commit(nil); err != nil {
		return err
	}
	d.failure = d.db.use(func() (err error) {
		iterator, err := d.db.pebble.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, iterator.Close()) }()
		for ok := iterator.First(); ok; ok = iterator.Next() {
			value, err := iterator.ValueAndErr()
			if err != nil || !yield(iterator.Key()[len(d.prefix):], value) {
				return err
			}
		}
		return nil
	})
	return d.failure
}

// Set gives a key a value.
func (d *Disk) Set(key, value []byte) error {
	if d.rows == nil && d.failure == nil {
		d.failure = d.join()
	}
	if d.failure != nil {
		return d.failure
	}
	hash := hashOf(key)
	d.known.note(hash)
	return d.batched(hash, d.batch.Set(d.prefixed(&d.from, key), value, nil))
}

// Delete deletes a key's row, if it has one.
func (d *Disk) Delete(key []byte) error {
	if d.rows == nil || d.failure != nil {
		return d.failure
	}
	hash := hashOf(key)
	if !d.known.mayHave(hash) {
		return nil
	}
	return d.batched(hash, d.batch.Delete(d.prefixed(&d.from, key), nil))
}

// DeleteRange deletes the rows with from ≤ key < to.
func (d *Disk) DeleteRange(from, to []byte) error {
	if d.rows == nil || d.failure != nil || bytes.Compare(from, to) >= 0 {
		return d.failure
	}
	if done, err := d.deleteIfFew(from, to); done || err != nil {
		return err
	}
	keys := pebble.KeyRange{Start: slices.Concat(d.prefix, from), End: slices.Concat(d.prefix, to)}
	if err := d.batch.DeleteRange(keys.Start, keys.End, nil); err != nil {
		return err
	}
	return d.commit(&keys)
}

// deleteIfFew deletes a range row by row if it has at most fewRows, and reports whether it has.
func (d *Disk) deleteIfFew(from, to []byte) (bool, error) {
	var keys [][]byte
	err := d.Scan(from, to, func(key, _ []byte) bool {
		keys = append(keys, bytes.Clone(key))
		return len(keys) <= fewRows
	})
	if err != nil || len(keys) > fewRows {
		return false, err
	}
	for _, key := range keys {
		if err := d.Delete(key); err != nil {
			return false, err
		}
	}
	return true, nil
}

// Err returns the error that has made the disk useless, or nil.
func (d *Disk) Err() error { return d.failure }

// Close removes the disk's rows. It does not wait for that.
func (d *Disk) Close() {
	if d.rows != nil {
		d.store.leave(d.db, d.prefix, d.end)
	}
	d.rows, d.failure = nil, errClosed
}

var errClosed = errors.New("the state on disk was used after its run had ended")

// prefixed returns a key as the database has it, in the given buffer.
func (r *rows) prefixed(buffer *[]byte, key []byte) []byte {
	*buffer = append(append((*buffer)[:0], r.prefix...), key...)
	return *buffer
}

// batched follows the adding of a key to the batch, whose outcome is err.
func (d *Disk) batched(hash uint64, err error) error {
	d.inBatch.add(hash)
	if err != nil || d.batch.Len() < batchBytes {
		return err
	}
	return d.commit(nil)
}

// join takes a place in the database, and waits if that cannot be created.
func (d *Disk) join() error {
	wait := waiter{report: d.waiting}
	defer wait.end()
	db, id, cause := d.store.join()
	for ; cause != nil; db, id, cause = d.store.join() {
		if err := wait.because(cause); err != nil {
			return err
		}
		if err := retry.Sleep(d.ctx, retryPause); err != nil {
			return err
		}
	}
	d.rows = &rows{
		db: db, prefix: binary.BigEndian.AppendUint32(nil, id), end: binary.BigEndian.AppendUint32(nil, id+1),
		known: newKnownKeys(), inBatch: newFilter(0),
	}
	return db.use(func() error {
		d.batch = db.pebble.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * batchBytes))
		return nil
	})
}

// commit lets reads see the writes in the batch. It waits while the database takes no more.
func (d *Disk) commit(deleted *pebble.KeyRange) error {
	if d.batch.Empty() {
		return nil
	}
	wait := waiter{report: d.waiting}
	defer wait.end()
	for d.failure == nil {
		var again <-chan struct{}
		again, d.failure = d.db.commit(d.batch, deleted)
		if d.failure != nil {
			break
		}
		if again == nil {
			d.batch.Reset()
			d.inBatch.clear()
			break
		}
		select {
		case <-again:
		case <-d.db.alive.Done():
		case <-d.ctx.Done():
			d.failure = context.Cause(d.ctx)
		case <-time.After(pollEvery):
			d.failure = wait.because(d.db.files.failing())
		}
	}
	return d.failure
}

// waiter reports one wait for a failing disk. Waiting for a flush that goes well is not reported.
type waiter struct {
	report   func(cause error) error
	reported bool
}

func (w *waiter) because(cause error) error {
	if cause == nil {
		return nil
	}
	w.reported = true
	return w.report(cause)
}

func (w *waiter) end() {
	if w.reported {
		_ = w.report(nil) // there is no wait left to give up
	}
}
