package statedisk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"
)

const (
	folderPrefix = "wasmark-state-"
	lockName     = "lock"
)

// The user may name any folder, so nothing is removed that does not have one of these names.
var (
	folderName = regexp.MustCompile(`^` + folderPrefix + `[A-Z2-7]{16}$`)
	tableName  = regexp.MustCompile(`^[0-9]{6,}\.sst$`)
)

// folder holds the tables of one database. Its lock tells other processes that it is in use.
type folder struct {
	path string
	lock *flock.Flock
}

// createFolder creates a folder with a new name in the first of the parents in which that works.
func createFolder(parents []string) (*folder, error) {
	var first error
	for _, parent := range parents {
		f, err := createFolderIn(parent)
		if err == nil {
			return f, nil
		}
		if first == nil {
			first = &WriteError{Folder: parent, Err: err}
		}
	}
	return nil, first
}

func createFolderIn(parent string) (*folder, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(parent, folderPrefix+rand.Text()[:16])
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	f := &folder{path: path, lock: flock.New(filepath.Join(path, lockName))}
	locked, err := f.lock.TryLock()
	if err == nil && !locked {
		err = errors.New("a process that was starting took the new folder for a leftover")
	}
	if err != nil {
		_ = f.remove() // the first error says more
		return nil, err
	}
	return f, nil
}

// remove removes the tables and the lock, and then the folder unless someone has put other files into it.
func (f *folder) remove() error {
	entries, err := os.ReadDir(f.path)
	for _, entry := range entries {
		if tableName.MatchString(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(f.path, entry.Name())))
		}
	}
	// Windows removes no file that is open. The lock's file stays while a table does, so that a later start tries again.
	err = errors.Join(err, f.lock.Unlock())
	if err == nil {
		err = errors.Join(os.Remove(f.lock.Path()), os.Remove(f.path))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// removeLeftovers removes the folders in parent whose process has ended.
func removeLeftovers(parent string, log *slog.Logger) {
	entries, _ := os.ReadDir(parent) // the parent need not exist, and any other fault shows at the first write
	for _, entry := range entries {
		if !entry.IsDir() || !folderName.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		f := &folder{path: path, lock: flock.New(filepath.Join(path, lockName), flock.SetFlag(os.O_RDWR))}
		if locked, _ := f.lock.TryLock(); !locked {
			continue
		}
		if err := f.remove(); err != nil {
			log.Warn("state on disk not removed", "folder", path, "cause", err)
		}
	}
}
