package tune

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Partitioning is a way to give records their partition: a value of
// watermark.partition_by, and for builtin:stats perhaps the field to read.
type Partitioning struct {
	by    spec.PartitionBy
	field string
}

// ParsePartitioning reads a value of watermark.partition_by, or field:NAME.
func ParsePartitioning(text string) (Partitioning, error) {
	kind, rest, _ := strings.Cut(text, ":")
	p := Partitioning{by: spec.PartitionBy{Kind: spec.PartitionKind(kind)}}
	token, _ := strconv.Atoi(rest)
	switch {
	case kind == text && (p.by.Kind == spec.ByNone || p.by.Kind == spec.BySubject || p.by.Kind == spec.ByPlugin):
	case p.by.Kind == spec.ByToken && token > 0:
		p.by.Token = token
	case p.by.Kind == spec.ByHeader && rest != "":
		p.by.Header = rest
	case kind == "field" && rest != "":
		p.by.Kind, p.field = spec.ByPlugin, rest
	default:
		return p, fmt.Errorf("%q is unknown; use none, subject, token:N, header:NAME, plugin or field:NAME", text)
	}
	return p, nil
}

func (p Partitioning) String() string {
	switch {
	case p.field != "":
		return "field:" + p.field
	case p.by.Kind == spec.ByToken:
		return "token:" + strconv.Itoa(p.by.Token)
	case p.by.Kind == spec.ByHeader:
		return "header:" + p.by.Header
	}
	return string(p.by.Kind)
}

// stats is the one plugin whose partition tune can choose. It does so by writing partitionSetting into the config.
const (
	stats            = "builtin:stats"
	partitionSetting = "partition"
)

func configOf(p *spec.File) (config map[string]json.RawMessage) {
	_ = json.Unmarshal(p.Plugin.Config, &config) // it is an object
	return config
}

// likelyPartitionings returns the partitionings to try when the user names none. fields are those that the plugin lists.
func likelyPartitionings(p *spec.File, fields []abi.Field) []Partitioning {
	if p.Watermark.PartitionBy.Kind != spec.ByNone {
		return []Partitioning{{by: spec.PartitionBy{Kind: spec.ByNone}}}
	}
	likely := []Partitioning{{by: spec.PartitionBy{Kind: spec.BySubject}}}
	byPlugin := Partitioning{by: spec.PartitionBy{Kind: spec.ByPlugin}}
	keys := namesUsedAs(abi.UseKey, fields)
	if p.Plugin.Ref == stats {
		// The report repeats the setting as it is written, which may be a header or a computed field.
		_ = json.Unmarshal(configOf(p)[partitionSetting], &byPlugin.field) // it stays empty if there is none
	}
	switch {
	case byPlugin.field != "" || len(namesUsedAs(abi.UsePartition, fields)) > 0:
		return append(likely, byPlugin)
	case p.Plugin.Ref == stats && len(keys) == 1:
		byPlugin.field = keys[0]
		return append(likely, byPlugin)
	}
	return likely
}

func namesUsedAs(use abi.Use, fields []abi.Field) (names []string) {
	for _, f := range fields {
		if f.Uses&use != 0 {
			names = append(names, string(f.Name))
		}
	}
	return names
}

// apply returns the pipeline partitioned this way.
func (p Partitioning) apply(pipeline spec.File) (_ spec.File, err error) {
	pipeline.Watermark.PartitionBy, pipeline.Watermark.Partitions = p.by, nil
	if p.field == "" {
		return pipeline, nil
	}
	if pipeline.Plugin.Ref != stats {
		return pipeline, fmt.Errorf("%s works only with %s; for %s, use plugin", p, stats, pipeline.Plugin.Ref)
	}
	config := configOf(&pipeline)
	config[partitionSetting], err = json.Marshal(p.field)
	if err == nil {
		pipeline.Plugin.Config, err = json.Marshal(config)
	}
	return pipeline, err
}
