package definitions

import (
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// InOrder sorts files so that each comes after the pipelines it reads.
func InOrder(files []*spec.File) []*spec.File {
	byName := map[string]*spec.File{}
	for _, f := range files {
		byName[f.Name] = f
	}
	var sorted []*spec.File
	var visit func(name string)
	visit = func(name string) {
		f := byName[name]
		if f == nil {
			return
		}
		delete(byName, name)
		for _, source := range f.Sources {
			visit(source.Pipeline)
		}
		sorted = append(sorted, f)
	}
	for _, f := range files {
		visit(f.Name)
	}
	return sorted
}

// CheckTogether reports what an apply would refuse of the links between files,
// so that it is known before the first of them is applied.
func CheckTogether(files []*spec.File) (faults error) {
	sorted, place := InOrder(files), map[string]int{}
	for i, f := range sorted {
		place[f.Name] = i
	}
	for i, f := range sorted {
		for j, source := range f.Sources {
			at, given := place[source.Pipeline]
			if !given {
				continue
			}
			_, fault := unchainable(&sorted[at].Pipeline)
			if at > i { // no order puts it first
				fault = fmt.Sprintf("reads from %s, so this pipeline would feed itself", f.Name)
			}
			if fault != "" {
				faults = errors.Join(faults, f.Errorf(fmt.Sprintf("/sources/%d/pipeline", j), "%s %s", source.Pipeline, fault))
			}
		}
	}
	return faults
}
