package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// Values fill in the ${NAME} of pipeline files. A file gives its pipelines once for each entry. The zero value has one entry,
// which is empty.
type Values struct {
	Path    string // of the file that they were read from, if any
	entries []map[string]*yamlnode.Node
}

// ParseValues reads a map of names and values, or a list of such maps.
func ParseValues(filename string, data []byte) (*Values, error) {
	v, r := &Values{Path: filename}, &yamlnode.Report{Path: filename}
	for _, root := range readDocuments(r, data) {
		entries := root.Items
		if root.Kind != yamlnode.List {
			entries = []*yamlnode.Node{root}
		}
		for _, entry := range entries {
			v.entries = append(v.entries, readValues(r, entry))
		}
	}
	if len(v.entries) == 0 && r.Len() == 0 {
		r.Addf(yamlnode.Position{}, `there are no values here; write "region: east", or a list of such maps`)
	}
	return v, r.Err()
}

func readValues(r *yamlnode.Report, entry *yamlnode.Node) map[string]*yamlnode.Node {
	if entry.Kind != yamlnode.Map {
		r.Addf(entry.At, `expected names with their values, as in "region: east", not %s`, entry.Describe())
	}
	values := map[string]*yamlnode.Node{}
	for _, e := range entry.Entries {
		switch {
		case !yamlnode.ValueName.MatchString(e.Key):
			r.Addf(e.At, "%s %s", quote(e.Key), valueNameRule)
		case !e.Value.IsScalar():
			r.Addf(e.At, `%s: expected one value, not %s; an empty text is written ""`, e.Key, e.Value.Describe())
		}
		values[e.Key] = e.Value
	}
	return values
}

const valueNameRule = "cannot name a value; use letters, digits and _, and start with a letter"

// Set takes NAME=VALUE, and gives every entry that value.
func (v *Values) Set(assignment string) error {
	name, text, assigns := strings.Cut(assignment, "=")
	if !assigns {
		return fmt.Errorf("%s is not NAME=VALUE", quote(assignment))
	}
	if !yamlnode.ValueName.MatchString(name) {
		return fmt.Errorf("%s %s", quote(name), valueNameRule)
	}
	if len(v.entries) == 0 {
		v.entries = append(v.entries, map[string]*yamlnode.Node{})
	}
	for _, entry := range v.entries {
		entry[name] = yamlnode.Scalar(text)
	}
	return nil
}

// ParseAll is the function [ParseAll] with the values filled in. A document that comes out the same for several entries counts
// once. If v is nil, ${NAME} stays text.
func (v *Values) ParseAll(filename string, data []byte) (files []*File, systems []*System, err error) {
	r := &yamlnode.Report{Path: filename}
	if v == nil || !fitsLimit(r, data) {
		return ParseAll(filename, data)
	}
	template := yamlnode.ReadTemplate(r, data)
	if err := r.Err(); err != nil {
		return nil, nil, err
	}
	entries, seen := v.entries, map[string]bool{}
	if len(entries) == 0 {
		entries = append(entries, nil)
	}
	for i, entry := range entries {
		roots := template.Fill(r, entry)
		if r.Len() > 0 {
			roots = nil // a missing value would cause more faults
		}
		some, declared, err := readAll(r, roots)
		if err != nil && len(entries) > 1 {
			err = errors.Join(err, &Error{Path: v.Path, Err: fmt.Errorf("that was with entry %d of this list", i+1)})
		}
		if err != nil {
			return nil, nil, err
		}
		repeats := func(text string) bool {
			repeated := seen[text] && i > 0
			seen[text] = true
			return repeated
		}
		files = append(files, slices.DeleteFunc(some, func(f *File) bool { return repeats(string(f.root.JSON())) })...)
		systems = append(systems, slices.DeleteFunc(declared, func(s *System) bool { return repeats(s.YAML) })...)
	}
	return unlessRepeated(files, systems)
}
