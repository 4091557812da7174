package records

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// FieldsOf finds the names of fields in a plugin's config, for reading a CSV header. For builtin:stats it knows which
// settings name fields. For another plugin, any string in the config may be a field. needed lists the fields that the
// host itself reads.
func FieldsOf(p *spec.Pipeline, needed []string) Fields {
	u := usesOf(p, needed)
	return u.fields()
}

// FieldsOfAll returns the fields with which to read a file that several pipelines will get. None is needed.
func FieldsOfAll(pipelines []*spec.Pipeline) Fields {
	var all uses
	for _, p := range pipelines {
		u := usesOf(p, nil)
		all.Possible = slices.Concat(all.Possible, u.Needed, u.Possible)
		all.Verbatim, all.numbers = append(all.Verbatim, u.Verbatim...), append(all.numbers, u.numbers...)
	}
	f := all.fields()
	slices.Sort(f.Possible)
	slices.Sort(f.Verbatim)
	return Fields{Possible: slices.Compact(f.Possible), Verbatim: slices.Compact(f.Verbatim)}
}

// uses says how a pipeline uses the fields that it reads.
type uses struct {
	Fields           // here Verbatim has only keys, partitions and filters
	numbers []string // these are, or may be, taken as numbers
}

// fields adds to Verbatim every field that nothing reads as a number.
func (u *uses) fields() Fields {
	f := u.Fields
	for _, name := range slices.Concat(f.Needed, f.Possible) {
		if !slices.Contains(u.numbers, name) && !slices.Contains(f.Verbatim, name) {
			f.Verbatim = append(f.Verbatim, name)
		}
	}
	return f
}

func usesOf(p *spec.Pipeline, needed []string) uses {
	var config map[string]any
	_ = json.Unmarshal(p.Plugin.Config, &config) // only a number that is out of range can fail, and a number is not a field's name
	where, _ := config["where"].(map[string]any)
	filters := slices.Sorted(maps.Keys(where))
	fields := Fields{Verbatim: slices.Concat(stringsIn(config["key"]), stringsIn(config["partition"]), filters)}

	if p.Plugin.Ref != "builtin:stats" {
		all := stringsIn(config)
		called, _ := arguments(all)
		fields.Needed, fields.Possible = needed, slices.Concat(all, called, filters)
		return uses{fields, slices.Concat(needed, fields.Possible)}
	}
	aggregated, numbers := arguments(stringsIn(config["aggregates"]))
	numbers = slices.Concat(numbers, needed, stringsIn(config["time"]), stringsIn(config["watermark"]))
	needed = slices.Concat(needed, stringsIn(config["time"]), stringsIn(config["key"]), filters, aggregated)
	if p.Watermark.PartitionBy.Kind == spec.ByPlugin {
		needed = append(needed, stringsIn(config["partition"])...)
	}
	for _, name := range needed {
		if !strings.HasPrefix(name, "$") && !slices.Contains(fields.Needed, name) {
			fields.Needed = append(fields.Needed, name)
		}
	}
	fields.Possible = stringsIn(config["watermark"])
	return uses{fields, numbers}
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

// arguments returns the names in calls such as top(10, shop, amount), and
// those of them that builtin:stats takes as numbers.
func arguments(calls []string) (names, numbers []string) {
	for _, call := range calls {
		function, list, ok := strings.Cut(strings.TrimSuffix(strings.TrimSpace(call), ")"), "(")
		if !ok {
			continue
		}
		parts := []string{list}
		function = strings.ToLower(strings.TrimSpace(function))
		if function == "top" {
			parts = strings.Split(list, ",")[1:]
		}
		numeric := !slices.Contains([]string{"count", "first", "last"}, function)
		for i, name := range parts {
			name = strings.TrimSpace(name)
			if name == "" || name == "*" {
				continue
			}
			names = append(names, name)
			if numeric && i == len(parts)-1 {
				numbers = append(numbers, name)
			}
		}
	}
	return names, numbers
}
