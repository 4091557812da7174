package spec

import "testing"

func TestACallWithinBracesStaysWhole(t *testing.T) {
	for text, want := range map[string]string{
		"{n: count, best: top(10, id, v)}":                `{"n":"count","best":"top(10, id, v)"}`,
		"{a: top(1,id,v), b: top(2, id, v), n: f(x)}":     `{"a":"top(1, id, v)","b":"top(2, id, v)","n":"f(x)"}`,
		"{a: top(1, Shop ID, Price (EUR))}":               `{"a":"top(1, Shop ID, Price (EUR))"}`,
		"{a: round(sum(f(x, y)) / g(1, 2), 2) + 1, b: 1}": `{"a":"round(sum(f(x, y)) / g(1, 2), 2) + 1","b":1}`,
		"{a: x in (1, 2) and y not in (-1, null)}":        `{"a":"x in (1, 2) and y not in (-1, null)"}`,
		"{a: x in ('a', 'b', 'it''s'), b: 1}":             `{"a":"x in ('a', 'b', 'it''s')","b":1}`,
		"{a: x in ('a,b','c ,  d', ')', ': #')}":          `{"a":"x in ('a,b', 'c ,  d', ')', ': #')"}`,
		"{a: split_part(x, ',', 2), b: f('(', 1)}":        `{"a":"split_part(x, ',', 2)","b":"f('(', 1)"}`,
		"{a: f(x, g('10:30')), b: 1}":                     `{"a":"f(x, g('10:30'))","b":1}`,
		`{a: top(1, "Shop ID", v), b: top(1,'a: b',v)}`:   `{"a":"top(1, Shop ID, v)","b":"top(1, a: b, v)"}`,
		"{a: x like 'a,b%', b: 1}":                        `{"a":"x like 'a,b%'","b":1}`,
		"{a: f(0.10, `unit price`, true, 007)}":           "{\"a\":\"f(0.10, `unit price`, true, 007)\"}",
		"{a: count(*) filter (where x in (1, 2))}":        `{"a":"count(*) filter (where x in (1, 2))"}`,
		"{a: f(x, # first\n  y), b: [f(x, y)]}":           `{"a":"f(x, y)","b":["f(x","y)"]}`,
		"{a: top(1, Ann's shop, v), b: Bob's}":            `{"a":"top(1, Ann's shop, v)","b":"Bob's"}`,
		"{a: x ', b: y '}":                                `{"a":"x '","b":"y '"}`,
		"{a: top(1, id}":                                  `{"a":"top(1","id":null}`,
		"{a: f(x, y): null}":                              `{"a":"f(x","y)":null}`,
		`{a: "f(x", y)}`:                                  `{"a":"f(x","y)":null}`,
		"a: f(x\ny):":                                     `{"a":"f(x","y)":null}`,
	} {
		v, err := ParseValue("p.yaml", []byte(text))
		if err != nil || string(v.JSON()) != want {
			t.Errorf("%s: got %s (%v), want %s", text, v.JSON(), err, want)
		}
	}
}
