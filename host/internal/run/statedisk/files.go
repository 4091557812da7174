package statedisk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/retry"
)

const (
	// reservedBytes stay free on the disk, so that the embedded broker and other programs can still write to it.
	reservedBytes = 32 << 20
	// The free space is checked each time that a table has grown by checkSpaceEvery.
	checkSpaceEvery = 1 << 20
	// retryPause follows a write that failed. Pebble itself tries again at once.
	retryPause = 250 * time.Millisecond
	// A disk counts as failing for this long after a write has failed.
	failingFor = 8 * retryPause
)

// WriteError says why state cannot be written to disk at present.
type WriteError struct {
	Folder string // the one that the user chose, or the default
	Err    error
}

func (e *WriteError) Error() string {
	cause := e.Err
	if inner, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = inner.Err // the path differs at each try
	}
	return fmt.Sprintf("%s: %v", e.Folder, cause)
}

func (e *WriteError) Unwrap() error { return e.Err }

var errNoRoom = fmt.Errorf("the disk is full, apart from the %s that are left for other uses", humanize.Bytes(reservedBytes))

// files is the file system that Pebble sees. Only tables go to the disk. The manifest and the other small files stay in
// memory, because Pebble ends the process if it cannot write them, and they are needed only to open a database again.
type files struct {
	vfs.FS // in memory

	disk    vfs.FS
	folder  string
	alive   context.Context
	discard func(cause error)

	lastFailure atomic.Pointer[failure]
}

type failure struct {
	at  time.Time
	err *WriteError
}

// failing returns the error of a recent write, or nil.
func (f *files) failing() error {
	if last := f.lastFailure.Load(); last != nil && time.Since(last.at) < failingFor {
		return last.err
	}
	return nil
}

// noteWrite remembers err if it is not nil, and returns it. Pebble then removes the table and writes it again.
func (f *files) noteWrite(err error) error {
	if err != nil {
		f.lastFailure.Store(&failure{time.Now(), &WriteError{Folder: filepath.Dir(f.folder), Err: err}})
	}
	return err
}

// noteRead discards the database if err is not nil, and returns it.
func (f *files) noteRead(err error) error {
	if err != nil {
		f.discard(err)
	}
	return err
}

// onDisk returns the path of a file on the disk, and whether it belongs there.
func (f *files) onDisk(name string) (string, bool) {
	base := f.PathBase(name)
	return filepath.Join(f.folder, base), tableName.MatchString(base)
}

func (f *files) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	path, ok := f.onDisk(name)
	if !ok {
		return f.FS.Create(name, category)
	}
	if last := f.lastFailure.Load(); last != nil {
		if err := retry.Sleep(f.alive, retryPause-time.Since(last.at)); err != nil {
			return nil, err
		}
	}
	file, err := f.disk.Create(path, category)
	if errors.Is(err, fs.ErrNotExist) {
		f.discard(err) // someone has removed the folder
	}
	if err != nil {
		return nil, f.noteWrite(err)
	}
	return &newTable{File: file, files: f}, nil
}

func (f *files) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	path, ok := f.onDisk(name)
	if !ok {
		return f.FS.Open(name, options...)
	}
	file, err := f.disk.Open(path, options...)
	if err != nil {
		return nil, f.noteRead(err)
	}
	return &table{File: file, files: f}, nil
}

func (f *files) Stat(name string) (vfs.FileInfo, error) {
	if path, ok := f.onDisk(name); ok {
		return f.disk.Stat(path)
	}
	return f.FS.Stat(name)
}

func (f *files) Remove(name string) error {
	if path, ok := f.onDisk(name); ok {
		return f.disk.Remove(path)
	}
	return f.FS.Remove(name)
}

// table is a table that is open for reading.
type table struct {
	vfs.File
	files *files
}

func (t *table) ReadAt(p []byte, offset int64) (int, error) {
	n, err := t.File.ReadAt(p, offset)
	return n, t.files.noteRead(err)
}

func (t *table) Stat() (vfs.FileInfo, error) {
	info, err := t.File.Stat()
	return info, t.files.noteRead(err)
}

// newTable is a table that is being written. It is never synced.
type newTable struct {
	vfs.File
	files         *files
	size, checkAt int
}

func (t *newTable) Write(p []byte) (int, error) {
	if t.files.alive.Err() != nil {
		return 0, ErrLost // this ends a long compaction, for which closing the database would wait
	}
	t.size += len(p)
	if t.size >= t.checkAt {
		t.checkAt = t.size + checkSpaceEvery
		usage, err := t.files.disk.GetDiskUsage(t.files.folder)
		if err == nil && usage.TotalBytes > 0 && usage.AvailBytes < uint64(reservedBytes+len(p)) {
			return 0, t.files.noteWrite(errNoRoom)
		}
	}
	n, err := t.File.Write(p)
	return n, t.files.noteWrite(err)
}

func (t *newTable) Close() error             { return t.files.noteWrite(t.File.Close()) }
func (*newTable) Sync() error                { return nil }
func (*newTable) SyncData() error            { return nil }
func (*newTable) SyncTo(int64) (bool, error) { return false, nil }
