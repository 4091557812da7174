package spec

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

// schemaCheck returns what an editor would say of each document of a file.
func schemaCheck(t *testing.T) func(text string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(Schema))
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("pipeline.json", document)
	}
	if err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("pipeline.json")
	return func(text string) error {
		for _, root := range readDocuments(&yamlnode.Report{}, []byte(text)) {
			value, err := jsonschema.UnmarshalJSON(bytes.NewReader(root.JSON()))
			if err == nil {
				err = schema.Validate(value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

type schemaNode struct {
	Description string
	Properties  map[string]schemaNode
	Items       *schemaNode
	Enum        []string
}

func schemaKeys(t *testing.T) map[string]schemaNode {
	t.Helper()
	var root schemaNode
	if err := json.Unmarshal([]byte(Schema), &root); err != nil {
		t.Fatal(err)
	}
	keys := map[string]schemaNode{}
	var walk func(string, schemaNode)
	walk = func(path string, n schemaNode) {
		if n.Items != nil {
			n = *n.Items
		}
		for name, child := range n.Properties {
			keys[joinKey(path, name)] = child
			walk(joinKey(path, name), child)
		}
	}
	walk("", root)
	return keys
}

func TestSchemaHasTheKeysOfTheParser(t *testing.T) {
	keys := schemaKeys(t)
	want := slices.Sorted(slices.Values(knownKeys))
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(keys))); diff != "" {
		t.Errorf("schema.json differs from the parser (-parser +schema):\n%s", diff)
	}
	for key, n := range keys {
		if n.Description == "" {
			t.Errorf("%s has no description", key)
		}
	}
}

func TestSchemaTakesTheExamples(t *testing.T) {
	check := schemaCheck(t)
	paths, _ := filepath.Glob("../../../../configs/pipelines/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range append(paths, "testdata/full.yaml") {
		text, err := os.ReadFile(path)
		if err == nil && !strings.HasSuffix(path, ".test.yaml") {
			err = check(string(text))
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	if err := check(string(parseOne(t, full(t)).YAML())); err != nil {
		t.Errorf("a stored pipeline: %v", err)
	}
}

// withValue returns a pipeline that is valid if the value is, with what that key needs around it.
func withValue(key, value string) string {
	section, name := splitKey(key)
	around := map[string]map[string]string{
		"":          {"name": "p", "plugin": "{ref: x}", "window": "{type: session, gap: 1s}"},
		"plugin":    {"ref": "x"},
		"sources":   {"stream": "S"},
		"window":    {"type": "sliding", "size": "1d", "slide": "10s"},
		"watermark": {"partition_by": "plugin"},
	}
	switch {
	case key == "sources.pipeline":
		delete(around, section)
	case key == "window.gap", key == "window.type" && value == "session":
		around[section] = map[string]string{"type": "session", "gap": "1s"}
	case key == "window.unit", key == "window.time_zone", key == "window.type" && value == "calendar":
		around[section] = map[string]string{"type": "calendar", "unit": "day"}
	case key == "window.type" && value == "tumbling":
		delete(around[section], "slide")
	case key == "window.step", key == "window.type" && value == "cumulative":
		around[section] = map[string]string{"type": "cumulative", "size": "1d", "step": "1h"}
	case key == "emit.empty":
		around[""]["window"] = "{type: tumbling, size: 1h}"
	case key == "late.coalesce":
		around[section] = map[string]string{"allowed": "1h"}
	case key == "watermark.scope":
		around[section] = map[string]string{"max_wait": "1h"}
	case key == "tables.bucket":
		around[section] = map[string]string{"name": "t"}
	case section == "tables":
		around[section] = map[string]string{"name": "t", "file": "f", "key": "k"}
	case name == "completeness", name == "max_lag", name == "strategy" && value == "adaptive":
		around[section] = map[string]string{"strategy": "adaptive", "completeness": "99%", "max_lag": "1m"}
	}
	flow := func(section, name, value string) string {
		entries := []string{name + ": " + value}
		for other, value := range around[section] {
			if other != name {
				entries = append(entries, other+": "+value)
			}
		}
		return "{" + strings.Join(entries, ", ") + "}"
	}
	text := flow(section, name, value)
	switch section {
	case "":
		return text
	case "sources", "tables":
		text = "[" + text + "]"
	}
	return flow("", section, text)
}

func TestSchemaAndParserAgreeOnValues(t *testing.T) {
	check, keys := schemaCheck(t), schemaKeys(t)
	values := strings.Fields(`30s 1h30m 1.5m 5 1 6 0.5 5x off never latest 64MiB 1GB 99.5% soon "" null {} [a,b] [a,a] {a:1}
		"2026-04-01T00:00:00Z" 2026-04-01 "token:2" "token:x" "header:Id" subject UTC "a.b"`)
	for _, n := range keys {
		values = append(values, n.Enum...)
	}
	for key := range keys {
		for _, value := range values {
			text := withValue(key, strings.Replace(value, "a:1", "a: 1", 1))
			_, parsed := Parse("p.yaml", []byte(text))
			switch checked := check(text); {
			case parsed == nil && checked != nil:
				t.Errorf("the schema refuses what the parser takes: %s\n%v", text, checked)
			case parsed != nil && checked == nil && key != "window.time_zone": // only the parser has the list of zones
				t.Errorf("the schema takes what the parser refuses: %s\n%v", text, parsed)
			}
		}
	}
}

func TestSchemaAndParserAgreeOnSystems(t *testing.T) {
	check := schemaCheck(t)
	example, err := os.ReadFile("../../../../configs/lineage/systems.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		string(example): true,
		"{system: a, type: job, reads: {stream: S, subjects: s.>, consumer: c}, labels: {n: 1}}": true,
		"{system: a}":                                             false,
		"{system: a, type: castle}":                               false,
		"{system: a, type: job, window: {size: 1s}}":              false,
		"{system: a, type: job, reads: [{system: b, stream: S}]}": false,
	} {
		_, parsed := ParseSystems("f", []byte(text))
		if checked := check(text); (parsed == nil) != valid || (checked == nil) != valid {
			t.Errorf("%.80s: the parser says %v, and the schema %v", text, parsed, checked)
		}
	}
}
