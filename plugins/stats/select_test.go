package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/aggregate"
	"github.com/wasmark/wasmark/sdk/raw"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

func quoted(text string) string { return string(must(json.Marshal(text))) }

// selectOf returns the value of one entry of select over some records, or why one of them is rejected.
func selectOf(t *testing.T, config, expression string, members ...string) string {
	t.Helper()
	var payloads []string
	for _, member := range members {
		payloads = append(payloads, `{"t":1,`+member+`}`)
	}
	got, err := open(t, `{"time":"t",`+config+`"select":{"x":`+quoted(expression)+`}}`, untimed).Results(payloads...)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSuffix(strings.TrimPrefix(got[""], `{"x":`), "}")
}

func TestExpressions(t *testing.T) {
	const record = `"n":7,"price":"19.990","s":" Größe-42 ","na":"N/A","blank":"","yes":"TRUE","zip":"007","list":[{"p":3}],"o":{"a.b":1}`
	for expression, want := range map[string]string{
		"price * 3 + 0.03": "60", "n / 2": "3.5", "1 / 3": "0.3333333333333333", "n / 0": "null", "-n % 4": "-3", "round(-2.5)": "-3",
		"price": `"19.990"`, "cast(price as number)": "19.99", "zip || n": `"0077"`, "list[0].p + o.`a.b`": "4", "list[1].p": "null",
		"na + 1": "null", "na": `"N/A"`, "blank is null": "true", "coalesce(na, 1000)": "1000", "coalesce(na, n) + 1": "8",
		"upper(trim(s))": `"GRÖßE-42"`, "char_length(s)": "10", "substring(s, 4, 2)": `"öß"`, "substring(s, -3)": `"42 "`,
		"split_part(s, '-', -1) + 1": "43", "split_part(s, '-', 3)": `""`, "s like '_Gr__e%2 '": "true", "'a%' like '_!%' escape '!'": "true",
		"zip = 7": "true", "n = '007'": "false", "n in ('7', 'x')": "true", "zip in (-1, 7.0)": "true", "n + 0 in ('7.0')": "true",
		"1 / 3 * 3 in (2, 1)": "true", "na not in (1)": "null", "zip = '7'": "false", "zip = n": "true", "n < '10'": "true", "n <> 'TEST'": "true", "n > na": "null",
		"yes and n in (1, null)": "null", "yes or s + 1 > 0": "true", "greatest(n, price, 8)": "19.99", "least(n, nothing)": "null",
		"s + 1":           `record 1: field "s" is " Größe-42 ", not a number`,
		"trim(s) + 1":     `record 1: trim(s) is "Größe-42", not a number`,
		"not n":           `record 1: field "n" is 7, not true or false`,
		"lower(list)":     `record 1: field "list" is an array, not a text`,
		"n > s":           `record 1: field "s" is " Größe-42 ", which n > s cannot compare with a number`,
		"round(n, price)": `record 1: an argument of round(n, price) is 19.99, not a whole number`,
	} {
		if got := selectOf(t, "", "first("+expression+")", record); got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestAggregates(t *testing.T) {
	for _, c := range []struct{ config, expression, values, want string }{
		{"", "sum(v)", `"19.99" 0.01 "4.10"`, "24.1"},
		{"", "sum(v)", `0.1 0.2 -0.3`, "0"},
		{"", "avg(v)", `0.1 0.1 0.1`, "0.1"},
		{"", "sum(v / 100)", `1999 1 410`, "24.1"},
		{"", "sum(v)", `5 "-" "NaN" "n/a" "NULL" " na "`, "5"},
		{"", "max(v)", `0.99999999999999999 0.9`, "0.99999999999999999"},
		{"", "max(v)", `"9" "10" "NA"`, "10"},
		{"", "min(v)", `"ZA" "NA"`, `"NA"`},
		{"", "max(cast(v as text))", `"9" "10"`, `"9"`},
		{"", "max(v) - min(v)", `1 "x1"`, `record 2: field "v" is "x1", not a number`},
		{"", "max(v)", `"9,5"`, `record 1: field "v" is "9,5", with a decimal comma or a thousands separator: ` +
			"write numbers like 1234.5, or cast it as text"},
		{"", "last(v) - first(v)", `"n/a" "1.50" 4`, "2.5"},
		{"", "count(v)", `"" "NA" 0`, "2"},
		{`"nulls":["NA",-999],`, "count(v)", `"" "NA" -999 "-999" 0`, "2"},
		{"", "count(distinct v)", `7 7.0 "7" "007" null true`, "3"},
		{"", "approx_count_distinct(v)", `7 7.0 "7" "007" null true`, "3"},
		{"", "percentile(v, 0.25)", `-10 0 0.5 1e40 -0.05 -0.051`, "-0.05075"},
		{"", "approx_percentile(v, 0.5)", `1 123456 7000000`, "123000"},
		{"", "approx_percentile(v, 0.5)", `1234 1234.1 1234.2`, "1234"},
		{"", "min_by(i, v)", `"b" "a" "a"`, "1"},
		{"", "max_by(nothing, v)", `1`, "null"},
		{"", "top(2, v, i)", `"ZA" "NA" ""`, `[{"v":null,"i":2},{"v":"NA","i":1}]`},
		{`"let":{"v":"v * 2","rate":"1.5"},`, "sum(v) * rate", `1 2`, "9"},
		{`"let":{"a":"v[0]"},`, "sum(a.b)", `[{"b":1}] [{"b":2}]`, "3"},
		{`"having":"x > 1",`, "count(*)", `1`, ""},
		{"", "lower(first(v))", `{}`, `key "": select.x: first(v) is an object, not a text`},
	} {
		var members []string
		for i, v := range strings.Fields(strings.ReplaceAll(c.values, `" na "`, `"\u0020na\u0020"`)) {
			members = append(members, fmt.Sprintf(`"i":%d,"v":%s`, i, v))
		}
		if got := selectOf(t, c.config, c.expression, members...); got != c.want {
			t.Errorf("%s of %s: got %s, want %s", c.expression, c.values, got, c.want)
		}
	}
}

func TestFaultsInExpressions(t *testing.T) {
	// Each config has a ^ before the fault.
	for _, c := range []struct{ config, pointer, want string }{
		{`"where":"a > 0 and ^sum(a) > 1",` + counts, "/where", "where: sum(a) is an aggregate: where tests each event, so move this condition to having"},
		{`"where":"a ^+ 1",` + counts, "/where", "a condition is needed"},
		{`"where":"^$subjct = 'a'",` + counts, "/where", `did you mean "$subject"?`},
		{`"let":{"a":"^max(b)"},` + counts, "/let/a", "move this to select"},
		{`"let":{"a":"1 + ^b","b":"1"},` + counts, "/let/a", "move that entry up"},
		{`"let":{"a":"b + 1"},"where":"^a.c",` + counts, "/where", "looks inside"},
		{`"select":{"x":"sum(a) * ^price"}`, "/select/x", "write sum(price) or last(price)"},
		{`"select":{"x":"^count"}`, "/select/x", "write count(*)"},
		{`"select":{"n":"count(*)","x":"2 * ^n"}`, "/select/x", "write count(*) in its place"},
		{`"key":"k","select":{"x":"^k"}`, "/select/x", "each result has its key"},
		{`"select":{"x":"sum(^max(a))"}`, "/select/x", "inside another"},
		{`"select":{"x":"^summ(a)"}`, "/select/x", `did you mean "sum"?`},
		{`"select":{"x":"^sum(distinct a)"}`, "/select/x", "only count takes distinct"},
		{`"select":{"x":"^max(a, b)"}`, "/select/x", "greatest(a, b)"},
		{`"select":{"x":"max(a ^> 1)"}`, "/select/x", "has no rank"},
		{`"select":{"x":"approx_percentile(a, ^99)"}`, "/select/x", "such as 0.99"},
		{`"select":{"x":"percentile(a, ^b)"}`, "/select/x", "from 0 to 1"},
		{`"select":{"x":"top(^1001, a, b)"}`, "/select/x", "from 1 to 1000"},
		{`"select":{"x":"1 + ^top(1, a, b)"}`, "/select/x", "whole entry"},
		{`"select":{"total":"sum(a)"},"having":"^totl > 1"`, "/having", `did you mean "total"?`},
		{`"select":{"total":"sum(a)"},"having":"^total"`, "/having", "as in total > 0"},
	} {
		before, _, _ := strings.Cut(c.config, "^")
		position := len(before) - strings.LastIndex(before, `"`)
		_, err := sdktest.Open(plugin.Instance(), `{"time":"t",`+strings.Replace(c.config, "^", "", 1)+`}`, untimed)
		bad, ok := errors.AsType[*raw.PositionError](err)
		if !ok || bad.Pointer != c.pointer || bad.Position != position || !strings.Contains(bad.Message, c.want) {
			t.Errorf("%s: got %#v, want %q", c.config, err, c.want)
		}
	}
}

func TestWarningsAboutTheConfig(t *testing.T) {
	for config, want := range map[string]string{
		`"aggregates":{"x":"sum(price)/sum(qty)"}`:                                 `select: {x: "sum(price)/sum(qty)"}`,
		`"aggregates":{"x":"sum(a*b)"}`:                                            `reads one field called "a*b"`,
		`"aggregates":{"x":"top(3, a - b, c)"}`:                                    `reads one field called "a - b"`,
		`"aggregates":{"x":"sum(unit price * qty)"}`:                               "write select",
		`"where":{"qty":">0"},` + counts:                                           `where: "qty > 0"`,
		`"where":{"a b":["x","!= it's"]},` + counts:                                "where: \"`a b` != 'it''s'\"",
		`"where":{"s":"like 'a%'"},` + counts:                                      `where: "s like 'a%'"`,
		`"where":{"qty > 0":true},` + counts:                                       "as one text",
		`"key":"lower(shop)",` + counts:                                            `let: {x: "lower(shop)"} and key: x`,
		`"aggregates":{"x":"sum(o.a/100.0)"}`:                                      "write select",
		`"where":{"qty":"qty > 0"},` + counts:                                      "as one text",
		`"key":"shop, status",` + counts:                                           "key: [shop, status]",
		`"where":"a not in (1, null)",` + counts:                                   "write is null or is not null",
		`"select":{"x":"count(a > 5)"}`:                                            "write count(*) filter (where a > 5)",
		`"select":{"x":"max('a b')"}`:                                              "in backticks",
		`"select":{"x":"count(*) filter (where a)","y":"count(1)"}`:                "",
		`"key":["user-id","Shop ID","app.io/name"],` + counts:                      "",
		`"where":{"a":["-","-5","/x","in use","n/a","salt and pepper"]},` + counts: "",

		"\"aggregates\":{\"x\":\"sum(Price (USD))\",\"y\":\"sum(net-total)\",\"z\":\"sum(`a*b`)\"}": "",
	} {
		got := strings.Join(open(t, `{"time":"t",`+config+`}`, untimed).Warnings, "\n")
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", config, got, want)
		}
	}
}

func TestListOfFields(t *testing.T) {
	const number, text, optional = abi.UseNumber, abi.UseText, abi.UseOptional
	for config, want := range map[string]map[string]abi.Use{
		"\"let\":{\"at\":\"day || hour\",\"unused\":\"u\"},\"time\":\"at\",\"key\":[\"k\",\"$subject\"],\"partition\":\"p\",\"where\":\"s <> 'x'\"," +
			"\"select\":{\"a\":\"sum(`unit price` * coalesce(q, 1))\",\"b\":\"min(m)\",\"c\":\"first(f)\"}": {
			"day": text, "hour": text, "k": text | abi.UseKey, "p": text | abi.UsePartition | optional, "s": 0,
			"unit price": number, "q": number | optional, "m": number, "f": 0,
		},
		`"time":"t","watermark":"w","where":{"s":1},"aggregates":{"x":"top(1, a, b)"}`: {
			"t": number, "w": number | optional, "s": text, "a": 0, "b": number,
		},
		`"each":"items","time":"t",` + counts: {"items": 0, "t": number | optional},
		`"each":".","time":"t",` + counts:     {".": optional, "t": number},
		`"time":"$header.t",` + counts:        {},
	} {
		if got := open(t, "{"+config+"}", untimed).Fields; got == nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", config, got, want)
		}
	}
}

