package spec

import "testing"

func TestACallWithinBracesStaysWhole(t *testing.T) {
	for text, want := range map[string]string{
		"{n: count, best: top(10, id, v)}":            `{"n":"count","best":"top(10, id, v)"}`,
		"{a: top(1,id,v), b: top(2, id, v), n: f(x)}": `{"a":"top(1, id, v)","b":"top(2, id, v)","n":"f(x)"}`,
		"{a: top(1, Shop ID, Price (EUR))}":           `{"a":"top(1, Shop ID, Price (EUR))"}`,
		"{a: top(1, id}":                              `{"a":"top(1","id":null}`,
		"{a: f(x, y): null}":                          `{"a":"f(x","y)":null}`,
		`{a: "f(x", y)}`:                              `{"a":"f(x","y)":null}`,
		"a: f(x\ny):":                                 `{"a":"f(x","y)":null}`,
	} {
		v, err := ParseValue("p.yaml", []byte(text))
		if err != nil || string(v.JSON()) != want {
			t.Errorf("%s: got %s (%v), want %s", text, v.JSON(), err, want)
		}
	}
}
