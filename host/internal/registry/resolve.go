// Package registry finds the module that a pipeline refers to, and opens it.
package registry

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wasmark/wasmark/host/internal/limit"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/plugins"
)

// Resolve returns the module for a plugin.ref: builtin:NAME, or the path of a
// .wasm file, which counts from baseDir unless it is absolute.
func Resolve(ref, baseDir string) (wasm []byte, builtin bool, err error) {
	if name, ok := strings.CutPrefix(ref, "builtin:"); ok {
		if wasm, ok = plugins.Builtin(name); !ok {
			return nil, false, fmt.Errorf("no plugin named %q is built in; did you mean builtin:stats?", name)
		}
		return wasm, true, nil
	}
	if path, ok := LocalPath(ref, baseDir); ok {
		wasm, err = readModule(path)
		return wasm, false, err
	}
	if strings.HasPrefix(ref, "sha256:") || strings.Contains(ref, "@") {
		return nil, false, fmt.Errorf("%q names an uploaded plugin, which this version of Wasmark does not support; give the path of its .wasm file", ref)
	}
	if meant := spec.Suggest(ref, []string{"builtin:stats", "stats"}); meant != "" {
		return nil, false, fmt.Errorf("%q names no plugin; did you mean builtin:stats?", ref)
	}
	return nil, false, fmt.Errorf("%q names no plugin; use builtin:stats, or the path of a .wasm file, such as ./plugin.wasm", ref)
}

// LocalPath returns the file that ref names, if it names one.
func LocalPath(ref, baseDir string) (path string, ok bool) {
	if !strings.EqualFold(filepath.Ext(ref), ".wasm") {
		return "", false
	}
	if path = filepath.FromSlash(ref); !filepath.IsAbs(path) {
		path = filepath.Join(baseDir, path)
	}
	return path, true
}

func readModule(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no file %s; a relative path counts from the pipeline file's folder", path)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	wasm, err := io.ReadAll(io.LimitReader(f, limit.PluginBytes+1))
	if err != nil {
		return nil, err
	}
	if len(wasm) > limit.PluginBytes {
		return nil, fmt.Errorf("%s is larger than %s, the limit for a plugin; build it without debug information", path, spec.FormatBytes(limit.PluginBytes))
	}
	return wasm, nil
}
