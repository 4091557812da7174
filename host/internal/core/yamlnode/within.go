package yamlnode

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// written is a scalar as the file has it, without its quotes or its block header.
type written struct {
	text  string
	at    Position // of the text's first character; zero if it is not known
	quote byte     // that encloses it, or 0
}

// Within returns the place in the file of the byte of n.Text that has this offset. A blank stands for the character
// after it, and the end of the text for the place after its last character. For an alias, the place is at the anchor.
// If the place is not known, Within returns n.At.
//
// YAML's styles differ in how they fold and indent, but all keep the other characters in order. So it is enough to count those.
func (n *Node) Within(offset int) Position {
	w := n.written
	if w.at.Line == 0 || offset < 0 || offset > len(n.Text) {
		return n.At
	}
	end := 0 // of the last character that was matched
	for i, want := range n.Text {
		if strings.ContainsRune(blanks, want) {
			continue
		}
		got, start, size := w.nextVisible(end)
		if got != want {
			return n.At
		}
		if offset < i+utf8.RuneLen(want) {
			return w.at.after(w.text[:start])
		}
		end = start + size
	}
	return w.at.after(w.text[:end])
}

// nextVisible returns the first character from an offset on that is not a blank, with its own offset and size.
func (w *written) nextVisible(from int) (c rune, start, size int) {
	for start = from; start < len(w.text); start += size {
		c, size = utf8.DecodeRuneInString(w.text[start:])
		switch {
		case w.quote == '\'' && c == '\'':
			size = len("''")
		case w.quote == '"' && c == '\\':
			c, size = unescape(w.text[start:])
		}
		if !strings.ContainsRune(blanks, c) {
			return c, start, size
		}
	}
	return -1, len(w.text), 0
}

// yamlEscapes holds the escapes that YAML has and Go lacks.
var yamlEscapes = map[byte]rune{
	'0': 0, 'e': '\x1b', '/': '/', 'N': '\u0085', '_': '\u00a0', 'L': '\u2028', 'P': '\u2029', ' ': ' ', '\t': '\t', '\n': '\n',
}

// unescape reads the escape that starts text, which has at least two bytes.
func unescape(text string) (c rune, size int) {
	if c, ok := yamlEscapes[text[1]]; ok {
		return c, 2
	}
	if c, _, rest, err := strconv.UnquoteChar(text, '"'); err == nil {
		return c, len(text) - len(rest)
	}
	// JSON spells a character beyond U+FFFF as two escapes.
	pair := text[:min(len(text), len(`\ud83d\ude00`))]
	var decoded string
	if json.Unmarshal([]byte(`"`+pair+`"`), &decoded) != nil {
		return -1, 2
	}
	c, _ = utf8.DecodeRuneInString(decoded)
	return c, len(pair)
}
