package expr

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/sdk/field"
)

// tree spells out a parsed expression with every call in brackets.
func tree(n *Node) string {
	switch n.Form {
	case Constant:
		return string(n.Value.AppendJSON(nil))
	case Field:
		return n.Name
	}
	parts := []string{n.Name}
	for _, arg := range n.Args {
		parts = append(parts, tree(arg))
	}
	if n.Filter != nil {
		parts = append(parts, "filter", tree(n.Filter))
	}
	return "(" + strings.Join(parts, " ") + ")"
}

var parsed = map[string]string{
	"1 + 2 * -3 - 4":                         "(- (+ 1 (* 2 -3)) 4)",
	"a || b + 1 = c":                         "(= (|| a (+ b 1)) c)",
	"NOT a != 1 AND b Or c or d":             "(or (and (not (<> a 1)) b) c d)",
	"not a > 1 is not null":                  "(not (not (is null (> a 1))))",
	"a not between 1 and 2 and b":            "(and (not (and (>= a 1) (<= a 2))) b)",
	"a in (1, 'it''s')":                      `(or (= a 1) (= a "it's"))`,
	"-a in (1, -2)":                          "(in (sign - a) 1 -2)",
	"a like 'x!%' escape '!'":                `(like a "x!%" "!")`,
	"case a when 1 then 2 end":               "(case (= a 1) 2 null)",
	"nullif(a, .50)":                         "(case (= a 0.5) null a)",
	"substring(a from 1 for 2e0)":            "(substring a 1 2)",
	"CAST(a AS Text)":                        "(cast as text a)",
	"sum(a) filter (where b) / 2":            "(/ (sum a filter b) 2)",
	"end - start":                            "(- end start)",
	"`unit price` * a.`b`[01].`c.d`.`e``f`":  "(* unit price a.b[1].`c.d`.`e``f`)",
	"$header.ce-time || $header.`a b`":       "(|| $header.ce-time $header.a b)",
	"größe\u00a0+\n@timestamp + `$subject` ": "(+ (+ größe @timestamp) `$subject`)",
}

func TestParse(t *testing.T) {
	for text, want := range parsed {
		if n, err := Parse(text); err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := tree(n); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

// faults has a ^ before the place of each fault.
var faults = map[string]string{
	"a ^== 1":                        "write =",
	"a > 1 ^&& b":                    "write and",
	"^!a":                            "write not",
	`a = ^"x"`:                       "single quotes",
	"a = ^‘x’":                       "straight single quotes",
	"a = ^'x":                        "never closed",
	"^`a":                            "never closed",
	"a.^0.b":                         "write [0]",
	"a[^-1]":                         "whole number from 0",
	"a.^":                            "a name is missing",
	"^5m":                            "not a number",
	"^1e999":                         "beyond the greatest",
	"a ^-- note":                     "no comments",
	"a in ^[1]":                      "round brackets",
	"a +^":                           "ends too early: add a value",
	"(a + 1^":                        `add ")"`,
	"a + 1^)":                        "remove it",
	"unit ^price":                    "backticks",
	"a + 1 ^as b":                    "its key in YAML",
	"1 + ^in":                        "in backticks if it is a field's name",
	"1 < a ^< 5":                     "join them with and",
	"a ^is true":                     "compare anything else with =",
	"sum(a) ^where b":                "filter (where",
	"sum(a)^, sum(b)":                "an entry of its own",
	"sum(a ^order by b)":             "min_by",
	"a = 'x' or ^'y'":                "x in ('a', 'y')",
	"a ^not null":                    "is not null",
	"case when a then 1^":            `add "end"`,
	"case when a ^1 end":             `write "then"`,
	"cast(a as ^int)":                "cast(x as number)",
	"sum(a) filter (^a > 1)":         `write "where"`,
	"1 + ^nothing(a)":                "use cast, lookup, abs",
	"^substr(a, 1)":                  `did you mean "substring"?`,
	"^summ(a)":                       `did you mean "sum"?`,
	"^if(a, 1, 2)":                   "case when",
	"^round(a, 1, 2)":                "write round(x) or round(x, places)",
	"^nullif(a)":                     "write nullif(a, b)",
	"^abs(a) filter (where a > 0)":   "only follow an aggregate",
	"a + ^'b'":                       "join texts with ||",
	"(a ^> 1) * 2":                   "case when a > 1 then 1 else 0 end",
	"a and b ^+ 1":                   "as in b + 1 > 0",
	"a in (1, 2) and 1 in (2, ^'x')": "a number is needed",
	"a like 'x' escape ^'ab'":        "one ASCII character",
}

// check parses and resolves a text in which any field and sum are known.
func check(text string, fields Evaluator) (*Node, error) {
	n, err := Parse(text)
	if err != nil {
		return nil, err
	}
	input := func(n *Node) (*Node, error) {
		return NewInput(n.Text, Any, NewID(n.Name), func(Need) Evaluator { return fields }), nil
	}
	return Resolve(n, Any, Names{Field: input, Aggregate: input, Aggregates: []string{"sum"}, Warn: func(string) {}})
}

func TestFaultsHaveAPlaceAndAFix(t *testing.T) {
	for marked, want := range faults {
		_, err := check(strings.Replace(marked, "^", "", 1), nil)
		fault, ok := errors.AsType[*Error](err)
		if !ok || fault.Position != strings.Index(marked, "^")+1 || !strings.Contains(fault.Message, want) {
			t.Errorf("%s: got %#v, want %q", marked, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	for name, text := range map[string]func(over int) string{
		"16 KiB":     func(over int) string { return "'" + strings.Repeat("x", MaxLength-2+over) + "'" },
		"200 levels": func(over int) string { return "1" + strings.Repeat("+1", MaxDepth-1+over) },
		"more than": func(over int) string {
			return strings.Repeat("(", MaxDepth-1+over) + "1" + strings.Repeat(")", MaxDepth-1+over)
		},
	} {
		if _, err := check(text(0), nil); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := check(text(1), nil); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := check("a in (0"+strings.Repeat(",123", 4000)+") or a"+strings.Repeat(" or a", 50), nil); err != nil {
		t.Errorf("a long list: %v", err)
	}
}

// FuzzParse holds any text to this: it is refused at a place within it, or it can be evaluated on any value and gives JSON.
func FuzzParse(f *testing.F) {
	for text := range parsed {
		f.Add(text, "1.5")
	}
	for text := range faults {
		f.Add(strings.Replace(text, "^", "", 1), `"NA"`)
	}
	f.Add("split_part(trim(a), ',', -1) || round(least(a, 2) % 3, a) || coalesce(upper(a), char_length(a))", `"7"`)
	f.Fuzz(func(t *testing.T, text, value string) {
		var fields constant
		if parsed, err := field.Parse([]byte(value)); err == nil {
			fields.value.SetJSON(parsed)
		}
		n, err := check(text, &fields)
		if err != nil {
			if fault, ok := errors.AsType[*Error](err); !ok || fault.Position < 1 || fault.Position > len(text)+1 || fault.Message == "" {
				t.Fatalf("%q: %#v", text, err)
			}
			return
		}
		if again, err := check("( "+text+" )", &fields); err == nil && again.ID != n.ID {
			t.Fatalf("%q has another ID in brackets", text)
		}
		var scope Scope
		e := scope.Compile(n, Need{})
		scope.Next()
		if result := e.Eval().AppendJSON(nil); scope.Err == nil && !json.Valid(result) {
			t.Fatalf("%q on %s gives %s", text, value, result)
		}
	})
}
