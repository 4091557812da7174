package yamlnode

import (
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

func read(text string, mode Mode) ([]*Node, error) {
	r := &Report{Path: "f"}
	documents := Read(r, []byte(text), mode)
	return documents, r.Err()
}

func TestEveryModeLimitsNesting(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, mode := range []Mode{Standard, Strict, Verbatim} {
		if documents, err := read(nested(limit.PipelineDepth), mode); err != nil || len(documents) != 1 {
			t.Errorf("mode %d, at the limit: %v", mode, err)
		}
		if _, err := read(nested(limit.PipelineDepth+1), mode); err == nil || !strings.Contains(err.Error(), "nested more than") {
			t.Errorf("mode %d, past the limit: %v", mode, err)
		}
	}
}

func TestOnlyStrictRefusesPastedText(t *testing.T) {
	const text = "a: “b”\u00a0c # caf\xe9"
	if _, err := read(text, Strict); err == nil {
		t.Error("Strict took the text")
	}
	for _, mode := range []Mode{Standard, Verbatim} {
		if documents, err := read(text, mode); err != nil || documents[0].Child("a").Text != "“b”\u00a0c" {
			t.Errorf("mode %d: got %v, %v", mode, documents, err)
		}
	}
}

func TestVerbatimResolvesNothing(t *testing.T) {
	documents, err := read("a: &x 1\na: *x\nb: !t 2\n<<: {c: 3}", Verbatim)
	if err != nil || len(documents[0].Entries) != 4 {
		t.Fatalf("got %v, %v", documents, err)
	}
	for i, want := range []Kind{Unresolved, Unresolved, Unresolved, Map} {
		if e := documents[0].Entries[i]; e.Value.Kind != want {
			t.Errorf("line %d: got kind %d, want %d", e.At.Line, e.Value.Kind, want)
		}
	}
}

func TestJSONKeepsItsSpelling(t *testing.T) {
	const text = `{"z":"a\n\t\r\u0001\u2028<é>\"\\","a":[1.10,1e3,true,null]}`
	if got := string(FromJSON([]byte(text)).JSON()); got != text {
		t.Errorf("got %s, want %s", got, text)
	}
}
