package spec

import (
	"strings"
	"testing"
)

const regional = `# ${UNSET} in a comment is no reference
name: orders-${region}
labels: {region: ${region}, "${region}": $${region}}
sources: [{stream: ORDERS, subjects: [orders.${region}.>]}]
plugin: {ref: "builtin:stats", config: {n: ${n:-3}, text: "${n:-3}", note: ${note:-}}}
window: {type: tumbling, size: ${size:-5m}}
shards: ${n:-3}
---
{system: shop, type: service}
`

func fill(values, text string, set ...string) ([]*File, []*System, error) {
	v := &Values{}
	if values != "" {
		var err error
		v, err = ParseValues("values.yaml", []byte(values))
		if err != nil {
			return nil, nil, err
		}
	}
	for _, assignment := range set {
		if err := v.Set(assignment); err != nil {
			return nil, nil, err
		}
	}
	return v.ParseAll("t.yaml", []byte(text))
}

func TestAListOfValuesGivesAPipelineForEachEntry(t *testing.T) {
	files, systems, err := fill("- {region: east, size: 1h}\n- {region: west, n: 4}", regional, "size=10s")
	if err != nil || len(files) != 2 || len(systems) != 1 {
		t.Fatalf("got %d pipelines, %d systems and %v", len(files), len(systems), err)
	}
	for i, want := range []struct{ region, config string }{
		{"east", `{"n":3,"text":"3","note":""}`}, {"west", `{"n":4,"text":"4","note":""}`},
	} {
		f := files[i]
		if f.Name != "orders-"+want.region || f.Sources[0].Subjects[0] != "orders."+want.region+".>" || f.Shards != 3+i ||
			string(f.Plugin.Config) != want.config || f.Window.Size.String() != "10s" ||
			f.Labels["region"] != want.region || f.Labels["${region}"] != "${region}" {
			t.Errorf("entry %d gives:\n%s", i, f.YAML())
		}
	}
}

func TestAValueNeverAddsStructure(t *testing.T) {
	for _, value := range []string{"a\nshards: 9", "[1, 2]", "{a: b}", "x, y: z", "*alias", "null", `"`, "${region}", "a # b", "x}}\n---\n"} {
		files, _, err := fill("", regional, "region=east", "note="+value)
		if err != nil {
			t.Fatalf("%q: %v", value, err)
		}
		again, err := Parse("stored", files[0].YAML())
		if err != nil || again[0].root.Child("plugin").Child("config").Child("note").Text != value || again[0].Shards != 3 {
			t.Errorf("%q gives %v:\n%s", value, err, files[0].YAML())
		}
	}
}

func TestFaultsInValues(t *testing.T) {
	large := "note=" + strings.Repeat("x", 200<<10)
	for _, c := range []struct{ values, text, set, want string }{
		{"size: 1h", regional, "n=1", "t.yaml:2:7: ${region} has no value"},
		{"- region: a\n- size: 1h", regional, "n=1", "values.yaml: that was with entry 2"},
		{"region: a", regional, "size=soon", "t.yaml:6:32: window.size"},
		{"- {region: a, n: 1}\n- {region: a, n: 2}", regional, "size=1h", `two entries of --values give the name "orders-a"`},
		{"region: [a, b]", regional, "n=1", "values.yaml:1:1: region: expected one value, not a list"},
		{"region:", regional, "n=1", "expected one value, not nothing"},
		{"- east", regional, "n=1", "expected names with their values"},
		{"[]", regional, "n=1", "there are no values here"},
		{"the-region: a", regional, "n=1", "cannot name a value"},
		{"", regional, "region", "is not NAME=VALUE"},
		{"", "description: ${note}${note}", large, "with its values filled in, the file is larger"},
	} {
		if _, _, err := fill(c.values, c.text, c.set); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.values, err, c.want)
		}
	}
}

func TestWithoutValuesAReferenceStaysText(t *testing.T) {
	var none *Values
	files, _, err := none.ParseAll("t", []byte("name: a\ndescription: ${x}\nplugin: {ref: a.wasm}\nwindow: {type: tumbling, size: 1s}"))
	if err != nil || files[0].Description != "${x}" {
		t.Errorf("got %v and %v", files, err)
	}
}
