package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
)

func TestLookups(t *testing.T) {
	for expression, want := range map[string]string{
		"lookup('shops', k).name": `"Harbour"`, "lookup('shops', 7).name": `"Seven"`, "lookup('shops', 'none').name": "null",
		"lookup('shops', nothing).name": "null", "lookup('shops', k).at.floors[1] + 1": "3", "lookup('rates', k) * 2": "3",
		"lookup('shops', lookup('shops', k).parent).name": `"Seven"`,
		"lookup('rates', k).name":                         `record 1: row "a" of table rates is not a JSON object`,
	} {
		host := open(t, `{"time":"t","select":{"x":`+quoted("first("+expression+")")+`}}`, untimed)
		host.Tables = map[string]map[string]string{
			"shops": {"a": `{"name":"Harbour","parent":7,"at":{"floors":[1,2]}}`, "7": `{"name":"Seven"}`}, "rates": {"a": "1.5"},
		}
		results, err := host.Results(`{"t":1,"k":"a"}`)
		got := strings.TrimSuffix(strings.TrimPrefix(results[""], `{"x":`), "}")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

// A where sends a record the long way.
func TestIDs(t *testing.T) {
	for _, c := range []struct{ id, members, want string }{
		{`"a"`, `"a":"x|y"`, "x|y"}, {`"a"`, `"a":7`, "7"}, {`"a"`, `"a":"\u0041"`, "A"}, {`"a"`, `"a":null`, ""}, {`"a"`, `"a":""`, ""},
		{`["a","b"]`, `"a":"x|y","b":1`, `x\|y|1`}, {`["a","b"]`, `"a":null,"b":1`, "|1"}, {`["a","b"]`, `"a":null,"b":null`, ""},
	} {
		for _, more := range []string{"", `,"where":"true"`} {
			host := open(t, `{"time":"t","id":`+c.id+`,"select":{"n":"count(*)"}`+more+`}`, untimed|abi.SettingDedupe)
			outputs, err := host.Extract(abi.Record{Payload: fmt.Appendf(nil, `{"t":1772359200,%s}`, c.members)})
			if err != nil || len(outputs) != 1 || string(outputs[0].ID) != c.want {
				t.Errorf("%s of %s%s: got %+v (%v), want the id %q", c.id, c.members, more, outputs, err, c.want)
			}
		}
	}
}

func TestAMemberThatARowLacksIsWarnedOf(t *testing.T) {
	host := open(t, `{"time":"t","select":{"x":"first(lookup('shops', k).Name)"}}`, untimed)
	host.Tables = map[string]map[string]string{"shops": {"a": `{"name":"Harbour"}`}}
	outputs, err := host.Extract(abi.Record{Payload: []byte(`{"t":1772359200,"k":"a"}`)})
	if err != nil || len(outputs) != 2 || !strings.Contains(string(outputs[1].Value), `table shops has no member "Name"`) {
		t.Errorf("got %+v, %v", outputs, err)
	}
}
