package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// changeSet is the pipelines that apply or diff is given, and what to do with them.
type changeSet struct {
	paths       []string
	prune       bool
	selector    string
	readRestart func() (api.Restart, error)

	restart api.Restart
	files   []*spec.File // each after those that it reads
	systems []*spec.System
	modules map[string][]byte            // by path
	tables  map[string]map[string][]byte // by pipeline and table
}

func addChangeSetFlags(cmd *cobra.Command) *changeSet {
	s := &changeSet{readRestart: addRestartFlags(cmd), modules: map[string][]byte{}, tables: map[string]map[string][]byte{}}
	flags := cmd.Flags()
	flags.StringArrayVarP(&s.paths, "file", "f", nil, "a pipeline `FILE`, a folder of them, or - for standard input")
	flags.BoolVar(&s.prune, "prune", false, "delete the pipelines and systems that match --selector and are not in the files")
	flags.StringVarP(&s.selector, "selector", "l", "", "with --prune: the `labels` that mark the pipelines these files own")
	return s
}

// load reads and checks all files before anything is sent. The argument more holds the further paths that a shell wildcard after
// -f expanded to.
func (s *changeSet) load(cmd *cobra.Command, more []string) (err error) {
	s.restart, err = s.readRestart()
	if err != nil {
		return err
	}
	paths := slices.Concat(s.paths, more)
	switch _, err := spec.ParseSelector(s.selector); {
	case len(paths) == 0:
		return usageErrorf("%s needs -f with a pipeline file, a folder of them, or - for standard input", cmd.Name())
	case s.prune != (strings.TrimSpace(s.selector) != ""):
		return usageErrorf("--prune and --selector go together, as in --prune -l team=payments")
	case err != nil:
		return usageError{err}
	}
	s.files, s.systems, err = loadAllWithInput(cmd, paths)
	if err != nil {
		return err
	}
	if s.restart.IfRevision != nil && len(s.files) > 1 {
		return usageErrorf("--if-revision is for one pipeline, but there are %d", len(s.files))
	}
	for _, f := range s.files {
		contents, _, fault := readTableFiles(f, func(string) {}) // the host gives the warnings
		s.tables[f.Name], err = contents, errors.Join(err, f.CheckServe(), fault)
		if path := modulePath(f); path != "" && s.modules[path] == nil {
			s.modules[path], fault = localModule(f)
			err = errors.Join(err, fault)
		}
	}
	s.files = definitions.InOrder(s.files)
	return errors.Join(err, definitions.CheckTogether(s.files))
}

// loadAllWithInput is loadAll for paths among which - stands for standard input.
func loadAllWithInput(cmd *cobra.Command, paths []string) ([]*spec.File, []*spec.System, error) {
	values, err := valuesOf(cmd)
	if err != nil {
		return nil, nil, err
	}
	named := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return path == "-" })
	files, systems, err := loader.LoadAll(values, named...)
	if err != nil || len(named) == len(paths) {
		return files, systems, err
	}
	text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), limit.PipelineBytes+1))
	if err != nil {
		return nil, nil, fmt.Errorf("read standard input: %w", err)
	}
	piped, declared, err := values.ParseAll("standard input", text)
	for _, f := range piped {
		if i := slices.IndexFunc(files, func(other *spec.File) bool { return other.Name == f.Name }); i >= 0 {
			return nil, nil, f.Errorf("/name", "the name %q is already used in %s; give each pipeline its own", f.Name, files[i].Path)
		}
	}
	systems = append(systems, declared...)
	return append(files, piped...), systems, errors.Join(err, spec.CheckUniqueSystems(systems))
}

func modulePath(f *spec.File) string {
	path, _ := loader.LocalPath(f.Plugin.Ref, filepath.Dir(f.Path))
	return path
}

// localModule reads a pipeline's plugin if that is a file, and otherwise returns nil.
func localModule(f *spec.File) ([]byte, error) {
	if modulePath(f) == "" {
		return nil, nil
	}
	wasm, _, err := loader.Resolve(f.Plugin.Ref, filepath.Dir(f.Path), fetchPlugin)
	if err == nil && len(wasm) == 0 {
		err = fmt.Errorf("%s is empty", modulePath(f))
	}
	if err != nil {
		return nil, f.Errorf("/plugin/ref", "plugin.ref: %w", err)
	}
	return wasm, nil
}

// stale returns the pipelines that --prune deletes.
func (s *changeSet) stale(r *remote) ([]api.Pipeline, error) {
	if !s.prune {
		return nil, nil
	}
	given := map[string]bool{}
	for _, f := range s.files {
		given[f.Name] = true
	}
	matching, err := r.List(r.ctx, s.selector)
	return slices.DeleteFunc(matching, func(p api.Pipeline) bool { return given[p.Name] }), err
}
