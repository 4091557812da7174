package loader

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Load reads the pipelines in files and folders. In a folder it reads the files that end in .yaml or .yml, except tests
// (*.test.yaml), hidden files and the plugin.yaml of a plugin's project. It does not search subfolders. Even with an error,
// it returns the pipelines of the files that had no fault. values may be nil.
func Load(values *spec.Values, paths ...string) ([]*spec.File, error) {
	files, systems, err := LoadAll(values, paths...)
	if err == nil && len(files) == 0 && len(systems) > 0 {
		err = systems[0].Fault(errors.New("there are only outside systems here, and no pipeline"))
	}
	return files, err
}

// LoadAll is [Load] for files that may also, or only, declare outside systems.
func LoadAll(values *spec.Values, paths ...string) (files []*spec.File, systems []*spec.System, faults error) {
	seen := map[string]bool{}
	for _, path := range paths {
		names, err := pipelineFiles(path)
		faults = errors.Join(faults, err)
		for _, name := range names {
			if seen[filepath.Clean(name)] || values != nil && name != path && sameFile(name, values.Path) {
				continue
			}
			seen[filepath.Clean(name)] = true
			data, err := ReadFile(name, limit.PipelineBytes)
			if err != nil {
				faults = errors.Join(faults, unreadable(name, err))
				continue
			}
			pipelines, declared, err := values.ParseAll(name, data)
			files, systems, faults = append(files, pipelines...), append(systems, declared...), errors.Join(faults, err)
		}
	}
	return files, systems, errors.Join(faults, spec.CheckUnique(files), spec.CheckUniqueSystems(systems))
}

// LoadValues reads a file of values.
func LoadValues(path string) (*spec.Values, error) {
	data, err := ReadFile(path, limit.PipelineBytes)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return spec.ParseValues(path, data)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func pipelineFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	project := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "go.mod" || e.Name() == "Cargo.toml" })
	var names []string
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		ext := filepath.Ext(name)
		isYAML := (ext == ".yaml" || ext == ".yml") && !entry.IsDir()
		skipped := strings.HasSuffix(name, ".test"+ext) || name[0] == '.' || project && name == "plugin.yaml"
		if isYAML && !skipped {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	if len(names) == 0 {
		return nil, &spec.Error{
			Path: path, Err: errors.New("this folder has no pipeline files (*.yaml or *.yml; subfolders are not searched)"),
		}
	}
	return names, nil
}

// ReadFile reads a file up to one byte past a limit, so that the caller can tell that it is too large.
func ReadFile(path string, most int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, most+1))
}

func unreadable(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &spec.Error{Path: path, Err: err}
}
