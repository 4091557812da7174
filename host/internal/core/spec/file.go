package spec

import (
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// Error is a fault in a file, with its line and column.
type Error = yamlnode.Error

// File is a pipeline together with the place where it was written.
type File struct {
	Pipeline
	Path string

	root *yamlnode.Node
}

// Errorf returns an [*Error] at the value that the JSON Pointer names, or at
// its nearest parent that the file has.
func (f *File) Errorf(pointer string, format string, args ...any) error {
	return f.ErrorWithin(pointer, 0, fmt.Errorf(format, args...))
}

// ErrorWithin is like [File.Errorf], but for one byte of a string. The position counts from 1, and 0 stands for the whole value.
func (f *File) ErrorWithin(pointer string, position int, err error) *Error {
	var at yamlnode.Position
	if f.root != nil {
		n, exact := f.root.Find(pointer)
		at = n.At
		if exact && position > 0 {
			at = n.Within(position - 1)
		}
	}
	return &Error{Path: f.Path, Line: at.Line, Column: at.Column, Pointer: pointer, Position: position, Err: err}
}

// Has reports whether the file itself, and not a default, gives the value at a JSON Pointer.
func (f *File) Has(pointer string) bool {
	if f.root == nil {
		return false
	}
	_, exact := f.root.Find(pointer)
	return exact
}

// Parse reads the pipelines in data, one for each YAML document. Its error
// joins an [*Error] for every fault, in the order of the file.
// It leaves out the systems.
func Parse(filename string, data []byte) ([]*File, error) {
	files, systems, err := ParseAll(filename, data)
	if err == nil && len(files) == 0 {
		err = systems[0].Fault(errors.New("there are only outside systems here, and no pipeline"))
	}
	return files, err
}

// ParseAll is [Parse] for a file that may also, or only, declare systems.
func ParseAll(filename string, data []byte) (files []*File, systems []*System, err error) {
	r := &yamlnode.Report{Path: filename}
	files, systems, err = readAll(r, readDocuments(r, data))
	if err != nil {
		return nil, nil, err
	}
	return unlessRepeated(files, systems)
}

// readAll reads each document as a pipeline or a system. It fails if r has any fault by then.
func readAll(r *yamlnode.Report, roots []*yamlnode.Node) (files []*File, systems []*System, err error) {
	for _, root := range roots {
		if root.Child("system") != nil {
			systems = append(systems, readSystem(r, root))
			continue
		}
		f := &File{Path: r.Path, root: root}
		readPipeline(r, root, &f.Pipeline)
		files = append(files, f)
	}
	if len(files)+len(systems) == 0 && r.Len() == 0 {
		r.Addf(yamlnode.Position{Line: 1, Column: 1}, "there is no pipeline here; a pipeline needs at least name, plugin and window")
	}
	if err := r.Err(); err != nil {
		return nil, nil, err
	}
	for _, f := range files {
		if size := len(f.YAML()); size > limit.PipelineBytes {
			return nil, nil, f.Errorf("",
				"written out in full, this pipeline takes %d bytes, and the limit is %s; shorten its lists or its plugin.config",
				size, humanize.Bytes(limit.PipelineBytes))
		}
	}
	return files, systems, nil
}

func unlessRepeated(files []*File, systems []*System) ([]*File, []*System, error) {
	if err := errors.Join(CheckUnique(files), CheckUniqueSystems(systems)); err != nil {
		return nil, nil, err
	}
	return files, systems, nil
}

// readDocuments reads the YAML of a pipeline file, or of a file that follows the same rules.
func readDocuments(r *yamlnode.Report, data []byte) []*yamlnode.Node {
	if !fitsLimit(r, data) {
		return nil
	}
	return yamlnode.Read(r, data, yamlnode.Strict)
}

func fitsLimit(r *yamlnode.Report, data []byte) bool {
	if len(data) > limit.PipelineBytes {
		r.Addf(yamlnode.Position{}, "the file is larger than %s, the limit for a pipeline file", humanize.Bytes(limit.PipelineBytes))
	}
	return len(data) <= limit.PipelineBytes
}

// quote shows a user's text in a message.
func quote(text string) string { return yamlnode.Quote(text) }

// CheckUnique reports each name that several pipelines have.
func CheckUnique(files []*File) error {
	var faults []error
	first := map[string]*File{}
	for _, f := range files {
		other, taken := first[f.Name]
		if !taken {
			first[f.Name] = f
			continue
		}
		at := other.root.Child("name").At
		if other.Path == f.Path && at == f.root.Child("name").At {
			return f.Errorf("/name", "two entries of --values give the name %q; put a ${NAME} into it that differs between them", f.Name)
		}
		faults = append(faults, f.Errorf("/name", "the name %q is already used at %s:%d; give each pipeline its own", f.Name, other.Path, at.Line))
	}
	return errors.Join(faults...)
}
