package registry

import (
	"errors"
	"path/filepath"

	"github.com/wasmark/wasmark/host/internal/limit"
	"github.com/wasmark/wasmark/host/internal/spec"
)

// LoadAll is [Load] for files that may also, or only, declare outside systems.
func LoadAll(paths ...string) (files []*spec.File, systems []*spec.System, faults error) {
	seen := map[string]bool{}
	for _, path := range paths {
		names, err := pipelineFiles(path)
		faults = errors.Join(faults, err)
		for _, name := range names {
			if seen[filepath.Clean(name)] {
				continue
			}
			seen[filepath.Clean(name)] = true
			data, err := ReadFile(name, limit.PipelineBytes)
			if err != nil {
				faults = errors.Join(faults, unreadable(name, err))
				continue
			}
			pipelines, declared, err := spec.ParseAll(name, data)
			files, systems, faults = append(files, pipelines...), append(systems, declared...), errors.Join(faults, err)
		}
	}
	return files, systems, errors.Join(faults, spec.CheckUnique(files), spec.CheckUniqueSystems(systems))
}
