package sandbox

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/wasm/rewrite"
)

const (
	entryPrefix = "wasmark-module-v1-"
	moduleFile  = "module"
	sumFile     = "sum"
	cacheAge    = 30 * 24 * time.Hour // after which an unused entry is removed
)

// cache is a folder of entries, or empty for none. Its errors are never
// reported: the worst that follows from one is a compile.
type cache string

// entry is the folder for one module, or empty for none. It holds the rewritten
// module, wazero's own cache with the machine code, and a checksum of both, since
// wazero trusts most of its file. It is built under another name and then renamed.
type entry string

func (c cache) entry(digest string) entry {
	if c == "" {
		return ""
	}
	return entry(filepath.Join(string(c), entryPrefix+rewrite.Version+"-"+strings.TrimPrefix(digest, "sha256:")))
}

func (e entry) read(ctx context.Context) (m *rewrite.Module, c *code, ok bool) {
	if e == "" {
		return nil, nil, false
	}
	dir := string(e)
	want, _ := os.ReadFile(filepath.Join(dir, sumFile))
	if sum, err := checksum(dir); err != nil || !bytes.Equal(sum, want) {
		return nil, nil, false
	}
	encoded, _ := os.ReadFile(filepath.Join(dir, moduleFile))
	if gob.NewDecoder(bytes.NewReader(encoded)).Decode(&m) != nil || checkInterface(m) != nil {
		return nil, nil, false
	}
	now := time.Now()
	_ = os.Chtimes(dir, now, now)
	c, err := compile(ctx, dir, m.Wasm, false)
	if err != nil {
		return nil, nil, false
	}
	// A second file means that the first was made by another version of wazero, or for another processor.
	if _, err := codeFile(dir); err != nil {
		_ = c.close() // the caller compiles anew in any case
		return nil, nil, false
	}
	return m, c, true
}

// compile compiles a module, and replaces the entry if it can.
func (e entry) compile(ctx context.Context, m *rewrite.Module, trusted bool) (*code, error) {
	if root := filepath.Dir(string(e)); e != "" && os.MkdirAll(root, 0o700) == nil {
		cache(root).removeUnused()
		if work, err := os.MkdirTemp(root, entryPrefix); err == nil {
			defer entry(work).remove()
			if c, err := compile(ctx, work, m.Wasm, trusted); err == nil {
				_ = e.write(m, work)
				return c, nil
			}
		}
	}
	return compile(ctx, "", m.Wasm, trusted)
}

// write completes the entry in dir, which already holds the machine code, and moves it into place.
func (e entry) write(m *rewrite.Module, dir string) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(m); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, moduleFile), encoded.Bytes(), 0o600); err != nil {
		return err
	}
	sum, err := checksum(dir)
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, sumFile), sum, 0o600)); err != nil {
		return err
	}
	e.remove()
	return os.Rename(dir, string(e))
}

func (e entry) remove() {
	if e != "" {
		_ = os.RemoveAll(string(e))
	}
}

// codeFile finds the one file that wazero wrote under dir.
func codeFile(dir string) (string, error) {
	names, _ := fs.Glob(os.DirFS(dir), "*/*")
	if len(names) != 1 {
		return "", fs.ErrNotExist
	}
	return filepath.Join(dir, names[0]), nil
}

func checksum(dir string) (sum []byte, err error) {
	code, err := codeFile(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{filepath.Join(dir, moduleFile), code} {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		hash := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		size, err := io.Copy(hash, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		sum = fmt.Appendf(sum, "%d %08x\n", size, hash.Sum32())
	}
	return sum, nil
}

func (c cache) removeUnused() {
	files, _ := os.ReadDir(string(c))
	for _, file := range files {
		info, err := file.Info()
		if err == nil && strings.HasPrefix(file.Name(), entryPrefix) && time.Since(info.ModTime()) > cacheAge {
			entry(filepath.Join(string(c), file.Name())).remove()
		}
	}
}