func TestLimitsOfAPlan(t *testing.T) {
	doubling := `"let":{"a0":"v",`
	for i := range 100 {
		doubling += fmt.Sprintf(`"a%d":"a%d OP a%d",`, i+1, i, i)
	}
	doubling = strings.TrimSuffix(doubling, ",") + "},"
	if got := selectOf(t, strings.ReplaceAll(doubling, "OP", "+"), "sum(a100)", `"v":1`); got != "1267650600228229401496703205376" {
		t.Errorf("each entry of let must be computed once: got %s", got)
	}
	joined := strings.ReplaceAll(doubling, "OP", "||")
	if got := selectOf(t, joined, "sum(char_length(a20))", `"v":"x"`); got != "1048576" {
		t.Errorf("the longest text: got %s", got)
	}
	if got := selectOf(t, joined, "count(a100)", `"v":"x"`); !strings.Contains(got, "a20 || a20 gives a text of more than 1 MiB") {
		t.Errorf("too long a text: got %.100s", got)
	}
	for config, want := range map[string]string{
		strings.ReplaceAll(doubling, "OP", "+ 1 +") + counts:                    "more than 200 levels",
		`"select":{"x":"greatest(` + numbered(maxEntries+1, "sum(a%d)") + `)"}`: "more than 256 different aggregates",
		`"select":{"x":"count(*)"},` + counts:                                   "cannot stand beside select",
	} {
		if _, err := sdktest.Open(plugin.Instance(), `{"time":"t",`+config+`}`, untimed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLimitOfAnExactSet(t *testing.T) {
	const size = 1 << 13 // with the two bytes of its length
	h := open(t, `{"time":"t","select":{"x":"count(distinct v)"}}`, untimed)
	var events []abi.Output
	for i := range aggregate.MaxSetBytes/size + 1 {
		events = append(events, must(h.Extract(abi.Record{Payload: fmt.Appendf(nil, `{"t":1,"v":"%0*d"}`, size-2, i)}))...)
	}
	full := must(h.Add(nil, events[1:]...))
	if got := must(h.Finish(abi.Window{Accumulator: must(h.Merge(full, full))})); got != `{"x":1024}` {
		t.Errorf("got %s", got)
	}
	_, addErr := h.Add(full, events[0])
	_, mergeErr := h.Merge(full, must(h.Add(nil, events[0])))
	const want = "count(distinct v) has more than 8 MiB of different values in one window: use approx_count_distinct, or shorter windows"
	if fmt.Sprint(addErr) != want || fmt.Sprint(mergeErr) != want {
		t.Errorf("got %v and %v", addErr, mergeErr)
	}
}
