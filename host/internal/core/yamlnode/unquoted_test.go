package yamlnode

import (
	"strconv"
	"strings"
	"testing"
)

func TestAValueThatNeedsQuotesIsShownWithThem(t *testing.T) {
	for _, c := range []struct{ before, value, after, cause string }{
		{"k: ", "`unit price` * qty", "\nz: 1", "backtick"},
		{"k:\n  - ", "`unit price`", "", "backtick"},
		{"{k: ", "`unit price` * f(a, b)", ", z: 1}", "backtick"},
		{"k: ", "'a' || b", "  # note\nz: 1", "after its closing quote"},
		{"k: ", "'a' = b", "\nz: 1", "after its closing quote"},
		{"k: ", "'a' in (b, c)", "", "after its closing quote"},
		{"k: ", `"Shop ID" > 1`, "", "after its closing quote"},
		{"m: {k: ", "'a' = b", ", z: 1}", "after its closing quote"},
		{"m: {k: ", "'a' || b", "}\nz: 1", "after its closing quote"},
		{"k: ", "note = 'a: b'", "\nz: 1", `": "`},
		{"k: ", "note = 'a #b'", "\nz: 1", `" #"`},
		{"k: ", "a = 'x' and `item #` > 1", " # note", `" #"`},
		{"{k: ", "note = 'a #b'", ", z: 1}", `" #"`},
		{"k: ", "*", "\nz: 1", "alias"},
		{"k: ", "*", "", "alias"},
		{"{k: ", "*", ", z: 1}", "alias"},
		{"{p: approx_percentile(x, 0.99), q: ", "sum(a[0])", "}", "["},
		{"{q: ", "max_by(b, a[0])", "}", "["},
		{"k: [", "a[0]", ", b]", "["},
		{"{k: ", "a || ',' || b", ", z: 1}", "comma"},
	} {
		text := c.before + c.value + c.after
		at := Position{1, 1}.after(c.before)
		place := "f:" + strconv.Itoa(at.Line) + ":" + strconv.Itoa(at.Column) + ": this value "
		_, err := read(text, Strict)
		if err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(err.Error(), c.cause) ||
			!strings.HasSuffix(err.Error(), "in quotes: "+strconv.Quote(c.value)) {
			t.Errorf("%q: got %v", text, err)
		}
		if _, err := read(c.before+strconv.Quote(c.value)+c.after, Strict); err != nil {
			t.Errorf("%q: the fix fails: %v", text, err)
		}
	}
}

func TestOtherValuesThatYAMLRefusesNameQuotesToo(t *testing.T) {
	for _, text := range []string{
		"k: [0] + 1", "k: > 3", "k: * 2", "k: @a", "k: - a", "k: a\n  or b = 'c: d'", "k: a\n  or b = 'c #d'", "k: !a",
	} {
		if _, err := read(text+"\nz: 1", Strict); err == nil || !strings.Contains(err.Error(), "quotes") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAMissingCommaIsNotTakenForMissingQuotes(t *testing.T) {
	for _, text := range []string{`{a: "x" b: 1}`, `{"a": "x" "b": 1}`, `["a" "b"]`} {
		if _, err := read(text, Strict); err == nil || strings.Contains(err.Error(), "this value") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestACommentMayHoldApostrophes(t *testing.T) {
	for text, want := range map[string]string{
		"k: a = 'b' # not 'c'":         "a = 'b'",
		"k: Ann's # and Bob's":         "Ann's",
		"k: the '90s # that's all":     "the '90s",
		"k: a = 'b#c' # or `d`":        "a = 'b#c'",
		"k: |\n  a = 'b #c'":           "a = 'b #c'",
		"description: a 'b #c'\nk: ok": "ok",
	} {
		if documents, err := read(text, Strict); err != nil || documents[0].Child("k").Text != want {
			t.Errorf("%q: got %v, %v", text, documents, err)
		}
	}
}
