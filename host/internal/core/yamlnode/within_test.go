package yamlnode

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-yaml/lexer"
)

// In each file, the value of k has one §, however it is spelt, and the mark ¦ stands before it.
func TestWithinFindsACharacterInEveryStyle(t *testing.T) {
	for _, marked := range []string{
		"k: ¦§",
		"k: a + ¦§   ",
		"k:    größe + ¦§  # a comment",
		"é: é\nk: 😀 ¦§",
		"k: a\n  + b\n\n     + ¦§ c\nz: 1",
		"k:\n  a\n  ¦§",
		"k: a\r\n  + ¦§\r\n",
		"\ufeffk: a ¦§",
		"k: 'it''s ''é'' ¦§'",
		"k: 'a\n  b\n\n  ¦§'",
		`k: "\"a\" \\ \t\n\x41\u00e9\U0001F600\/\_\ \e ¦§"`,
		`k: "\ud83d\ude00 ¦§"`,
		`k: "a ¦\u00a7"`,
		"k: \"a \\\n  b\n  ¦§\"",
		"k: |\n  a\n    # b 'c\n\n  é ¦§\nz: 1",
		"k: |+ # note\n\n  ¦§\n\n",
		"k: |2-\n     a \\n ''\n  ¦§",
		"k: >\r\n  a\r\n  b\r\n\r\n    c ¦§\r\n",
		"k: >-\n  a   \n  ¦§",
		"k: !!str  a ¦§",
		"a: &x 'é ¦§'\nk: *x",
		"a: &x\n  k: >\n    b ¦§\n<<: *x",
		"{a: \"é\\u00e9\", k: f(1,2 ,  'x,y',\n   ¦§), z: 1}",
		"{\n\t\"a\": 1,\n\t\"k\": \"a ¦§\"\n}",
		"# a\n---\na: |\n  x\n? b\n: [1, '2', {c: ~}]\nk: a ¦§",
	} {
		before, after, _ := strings.Cut(marked, "¦")
		lines := strings.Split(strings.TrimPrefix(before, "\ufeff"), "\n")
		want := Position{len(lines), len([]rune(lines[len(lines)-1])) + 1}
		documents, err := read(before+after, Strict)
		if err != nil {
			t.Errorf("%q: %v", marked, err)
			continue
		}
		n := documents[0].Child("k")
		if got := n.Within(strings.Index(n.Text, "§")); got != want {
			t.Errorf("%q: got %v, want %v", marked, got, want)
		}
	}
}

func TestWithinAtTheEdges(t *testing.T) {
	documents, _ := read("k: |\n  é  b\n", Strict)
	for offset, want := range map[int]Position{-1: {1, 4}, 0: {2, 3}, 1: {2, 3}, 2: {2, 6}, 5: {2, 7}, 6: {2, 7}, 7: {1, 4}} {
		if got := documents[0].Child("k").Within(offset); got != want {
			t.Errorf("offset %d: got %v, want %v", offset, got, want)
		}
	}
}

func TestEveryTokenOfTheSampleFilesIsLocated(t *testing.T) {
	files := 0
	err := filepath.WalkDir("../../../../configs", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		files++
		text, err := os.ReadFile(path)
		if tokens := lexer.Tokenize(string(text)); len(locate(string(text), tokens).spans) != len(tokens) {
			t.Errorf("%s has a token without a place", path)
		}
		return err
	})
	if err != nil || files == 0 {
		t.Errorf("read %d files: %v", files, err)
	}
}

// FuzzWithin checks that a text survives being written as YAML, and that no file makes Within panic.
func FuzzWithin(f *testing.F) {
	for _, text := range []string{
		"a || ', #' > `b: c`[0]", `{k: f(a, 'b,c', "\u00e9"), z: a[0]}`, "k: >\n  a\n", "k: 'a' b", "0.10", "é\u00a0\t\\",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := read(text, Strict)
		if err != nil && strings.Contains(err.Error(), "runtime error") {
			t.Errorf("%q: %v", text, err)
		}
		for _, d := range documents {
			for _, e := range d.Entries {
				e.Value.Within(len(e.Value.Text))
			}
		}
		text = strings.ToValidUTF8(text, "?")
		stored := (&Node{Kind: Map, Entries: []Entry{{Key: "k", Value: &Node{Kind: String, Text: text}}}}).YAML()
		documents, err = read(string(stored), Strict)
		if err != nil || documents[0].Child("k").Text != text || documents[0].Child("k").Kind != String {
			t.Errorf("%q was written as %s, and did not come back: %v", text, stored, err)
		}
	})
}
