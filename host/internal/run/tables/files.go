package tables

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

const digestPrefix = "sha256:"

// Digest identifies the stored form of a file.
func Digest(rows []byte) string { return fmt.Sprintf("%s%x", digestPrefix, sha256.Sum256(rows)) }

// ErrNoFile says that the rows of a table are not stored.
var ErrNoFile = errors.New("its rows are not stored, or are damaged; applying the pipeline's file stores them")

func filesOf(pipeline string) string { return stored.TablePrefix + pipeline }

func fileName(pipeline, digest string) string {
	return filesOf(pipeline) + "." + strings.TrimPrefix(digest, digestPrefix)
}

// ReadFile returns the stored form of a pipeline's table with a digest.
func (s *Store) ReadFile(ctx context.Context, pipeline, digest string) ([]byte, error) {
	rows, err := s.Objects.GetAll(ctx, fileName(pipeline, digest))
	if err != nil {
		return nil, err
	}
	if Digest(rows) != digest {
		return nil, ErrNoFile
	}
	return rows, nil
}

// PutFile stores a pipeline's table, unless that is there already.
func (s *Store) PutFile(ctx context.Context, pipeline string, rows []byte) error {
	digest := Digest(rows)
	if _, err := s.ReadFile(ctx, pipeline, digest); !errors.Is(err, ErrNoFile) {
		return err
	}
	if _, err := s.Objects.Put(ctx, fileName(pipeline, digest), rows); err != nil {
		return store.WriteError("store the table", err)
	}
	return nil
}

// RemoveFiles removes a pipeline's tables, apart from those with some digests.
func (s *Store) RemoveFiles(ctx context.Context, pipeline string, keep []string) error {
	objects, err := s.Objects.List(ctx, filesOf(pipeline))
	for _, object := range objects {
		if !slices.ContainsFunc(keep, func(digest string) bool { return fileName(pipeline, digest) == object.Name }) {
			err = errors.Join(err, s.Objects.Delete(ctx, object.Name))
		}
	}
	return err
}

// openFile returns a file that stays in memory until release is called.
func (s *Store) openFile(ctx context.Context, pipeline, digest string) (file *table.File, release func(), err error) {
	slot, release := s.files.use(digest, func() *fileSlot { return new(fileSlot) })
	slot.Lock()
	defer slot.Unlock()
	if slot.file == nil {
		var rows []byte
		rows, err = s.ReadFile(ctx, pipeline, digest)
		if err == nil {
			slot.file, err = table.NewFile(rows)
		}
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return slot.file, release, nil
}

// fileSlot is filled by whichever of its users can read the file first.
type fileSlot struct {
	sync.Mutex
	file *table.File
}
