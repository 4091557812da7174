package replay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// TablePath returns where the file of one of a pipeline's tables is, or "" for a bucket.
func TablePath(f *spec.File, t *spec.Table) string {
	path := filepath.FromSlash(t.File)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(f.Path), path)
}

// ReadTables reads a pipeline's tables from files, and also returns the memory that they take. given has the paths of files that
// stand in for tables, by name. Each bucket needs one.
func ReadTables(f *spec.File, given map[string]string, note func(string)) (set table.Set, bytes int64, err error) {
	set = table.Set{}
	for i, t := range f.Tables {
		path := cmp.Or(given[t.Name], TablePath(f, &t))
		if path == "" {
			return nil, 0, tableError(f, i, fmt.Errorf("it is a bucket, and only a host reads those; give its rows with --table %s=FILE", t.Name))
		}
		content, err := readTableFile(f, i, path)
		if err != nil {
			return nil, 0, err
		}
		file, _, err := parseTable(f, i, path, content, note)
		if err != nil {
			return nil, 0, err
		}
		set[t.Name], bytes = file, bytes+file.Bytes()
	}
	return set, bytes, nil
}

// TableFiles returns the content of each of a pipeline's tables that is a file, by name.
func TableFiles(f *spec.File) (contents map[string][]byte, err error) {
	contents = map[string][]byte{}
	for i, t := range f.Tables {
		if t.File != "" && err == nil {
			contents[t.Name], err = readTableFile(f, i, TablePath(f, &t))
		}
	}
	return contents, err
}

// ParseTables returns the stored form of each table that contents has a file for.
func ParseTables(f *spec.File, contents map[string][]byte, note func(string)) (stored map[string][]byte, err error) {
	stored = map[string][]byte{}
	for i, t := range f.Tables {
		if content, given := contents[t.Name]; given && t.File != "" && err == nil {
			_, stored[t.Name], err = parseTable(f, i, t.File, content, note)
		}
	}
	return stored, err
}

func readTableFile(f *spec.File, index int, path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && path == TablePath(f, &f.Tables[index]) {
		err = fmt.Errorf("there is no file %s; a relative path counts from the pipeline file's folder", path)
	}
	if err != nil {
		return nil, tableError(f, index, err)
	}
	return content, nil
}

func parseTable(f *spec.File, index int, name string, content []byte, note func(string)) (file *table.File, stored []byte, err error) {
	t := &f.Tables[index]
	stored, err = records.ReadTable(bytes.NewReader(content), name, t.Key, func(message string) { note("table " + t.Name + ": " + message) })
	if err == nil {
		file, err = table.NewFile(stored)
	}
	if err != nil {
		return nil, nil, tableError(f, index, fmt.Errorf("read %s: %w", name, err))
	}
	return file, stored, nil
}

func tableError(f *spec.File, index int, err error) error {
	return f.Errorf(fmt.Sprint("/tables/", index), "table %s: %w", f.Tables[index].Name, err)
}
