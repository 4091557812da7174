package spec

import (
	"fmt"
	"slices"
	"strings"
)

// knownKeys lists every key of a pipeline, as dotted paths.
var knownKeys = strings.Fields(`
	name description owner labels sla sources tables plugin dedupe watermark window late rejected emit sink batch limits placement
	shards key_groups
	sla.freshness
	plugin.ref plugin.config
	dedupe.within
	watermark.scope watermark.strategy watermark.lag watermark.completeness watermark.max_lag watermark.partition_by watermark.partitions
	watermark.idle_timeout watermark.advance_on_silence watermark.max_wait watermark.interval watermark.max_future
	window.type window.size window.slide window.step window.offset window.gap window.unit window.time_zone
	sink.stream sink.subject sink.replicas sink.min_replicas sink.guarantee sink.bucket sink.pack
	sources.stream sources.subjects sources.pipeline sources.start sources.until sources.name
	tables.name tables.bucket tables.file tables.key tables.digest
	late.allowed late.coalesce late.subject
	rejected.subject
	emit.mode emit.early emit.empty
	batch.linger
	limits.memory limits.state limits.state_memory limits.cpu_weight limits.cpu_max`)

// otherNames maps what other engines call a setting, and what builtin:stats takes, to our key.
var otherNames = map[string]string{
	"allowed_lateness": "late.allowed", "lateness": "late.allowed", "grace": "late.allowed",
	"out_of_orderness": "watermark.lag", "max_out_of_orderness": "watermark.lag", "delay": "watermark.lag",
	"idleness": "watermark.idle_timeout",
	"duration": "window.size", "length": "window.size", "hop": "window.slide", "tz": "window.time_zone",
	"input": "sources", "output": "sink",
	"time": "plugin.config.time", "key": "plugin.config.key", "aggregates": "plugin.config.aggregates",
}

// unknownKey explains a key that its section does not have. It also returns the key that was probably meant.
func unknownKey(section, name string) (message, meant string) {
	message = "unknown key " + quote(name)
	if section != "" {
		message += " in " + section
	}
	if strings.Contains(name, ".") && slices.Contains(knownKeys, joinKey(section, name)) {
		outer, inner := splitKey(name)
		return fmt.Sprintf("%s; write it as %s: {%s: …}", message, outer, inner), joinKey(section, outer)
	}
	if strings.Contains(name, ":") {
		return message + "; put a space after the colon", ""
	}
	meant = SuggestKey(joinKey(section, name), knownKeys)
	parent, right := splitKey(meant)
	if section == "sources" && name == "subject" {
		parent, right, meant = section, "subjects", "sources.subjects"
	}
	if other, ok := otherNames[name]; ok && (meant == "" || parent != section) {
		meant = other
		parent, right = splitKey(meant)
	}
	switch {
	case meant == "":
		return fmt.Sprintf("%s; the keys here are %s", message, strings.Join(keysOf(section), ", ")), ""
	case parent == section:
		return fmt.Sprintf("%s; did you mean %q?", message, right), meant
	case parent == "":
		return fmt.Sprintf("%s; did you mean %q at the top level? Check the indentation", message, right), meant
	}
	return fmt.Sprintf("%s; did you mean %q under %s?", message, right, parent), meant
}

func keysOf(section string) []string {
	var names []string
	for _, key := range knownKeys {
		if parent, name := splitKey(key); parent == section {
			names = append(names, name)
		}
	}
	return names
}
