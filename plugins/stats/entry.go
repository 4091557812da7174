package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
	"github.com/wasmark/wasmark/sdk/field"
	"github.com/wasmark/wasmark/sdk/raw"
)

var configKeys = []string{
	"each", "nulls", "let", "time", "time_format", "time_zone", "key", "id", "partition", "watermark", "where", "select", "having",
	"aggregates",
}

// entry is a value of the config, with its place.
type entry struct {
	*field.Value
	pointer string
	path    string // as a person would say it: select.total
}

// readConfig returns the entries of a config by their keys.
func readConfig(config []byte) (map[string]*entry, error) {
	given := map[string]*entry{}
	if len(config) == 0 || string(config) == "null" {
		return given, nil
	}
	root, err := field.Parse(config)
	if err != nil {
		return nil, err
	}
	members, err := (&entry{Value: root, path: "the config"}).members(maxFields, "{time: created_at, select: {n: count(*)}}")
	if err != nil {
		return nil, err
	}
	for _, e := range members {
		if !slices.Contains(configKeys, e.Name()) {
			message := "unknown key " + strconv.Quote(e.Name()) + ": " + suggest.Fix(e.Name(), configKeys)
			return nil, &raw.ConfigError{Pointer: e.pointer, Message: message}
		}
		given[e.Name()] = e
	}
	return given, nil
}

func missingKey(key, fix string) error {
	return &raw.ConfigError{Message: key + " is missing: " + fix}
}

func (e *entry) fail(problem string) error {
	return &raw.ConfigError{Pointer: e.pointer, Message: e.path + " " + problem}
}

// locate turns a fault in the entry's expression into an error of the config.
func (e *entry) locate(err error) error {
	if fault, ok := errors.AsType[*expr.Error](err); ok {
		return (&raw.ConfigError{Pointer: e.pointer, Message: e.path + ": " + fault.Message}).At(fault.Position)
	}
	return err
}

func (e *entry) entries() (list []*entry) {
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	for v := range e.All() {
		path := v.Name()
		if e.pointer != "" {
			path = e.path + "." + path
		}
		list = append(list, &entry{v, e.pointer + "/" + escape.Replace(v.Name()), path})
	}
	return list
}

// oneOrMore returns the entries of a list, or else the entry itself.
func (e *entry) oneOrMore() []*entry {
	if e.Kind() == field.Array {
		return e.entries()
	}
	return []*entry{e}
}

// members returns the entries of a mapping, of which example shows one.
func (e *entry) members(most int, example string) ([]*entry, error) {
	if e.Kind() != field.Object {
		return nil, e.fail("is " + e.Kind().String() + ": write a mapping such as " + example)
	}
	list := e.entries()
	if len(list) > most {
		return nil, e.fail("has more than " + strconv.Itoa(most) + " entries: remove some")
	}
	for i, member := range list {
		if slices.ContainsFunc(list[:i], func(o *entry) bool { return o.Name() == member.Name() }) {
			return nil, member.fail("is given twice: remove one")
		}
	}
	return list, nil
}

// text returns a string or a number that is not empty.
func (e *entry) text(wanted string) (string, error) {
	text, err := e.Text()
	switch {
	case err != nil:
		return "", e.fail("is " + e.Kind().String() + ": write " + wanted)
	case len(text) == 0:
		return "", e.fail("is empty: write " + wanted)
	}
	return string(text), nil
}

// expression returns the tree of the entry's expression, of which example shows one.
func (e *entry) expression(example string) (*expr.Node, error) {
	text, err := e.text("an expression such as " + example)
	if err != nil {
		return nil, err
	}
	n, err := expr.Parse(text)
	return n, e.locate(err)
}
