package cli

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestEscapedTextCannotSteerATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"plain 서울 \ufffd": "plain 서울 \ufffd", "\x1b[2J": `\u001b[2J`, "a\nb\tc\r": `a\nb\tc\u000d`,
		"\u009b\x7f": `\u009b\u007f`, "\u202eabc": `\u202eabc`, "\xff\x9b": `\xff\x9b`,
	} {
		if got := escaped(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	const text = "\u009b\x7f\u202e\n"
	line, _ := json.Marshal(text)
	var back string
	if err := json.Unmarshal([]byte(escaped(string(line))), &back); err != nil || back != text {
		t.Errorf("escaped JSON reads as %q, %v", back, err)
	}
}

func TestFoldingKeepsWhatIsCopiedWhole(t *testing.T) {
	got := wrapLines("Then set `a: b c d` and go on. Odd ` quote", 12)
	if want := []string{"Then set", "`a: b c d`", "and go on.", "Odd ` quote"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
