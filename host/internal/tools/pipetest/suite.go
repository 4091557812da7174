// Package pipetest runs the YAML tests that lie beside a pipeline: on virtual
// time, with the real plugin and engine, and with no broker. docs/testing.md
// describes the format.
package pipetest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Suite is a test file.
type Suite struct {
	Path     string
	Pipeline *spec.File
	Tests    []*Test

	fields func() []abi.Field // that the plugin lists
}

// Test is one scenario, which starts from a pipeline that has read nothing.
type Test struct {
	Name string
	Line int

	steps []spec.Value
}

var extensions = []string{".yaml", ".yml"}

// split cuts NAME.test.yaml, or NAME.yaml, down to NAME. It gives "" for a file that is not YAML.
func split(path string) (stem string, isTest bool) {
	ext := filepath.Ext(path)
	if !slices.Contains(extensions, strings.ToLower(ext)) {
		return "", false
	}
	stem = strings.TrimSuffix(path, ext)
	if inner := filepath.Ext(stem); strings.EqualFold(inner, ".test") {
		return strings.TrimSuffix(stem, inner), true
	}
	return stem, false
}

// yamlFile returns the path stem.yaml or stem.yml, whichever exists. If neither does, it returns the first.
func yamlFile(stem string) (path string, found bool) {
	for _, ext := range extensions {
		if _, err := os.Stat(stem + ext); err == nil {
			return stem + ext, true
		}
	}
	return stem + extensions[0], false
}

// Find returns the test files that paths name. A pipeline file stands for the
// test file beside it, and a folder for all beneath it but those in hidden
// folders. A path that leads to no test is an error.
func Find(paths ...string) ([]string, error) {
	var (
		files  []string
		faults []error
	)
	for _, path := range paths {
		found, err := find(filepath.Clean(path))
		faults = append(faults, err)
		for _, file := range found {
			if !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files, errors.Join(faults...)
}

func find(root string) (files []string, err error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	switch stem, isTest := split(root); {
	case info.IsDir():
	case isTest:
		return []string{root}, nil
	case stem == "":
		return nil, fmt.Errorf("%s is neither a pipeline nor a test file; tests are in files named NAME.test.yaml", root)
	default:
		path, found := yamlFile(stem + ".test")
		if !found {
			return nil, fmt.Errorf("%s has no tests; write them in %s", root, path)
		}
		return []string{path}, nil
	}
	// The separator makes the walk follow a root that is a symbolic link.
	top := root + string(filepath.Separator)
	err = filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		switch _, isTest := split(path); {
		case err != nil || path == top:
			return err
		case d.Name()[0] == '.' && d.IsDir():
			return fs.SkipDir
		case d.Name()[0] != '.' && isTest && !d.IsDir():
			files = append(files, path)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("no test found in or beneath %s; the tests of NAME.yaml go in NAME.test.yaml beside it", root)
	}
	return files, err
}

// Load reads a test file and its pipeline. Its error joins a [*spec.Error] for every fault. If a test sends a file,
// Load calls fieldsOf once for the fields that the pipeline's plugin lists.
func Load(path string, values *spec.Values, fieldsOf func(*spec.File) []abi.Field) (*Suite, error) {
	data, err := loader.ReadFile(path, limit.PipelineBytes)
	if err != nil {
		return nil, err
	}
	root, err := spec.ParseValue(path, data)
	if err != nil {
		return nil, err
	}
	s := &Suite{Path: path}
	s.fields = sync.OnceValue(func() []abi.Field { return fieldsOf(s.Pipeline) })
	fields := root.Fields("a test file", "tests", "pipeline", "name")
	for _, v := range list(root, fields, "tests", "name: …") {
		s.add(v)
	}
	if err := s.loadPipeline(root, fields, values); s.Pipeline == nil {
		return nil, errors.Join(root.Err(), err)
	}
	// The scripts are made again for the run, so that only one at a time is in memory.
	for _, t := range s.Tests {
		s.compile(t)
	}
	if err := root.Err(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Suite) add(v spec.Value) {
	before := v.Faults()
	fields := v.Fields("a test", "name", "steps")
	t := &Test{Line: v.Line()}
	if name, ok := fields["name"]; ok {
		t.Name = text(name)
	} else if v.Faults() == before {
		v.Failf("the test has no name; add one that says what it shows")
	}
	if i := slices.IndexFunc(s.Tests, func(other *Test) bool { return other.Name == t.Name }); i >= 0 && t.Name != "" {
		fields["name"].Failf("the test on line %d has this name too; give each its own", s.Tests[i].Line)
	}
	if _, ok := fields["steps"]; ok || v.Faults() == before {
		t.steps = list(v, fields, "steps", "send: …")
	}
	s.Tests = append(s.Tests, t)
}

// list reads a list that must be there, and not be empty.
func list(parent spec.Value, fields map[string]spec.Value, key, example string) []spec.Value {
	v, ok := fields[key]
	if !ok {
		if key != "tests" || parent.Faults() == 0 {
			parent.Failf("%s: missing; add a list whose items start like \"- %s\"", key, example)
		}
		return nil
	}
	items, _ := v.Items()
	if len(items) == 0 {
		v.Failf("%s: expected at least one item that starts like \"- %s\"", key, example)
	}
	return items
}

func (s *Suite) loadPipeline(root spec.Value, fields map[string]spec.Value, values *spec.Values) error {
	stem, _ := split(s.Path)
	path, found := yamlFile(stem)
	if v, ok := fields["pipeline"]; ok {
		path = s.resolve(text(v))
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			v.Failf("pipeline: there is no file %s; a relative path counts from the test file's folder", path)
			return nil //nolint:nilerr // it is among the test file's faults
		}
	} else if !found {
		root.Failf("there is no pipeline %s beside this file; rename one of them, or add \"pipeline: FILE\"", filepath.Base(path))
		return nil
	}
	files, err := loader.Load(values, path)
	if err != nil {
		return err
	}
	var names []string
	for _, f := range files {
		names = append(names, f.Name)
	}
	if v, ok := fields["name"]; ok {
		if i := choose(v, "pipeline", names); i >= 0 {
			s.Pipeline = files[i]
		}
	} else if len(files) == 1 {
		s.Pipeline = files[0]
	} else {
		root.Failf("%s holds %s; choose one, as in \"name: %s\"", path, strings.Join(names, ", "), names[0])
	}
	return nil
}

func (s *Suite) resolve(path string) string {
	path = filepath.FromSlash(path)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.Path), path)
}
