package records

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

func TestFieldsOfAConfig(t *testing.T) {
	config := `{"time":"$arrival","key":["k","l"],"partition":"p","where":{"w":"x"},` +
		`"aggregates":{"n":"count","a":"sum( a, b )","b":"top(3, k, by)"}}`
	verbatim := []string{"k", "l", "p", "w"}
	for ref, want := range map[string]Fields{
		"builtin:stats": {Needed: []string{"at", "k", "l", "w", "a, b", "by"}, Verbatim: verbatim},
		"own.wasm": {Needed: []string{"at"}, Verbatim: verbatim, Possible: []string{
			"sum( a, b )", "top(3, k, by)", "count", "k", "l", "p", "$arrival", "x", "a, b", "k", "by", "w",
		}},
	} {
		got := FieldsOf(&spec.Pipeline{Plugin: spec.Plugin{Ref: ref, Config: []byte(config)}}, []string{"at"})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(ref, diff)
		}
	}
}

func TestOnlyNumbersAreRespelt(t *testing.T) {
	computing := func(aggregates string) *spec.Pipeline {
		return &spec.Pipeline{Plugin: spec.Plugin{Ref: "builtin:stats", Config: []byte(`{"time":"t","aggregates":{` + aggregates + `}}`)}}
	}
	p := computing(`"a":"count(c)","b":"First(f)","c":"last(l)","d":"last(v)","e":"sum(v)","f":"top(3, id, by)"`)
	if diff := cmp.Diff([]string{"c", "f", "l", "id"}, FieldsOf(p, nil).Verbatim); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"c", "f", "id"}, FieldsOfAll([]*spec.Pipeline{p, computing(`"a":"max(l)"`)}).Verbatim); diff != "" {
		t.Error("beside a pipeline that needs a number:", diff)
	}
}
