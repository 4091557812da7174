package records

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/abi"
)

func TestFieldsOfAPlugin(t *testing.T) {
	config := []byte(`{"time":"t","key":["k","l"],"partition":"p","where":{"w":"x"},"of":{"a":"f( a, b )","n":"g()"}}`)
	listed := []abi.Field{
		{Name: []byte("counted")},
		{Name: []byte("amount"), Uses: abi.UseNumber},
		{Name: []byte("both"), Uses: abi.UseNumber | abi.UseText | abi.UseKey},
		{Name: []byte("tip"), Uses: abi.UseNumber | abi.UseOptional},
		{Name: []byte("at"), Uses: abi.UseOptional},
	}
	for name, c := range map[string]struct {
		listed []abi.Field
		want   Fields
	}{
		"a list": {listed, Fields{
			Needed: []string{"at", "counted", "amount", "both"}, Possible: []string{"tip"}, Verbatim: []string{"counted", "both"},
		}},
		"an empty list": {[]abi.Field{}, Fields{Needed: []string{"at"}}},
		"no list": {nil, Fields{
			Needed: []string{"at"}, Possible: []string{"k", "l", "f( a, b )", "g()", "p", "t", "x", "a", "b", "a, b", "w"},
			Verbatim: []string{"k", "l", "p", "w"},
		}},
	} {
		if diff := cmp.Diff(c.want, FieldsOf(Plugin{c.listed, config}, []string{"at"})); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestFieldsOfSeveralPlugins(t *testing.T) {
	got := FieldsOfAll([]Plugin{
		{Listed: []abi.Field{{Name: []byte("seen")}, {Name: []byte("summed")}, {Name: []byte("id"), Uses: abi.UseText}}},
		{Config: []byte(`{"sum":["summed","id"]}`)},
	})
	if diff := cmp.Diff(Fields{Possible: []string{"id", "seen", "summed"}, Verbatim: []string{"id", "seen"}}, got); diff != "" {
		t.Error(diff)
	}
}
