package offline

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/records"
	"github.com/wasmark/wasmark/host/internal/spec"
)

// fieldsOf finds the names of fields in a plugin's config, for reading a CSV
// header. Of builtin:stats it knows which they are. Of another plugin, any word
// may be one. needed are the fields that the host itself reads.
func fieldsOf(p *spec.Pipeline, needed []string) records.Fields {
	var config map[string]any
	_ = json.Unmarshal(p.Plugin.Config, &config) // only a number out of range can fail, and it is no name
	where, _ := config["where"].(map[string]any)
	filters := slices.Sorted(maps.Keys(where))
	fields := records.Fields{Verbatim: slices.Concat(words(config["key"]), words(config["partition"]), filters)}

	if p.Plugin.Ref != "builtin:stats" {
		all := words(config)
		fields.Needed, fields.Possible = needed, slices.Concat(all, arguments(all), filters)
		return fields
	}
	needed = slices.Concat(needed, words(config["time"]), words(config["key"]), filters, arguments(words(config["aggregates"])))
	if p.Watermark.PartitionBy.Kind == spec.ByPlugin {
		needed = append(needed, words(config["partition"])...)
	}
	for _, name := range needed {
		if !strings.HasPrefix(name, "$") && !slices.Contains(fields.Needed, name) {
			fields.Needed = append(fields.Needed, name)
		}
	}
	fields.Possible = words(config["watermark"])
	return fields
}

// words returns the strings in a JSON value.
func words(value any) (found []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			found = append(found, words(item)...)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = append(found, words(value[key])...)
		}
	}
	return found
}

// arguments returns the names in calls such as top(10, shop, amount).
func arguments(calls []string) (names []string) {
	for _, call := range calls {
		function, list, ok := strings.Cut(strings.TrimSuffix(strings.TrimSpace(call), ")"), "(")
		if !ok {
			continue
		}
		parts := []string{list}
		if strings.EqualFold(strings.TrimSpace(function), "top") {
			parts = strings.Split(list, ",")[1:]
		}
		for _, name := range parts {
			if name = strings.TrimSpace(name); name != "" && name != "*" {
				names = append(names, name)
			}
		}
	}
	return names
}
