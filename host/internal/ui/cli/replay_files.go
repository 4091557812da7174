package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
)

// replayFiles creates a replay's output files, and refuses to overwrite a file that the replay already uses.
type replayFiles struct {
	used    []usedFile
	created []*os.File
}

type usedFile struct {
	role string
	info fs.FileInfo
}

func newReplayFiles(pipeline *spec.File, inputs *replayInputs, tables tableFlag) (*replayFiles, error) {
	files := &replayFiles{}
	for _, input := range inputs.files {
		files.used = append(files.used, usedFile{"the input", input.info})
	}
	module, _ := loader.LocalPath(pipeline.Plugin.Ref, filepath.Dir(pipeline.Path))
	paths := map[string]string{"the pipeline file": pipeline.Path, "the plugin": module}
	for _, t := range pipeline.Tables {
		paths["table "+t.Name] = cmp.Or(tables[t.Name], replay.TablePath(pipeline, &t))
	}
	for role, path := range paths {
		if info, err := os.Stat(path); err == nil {
			files.used = append(files.used, usedFile{role, info})
		}
	}
	if info, err := os.Stdout.Stat(); err == nil {
		return files, files.claim("standard output", info)
	}
	return files, nil
}

func (f *replayFiles) claim(role string, info fs.FileInfo) error {
	for _, used := range f.used {
		if info.Mode().IsRegular() && os.SameFile(info, used.info) {
			return usageErrorf("%s is the same file as %s, and would overwrite it; choose another", role, used.role)
		}
	}
	f.used = append(f.used, usedFile{role, info})
	return nil
}

// create opens both files, and truncates them only once both are known to be safe to overwrite. An empty path gives a nil
// destination.
func (f *replayFiles) create(latePath, rejectedPath string) (late, rejected replay.Destination, err error) {
	late, err = f.open("--late", latePath)
	if err != nil {
		return nil, nil, err
	}
	rejected, err = f.open("--rejected", rejectedPath)
	if err != nil {
		return nil, nil, err
	}
	for _, file := range f.created {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			if err := file.Truncate(0); err != nil {
				return nil, nil, err
			}
		}
	}
	return late, rejected, nil
}

func (f *replayFiles) open(flag, path string) (replay.Destination, error) {
	if path == "" {
		return nil, nil
	}
	role := flag + " " + path
	// Check for a clash before opening the file. If it is also read-only, the clash is the more useful error.
	info, absent := os.Stat(path)
	if absent == nil {
		if err := f.claim(role, info); err != nil {
			return nil, err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	f.created = append(f.created, file)
	info, err = file.Stat()
	if err == nil && absent != nil {
		err = f.claim(role, info)
	}
	return replay.NewLines(file), err
}

func (f *replayFiles) close() (err error) {
	for _, file := range f.created {
		err = errors.Join(err, file.Close())
	}
	return err
}
