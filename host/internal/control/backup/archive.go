// Package backup copies all that the hosts store into one file while they run, and back. The file holds none of the source and
// sink streams. [stored.Backup] describes its format.
package backup

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/stored"
)

func fileOf(digest string) string { return stored.BackupContent + strings.Replace(digest, ":", "-", 1) }

// archiveWriter writes each content once.
type archiveWriter struct {
	zip     *zip.Writer
	taken   time.Time
	written map[string]bool
}

// add returns the content's digest.
func (w *archiveWriter) add(content []byte) (string, error) {
	digest := pluginstore.Digest(content)
	if w.written[digest] {
		return digest, nil
	}
	w.written[digest] = true
	return digest, w.write(fileOf(digest), content)
}

func (w *archiveWriter) write(name string, content []byte) error {
	f, err := w.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: w.taken})
	if err == nil {
		_, err = f.Write(content)
	}
	return err
}

// finish writes the index. An archive without it is never taken for a backup.
func (w *archiveWriter) finish(index *stored.Backup) error {
	if err := w.write(stored.BackupIndex, store.Encode(index)); err != nil {
		return err
	}
	return w.zip.Close()
}

// Archive is a backup that has been read through and found whole.
type Archive struct {
	Index stored.Backup
	zip   *zip.Reader
}

// Open checks all of a backup.
func Open(file io.ReaderAt, size int64) (*Archive, error) {
	a := &Archive{}
	return a, a.open(file, size)
}

func (a *Archive) open(file io.ReaderAt, size int64) (err error) {
	a.zip, err = zip.NewReader(file, size)
	if err != nil {
		return fmt.Errorf("this is not a backup, or it has been cut short or changed: %w", err)
	}
	index, err := a.read(stored.BackupIndex)
	if err != nil {
		return fmt.Errorf("this is not a backup, or it is damaged: %w", err)
	}
	var head struct{ Version int }
	if json.Unmarshal(index, &head) == nil && head.Version > stored.BackupVersion {
		return checkVersion("the backup", head.Version, stored.BackupVersion)
	}
	if err := json.Unmarshal(index, &a.Index); err != nil {
		return fmt.Errorf("the backup is damaged: %s: %w", stored.BackupIndex, err)
	}
	return a.check()
}

func (a *Archive) read(name string) ([]byte, error) {
	f, err := a.zip.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// The zip package fails on content that is longer than its stated size.
	if info, err := f.Stat(); err != nil || info.Size() < 0 || info.Size() > limit.BackupRecordBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", name, int64(limit.BackupRecordBytes))
	}
	content, err := io.ReadAll(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return content, nil
}

func (a *Archive) content(digest string) ([]byte, error) {
	content, err := a.read(fileOf(digest))
	if err == nil && pluginstore.Digest(content) != digest {
		err = fmt.Errorf("%s has other content than its name says", fileOf(digest))
	}
	if err != nil {
		return nil, fmt.Errorf("the backup is damaged: %w", err)
	}
	return content, nil
}

// Counts returns the number of pipelines, plugins and lineage records in the backup.
func (a *Archive) Counts() (pipelines, plugins, lineage int) {
	for _, p := range a.Index.Pipelines {
		if p.Definition.Exists() {
			pipelines++
		}
	}
	return pipelines, len(a.Index.Modules), len(a.Index.Lineage)
}
