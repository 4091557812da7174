// Package statedisk keeps the state that does not fit into memory in a Pebble database, of which a process has one.
//
// The database is only a cache: a checkpoint and the input after it give all that it holds. So it has no log, is never synced
// and is never opened again. It is created at the first write, and removed when the last [Disk] that uses it is closed.
//
// A write that fails is tried again, and the disks that have more to write wait for it. A read that fails discards the
// database, and all its disks then return [ErrLost].
package statedisk

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrLost says that the database has been discarded. The state that it held has to be computed again.
var ErrLost = errors.New("the state on disk was discarded")

// Store gives each run a [Disk] in one shared database. It is safe for concurrent use.
type Store struct {
	parents []string
	log     *slog.Logger
	fs      vfs.FS

	mu       sync.Mutex
	current  *database // nil until the first write
	disks    int       // how many use current
	lastID   uint32
	removals sync.WaitGroup // of the databases that have not been removed yet
}

// Folders lists where state may go, in order of preference. It is the folder that the user has chosen, unless that is empty.
func Folders(chosen, cacheDir string) []string {
	if chosen != "" {
		return []string{chosen}
	}
	shared := "/var/tmp" // unlike /tmp, it is not kept in memory
	if runtime.GOOS == "windows" {
		shared = os.TempDir()
	}
	if cacheDir == "" {
		return []string{shared}
	}
	return []string{filepath.Join(cacheDir, "state"), shared}
}

// NewStore returns a Store that will keep its database in the first of the folders that it can write to. It removes what
// killed processes have left in them.
func NewStore(folders []string, log *slog.Logger) *Store {
	for _, parent := range folders {
		removeLeftovers(parent, log)
	}
	return &Store{parents: folders, log: log, fs: vfs.Default}
}

// NewDisk returns an empty Disk, which costs nothing until it is written to.
//
// While a write has to wait for a full or failing disk, the Disk calls waiting with a [*WriteError] from time to time, and
// with nil once it has stopped waiting. The write fails if waiting returns an error, or if ctx ends.
func (s *Store) NewDisk(ctx context.Context, waiting func(cause error) error) *Disk {
	return &Disk{store: s, ctx: ctx, waiting: waiting}
}

// Close removes the database. Disks that are still open return [ErrLost].
func (s *Store) Close() {
	s.mu.Lock()
	if s.current != nil {
		s.current.discard(errUnused)
	}
	s.mu.Unlock()
	s.removals.Wait()
}

var errUnused = errors.New("it is no longer in use")

// join returns the database, which it creates if there is none, and a number that no other disk in it has.
func (s *Store) join() (*database, uint32, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || s.current.err() != nil {
		db, err := s.create()
		if err != nil {
			return nil, 0, err
		}
		s.current, s.disks = db, 0
	}
	s.disks++
	s.lastID++
	return s.current, s.lastID, nil
}

func (s *Store) create() (*database, error) {
	f, err := createFolder(s.parents)
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(s.fs, f.path, s.log)
	if err != nil {
		return nil, &WriteError{Folder: filepath.Dir(f.path), Err: errors.Join(err, f.remove())}
	}
	s.log.Info("state goes to disk", "folder", f.path)
	s.removals.Go(func() {
		db.maintain()
		if cause := context.Cause(db.alive); !errors.Is(cause, errUnused) {
			s.log.Warn("state on disk discarded", "folder", f.path, "cause", cause)
		}
		db.close()
		if err := f.remove(); err != nil {
			s.log.Warn("state on disk not removed", "folder", f.path, "cause", err)
		}
	})
	return db, nil
}

// leave removes the rows with from ≤ key < to, which are all that one disk has. It never waits for the disk.
func (s *Store) leave(db *database, from, to []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if db != s.current {
		return
	}
	s.disks--
	if s.disks > 0 {
		db.removeDisk(from, to)
		return
	}
	db.discard(errUnused)
	s.current = nil
}
