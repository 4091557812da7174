package yamlnode

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
)

// checkLines reports the first line that cannot be YAML, with a better message than the parser's.
// It returns the text with spaces for the tabs that indent JSON, comments and blank lines.
func checkLines(r *Report, text string) (_ string, ok bool) {
	isJSON := strings.HasPrefix(strings.TrimSpace(text), "{")

	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if at := strings.IndexFunc(line, isControl); at >= 0 {
			r.Addf(Position{i + 1, utf8.RuneCountInString(line[:at]) + 1},
				"control character %U is not allowed; save the file as UTF-8 text", line[at])
			return "", false
		}
		if !utf8.ValidString(line) {
			r.Addf(Position{i + 1, utf8.RuneCountInString(line[:strings.IndexRune(line, utf8.RuneError)]) + 1},
				"this character is not UTF-8; save the file as UTF-8")
			return "", false
		}
		if strings.HasPrefix(line, "```") {
			r.Addf(Position{i + 1, 1}, "this line is a Markdown code fence, not YAML; remove it")
			return "", false
		}
		content := strings.TrimLeft(line, " \t")
		switch tab := strings.IndexByte(line[:len(line)-len(content)], '\t'); {
		case tab < 0:
		case isJSON || content == "" || content[0] == '#':
			lines[i] = strings.Repeat(" ", len(line)-len(content)) + content
		default:
			r.Addf(Position{i + 1, tab + 1}, "this line is indented with a tab, which YAML forbids; indent with spaces")
			return "", false
		}
	}
	return strings.Join(lines, "\n"), true
}

func isControl(c rune) bool { return c < ' ' && c != '\t' }

// isOddSpace reports whether c looks like a space, or is invisible, although YAML takes it for text.
func isOddSpace(c rune) bool {
	return c >= utf8.RuneSelf && unicode.IsSpace(c) || c == '\u200b' || c == '\ufeff'
}

// checkTypography finds what a word processor or a web page does to pasted YAML.
func checkTypography(r *Report, tokens token.Tokens) {
	for i, t := range tokens {
		if t.Type != token.StringType || isProse(tokens[:i]) {
			continue
		}
		first, _ := utf8.DecodeRuneInString(t.Value)
		at := strings.IndexFunc(t.Value, isOddSpace)
		switch {
		case at >= 0:
			c, _ := utf8.DecodeRuneInString(t.Value[at:])
			r.Addf(positionOf(t), "%s holds a non-breaking or invisible space (%U); type an ordinary space, or put the text in quotes",
				Quote(t.Value), c)
		case slices.ContainsFunc(strings.Split(t.Origin, "\n"), hasInnerTab):
			r.Addf(positionOf(t), "%s holds a tab, which would be lost; type a space, or put the text in quotes",
				Quote(strings.TrimSpace(t.Origin)))
		case strings.ContainsRune("“”„‘’‚«", first):
			r.Addf(positionOf(t), `%s starts with a typographic quote, which YAML takes as text; use " or '`, Quote(t.Value))
		case strings.HasPrefix(t.Value, "– ") || strings.HasPrefix(t.Value, "— "):
			r.Addf(positionOf(t), "%s starts with a typographic dash; a list item starts with -", Quote(t.Value))
		}
	}
}

func hasInnerTab(line string) bool { return strings.Contains(strings.TrimSpace(line), "\t") }

// isProse reports whether the token after these is a block of text or a description.
func isProse(before token.Tokens) bool {
	n := len(before)
	return n > 0 && (before[n-1].Type == token.LiteralType || before[n-1].Type == token.FoldedType) ||
		n > 1 && before[n-1].Type == token.MappingValueType && before[n-2].Value == "description"
}
