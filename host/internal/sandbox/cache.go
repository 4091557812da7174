package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
)

// The cache has a folder for each module, in which wazero keeps machine code.
// wazero trusts most of such a file, so each has a checksum beside it, and is
// removed before wazero can read it unless that matches. Errors are ignored
// throughout: the worst that follows from one is a compile.
const (
	entryPrefix = "module-"
	sumSuffix   = ".sum"
	cacheAge    = 30 * 24 * time.Hour // after which an unused entry is removed
)

func compileCached(ctx context.Context, root string, wasm []byte, trusted bool) (*code, error) {
	if root != "" {
		dir := filepath.Join(root, fmt.Sprintf("%s%x", entryPrefix, sha256.Sum256(wasm)))
		intact := removeDamaged(dir)
		if cache, err := wazero.NewCompilationCacheWithDir(dir); err == nil && intact != nil {
			if c, err := compile(ctx, cache, wasm, trusted); err == nil {
				seal(dir, intact)
				removeUnused(root)
				return c, nil
			}
			_ = os.RemoveAll(dir)
		}
	}
	return compile(ctx, wazero.NewCompilationCache(), wasm, trusted)
}

// removeDamaged returns the files that are left, or nil if a damaged one is among them.
func removeDamaged(dir string) map[string]bool {
	intact := map[string]bool{}
	for _, file := range codeFiles(dir) {
		want, _ := os.ReadFile(file + sumSuffix)
		if sum, err := checksum(file); err == nil && sum == string(want) {
			intact[file] = true
		} else if os.RemoveAll(file) != nil {
			return nil
		}
	}
	return intact
}

func seal(dir string, sealed map[string]bool) {
	for _, file := range codeFiles(dir) {
		if sealed[file] {
			continue
		}
		if sum, err := checksum(file); err == nil {
			_ = os.WriteFile(file+sumSuffix, []byte(sum), 0o600)
		}
	}
	now := time.Now()
	_ = os.Chtimes(dir, now, now)
}

func codeFiles(dir string) (files []string) {
	names, _ := fs.Glob(os.DirFS(dir), "*/*")
	for _, name := range names {
		// Those with an extension are checksums, or are being written.
		if filepath.Ext(name) == "" {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files
}

func checksum(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	hash := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(hash, f)
	return fmt.Sprintf("v1 %d %08x\n", size, hash.Sum32()), err
}

func removeUnused(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		hash, ours := strings.CutPrefix(entry.Name(), entryPrefix)
		if !ours || len(hash) != 2*sha256.Size {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > cacheAge {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
}
