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
	outlineFile = "outline"
	sumFile     = "sum"
	cacheAge    = 30 * 24 * time.Hour // after which an unused entry is removed
)

// cache is a folder of entries, or empty for none. Its errors are never
// reported: the worst that follows from one is a compile.
type cache string

// cacheEntry is the folder for one module, or empty for none. It holds the module's
// outline, wazero's file of machine code, and a checksum of both, since wazero
// trusts most of its file. It is made under another name and never changed.
//
// wazero validates a module even when it has the code, which for a Go plugin
// takes several times as long as the rest of a warm start, and rewriting takes
// as long again. So the module's machine code is filed under the name that
// wazero gives to the outline's, and only the outline is loaded. If wazero ever
// passes over that file, as it does on another kind of processor, it compiles
// the outline, in which every function traps, and the caller starts afresh.
// Loading only the outline halves the time of a warm start.
type cacheEntry string

func (c cache) entry(digest string) cacheEntry {
	if c == "" {
		return ""
	}
	return cacheEntry(filepath.Join(string(c), entryPrefix+rewrite.Version+"-"+strings.TrimPrefix(digest, "sha256:")))
}

func (e cacheEntry) read(ctx context.Context) (outline *rewrite.Module, c *code, ok bool) {
	if e == "" {
		return nil, nil, false
	}
	dir := string(e)
	want, _ := os.ReadFile(filepath.Join(dir, sumFile))
	if sum, err := checksum(dir); err != nil || !bytes.Equal(sum, want) {
		return nil, nil, false
	}
	encoded, _ := os.ReadFile(filepath.Join(dir, outlineFile))
	if gob.NewDecoder(bytes.NewReader(encoded)).Decode(&outline) != nil || checkInterface(outline) != nil {
		return nil, nil, false
	}
	now := time.Now()
	_ = os.Chtimes(dir, now, now)
	c, err := compile(ctx, dir, outline.Outline, false)
	return outline, c, err == nil
}

// compile compiles a module, and replaces the entry if it can.
func (e cacheEntry) compile(ctx context.Context, m *rewrite.Module, trusted bool) (*code, error) {
	if root := filepath.Dir(string(e)); e != "" && os.MkdirAll(root, 0o700) == nil {
		cache(root).removeUnused()
		if work, err := os.MkdirTemp(root, entryPrefix); err == nil {
			defer cacheEntry(work).remove()
			if c, err := compile(ctx, filepath.Join(work, "full"), m.Wasm, trusted); err == nil {
				_ = e.write(ctx, m, filepath.Join(work, "full"), filepath.Join(work, "entry"))
				return c, nil
			}
		}
	}
	return compile(ctx, "", m.Wasm, trusted)
}

// write builds the entry in dir, from the machine code in full, and moves it into place.
func (e cacheEntry) write(ctx context.Context, m *rewrite.Module, full, dir string) error {
	c, err := compile(ctx, dir, m.Outline, false)
	if err != nil {
		return err
	}
	outline := *m
	outline.Wasm = nil
	var encoded bytes.Buffer
	from, fromErr := codeFile(full)
	to, toErr := codeFile(dir)
	if err := errors.Join(c.close(), fromErr, toErr, gob.NewEncoder(&encoded).Encode(outline)); err != nil {
		return err
	}
	if err := errors.Join(os.Rename(from, to), os.WriteFile(filepath.Join(dir, outlineFile), encoded.Bytes(), 0o600)); err != nil {
		return err
	}
	sum, err := checksum(dir)
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, sumFile), sum, 0o600)); err != nil {
		return err
	}
	e.remove()
	return os.Rename(dir, string(e))
}

func (e cacheEntry) remove() {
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
	for _, name := range []string{filepath.Join(dir, outlineFile), code} {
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
			cacheEntry(filepath.Join(string(c), file.Name())).remove()
		}
	}
}
