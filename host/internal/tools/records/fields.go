package records

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/abi"
)

// Plugin is what is known of the fields that a pipeline's plugin reads.
type Plugin struct {
	Listed []abi.Field // nil if the plugin does not list them
	Config []byte      // from which they are then guessed
}

func (p Plugin) fields() []abi.Field {
	if p.Listed != nil {
		return p.Listed
	}
	return guessFields(p.Config)
}

// FieldsOf returns the fields with which to read a file for one pipeline. times names the fields that the host itself reads.
func FieldsOf(p Plugin, times []string) Fields {
	return classify(append(withUses(times, abi.UseNumber), p.fields()...))
}

// FieldsOfAll returns the fields with which to read a file that several pipelines will get. None is needed.
func FieldsOfAll(plugins []Plugin) Fields {
	var all []abi.Field
	for _, p := range plugins {
		all = append(all, p.fields()...)
	}
	f := classify(all)
	read := slices.Concat(f.Needed, f.Possible)
	return Fields{Possible: slices.Sorted(slices.Values(read)), Verbatim: slices.Sorted(slices.Values(f.Verbatim))}
}

// classify joins the uses of each name. A field is needed unless every use is optional. It stays as it is written if
// any use needs its text, or if none takes it as a number.
func classify(fields []abi.Field) (f Fields) {
	var names []string
	uses, needed := map[string]abi.Use{}, map[string]bool{}
	for _, field := range fields {
		name := string(field.Name)
		if _, seen := uses[name]; !seen && name != "" {
			names = append(names, name)
		}
		uses[name] |= field.Uses
		needed[name] = needed[name] || field.Uses&abi.UseOptional == 0
	}
	for _, name := range names {
		if needed[name] {
			f.Needed = append(f.Needed, name)
		} else {
			f.Possible = append(f.Possible, name)
		}
		if uses[name]&(abi.UseNumber|abi.UseText) != abi.UseNumber {
			f.Verbatim = append(f.Verbatim, name)
		}
	}
	return f
}

var bracketed = regexp.MustCompile(`\((.*)\)`)

// guessFields takes each string in a config, and each name between brackets in one, for a field that may hold numbers.
// What stands under the usual names for a key, a partition and a filter is taken for text.
func guessFields(configJSON []byte) []abi.Field {
	var config map[string]any
	_ = json.Unmarshal(configJSON, &config) // only a number that is out of range can fail, and a number is not a field's name
	texts := stringsIn(config)
	var arguments []string
	for _, text := range texts {
		if match := bracketed.FindStringSubmatch(text); match != nil {
			for _, name := range append(strings.Split(match[1], ","), match[1]) {
				arguments = append(arguments, strings.TrimSpace(name))
			}
		}
	}
	filters, _ := config["where"].(map[string]any)
	verbatim := slices.Concat(stringsIn(config["key"]), stringsIn(config["partition"]), slices.Sorted(maps.Keys(filters)))
	return append(withUses(append(texts, arguments...), abi.UseNumber|abi.UseOptional), withUses(verbatim, abi.UseText|abi.UseOptional)...)
}

func withUses(names []string, uses abi.Use) (fields []abi.Field) {
	for _, name := range names {
		fields = append(fields, abi.Field{Uses: uses, Name: []byte(name)})
	}
	return fields
}

// stringsIn returns the strings in a JSON value.
func stringsIn(value any) (found []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			found = append(found, stringsIn(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = append(found, stringsIn(value[key])...)
		}
	}
	return found
}
