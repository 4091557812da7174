// Package loader reads pipeline files from disk, finds the module that a pipeline refers to, and opens it in the sandbox.
package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/plugins"
)

// Fetcher returns the module that a host stores under name@version or a digest.
type Fetcher func(ref string) ([]byte, error)

// Resolve returns the module for a plugin.ref: builtin:NAME, a stored plugin, or
// the path of a .wasm file, which counts from baseDir unless it is absolute.
// If fetch is nil, no stored plugin is found.
func Resolve(ref, baseDir string, fetch Fetcher) (wasm []byte, builtin bool, err error) {
	if name, ok := strings.CutPrefix(ref, "builtin:"); ok {
		wasm, ok = plugins.Builtin(name)
		if !ok {
			return nil, false, fmt.Errorf("no plugin named %q is built in; did you mean builtin:stats?", name)
		}
		return wasm, true, nil
	}
	if path, ok := LocalPath(ref, baseDir); ok {
		wasm, err = ReadModule(path)
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("there is no file %s; a relative path counts from the pipeline file's folder", path)
		}
		return wasm, false, err
	}
	if pluginstore.IsStored(ref) {
		if fetch == nil {
			return nil, false, fmt.Errorf("%w: %s", pluginstore.ErrNoPlugin, ref)
		}
		wasm, err = fetch(ref)
		return wasm, false, err
	}
	if meant := spec.Suggest(ref, []string{"builtin:stats", "stats"}); meant != "" {
		return nil, false, fmt.Errorf("%q names no plugin; did you mean builtin:stats?", ref)
	}
	return nil, false, fmt.Errorf("%q names no plugin; use builtin:stats, NAME@VERSION, or the path of a .wasm file, "+
		"such as ./plugin.wasm", ref)
}

// LocalPath returns the file that ref names, if it names one.
func LocalPath(ref, baseDir string) (path string, ok bool) {
	if !pluginstore.IsFile(ref) {
		return "", false
	}
	path = filepath.FromSlash(ref)
	if !filepath.IsAbs(path) {
		path = filepath.Join(baseDir, path)
	}
	return path, true
}

// ReadModule reads a module's file, unless that is too large.
func ReadModule(path string) ([]byte, error) {
	wasm, err := ReadFile(path, limit.PluginBytes)
	if err != nil {
		return nil, err
	}
	if len(wasm) > limit.PluginBytes {
		return nil, fmt.Errorf("%s is larger than %s, the limit for a plugin; build it without debug information",
			path, humanize.Bytes(limit.PluginBytes))
	}
	return wasm, nil
}
