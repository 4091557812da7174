package spec

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readText turns a file as an editor saved it into UTF-8 with plain line ends.
func readText(r *report, data []byte) (text string, ok bool) {
	if len(data) > limit.PipelineBytes {
		r.add(position{}, "the file is larger than %s, the limit for a pipeline file", humanize.Bytes(limit.PipelineBytes))
		return "", false
	}
	data, _, err := transform.Bytes(xunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		r.add(position{}, "decode text: %w; save the file as UTF-8", err)
		return "", false
	}
	text = lineEnds.Replace(string(data))
	isJSON := strings.HasPrefix(strings.TrimSpace(text), "{")

	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if at := strings.IndexFunc(line, isControl); at >= 0 {
			r.add(position{i + 1, utf8.RuneCountInString(line[:at]) + 1},
				"control character %U: the file is binary, or UTF-16 with no byte-order mark; save it as UTF-8 text", line[at])
			return "", false
		}
		if !utf8.ValidString(line) {
			r.add(position{i + 1, utf8.RuneCountInString(line[:strings.IndexRune(line, utf8.RuneError)]) + 1},
				"this character is not UTF-8; save the file as UTF-8")
			return "", false
		}
		if strings.HasPrefix(line, "```") {
			r.add(position{i + 1, 1}, "this line is a Markdown code fence, not YAML; remove it")
			return "", false
		}
		content := strings.TrimLeft(line, " \t")
		switch tab := strings.IndexByte(line[:len(line)-len(content)], '\t'); {
		case tab < 0:
		case isJSON || content == "" || content[0] == '#':
			lines[i] = strings.Repeat(" ", len(line)-len(content)) + content
		default:
			r.add(position{i + 1, tab + 1}, "this line is indented with a tab, which YAML forbids; indent with spaces")
			return "", false
		}
	}
	return strings.Join(lines, "\n"), true
}

func isControl(c rune) bool { return c < ' ' && c != '\t' }

// isOddSpace tells the blanks that look like a space, or like nothing, but are text to YAML.
func isOddSpace(c rune) bool {
	return c >= utf8.RuneSelf && unicode.IsSpace(c) || c == '\u200b' || c == '\ufeff'
}

func positionOf(t *token.Token) position {
	if t == nil || t.Position == nil {
		return position{1, 1}
	}
	return position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

// checkTypography finds what a word processor or a web page does to pasted YAML.
func checkTypography(r *report, tokens token.Tokens) {
	for i, t := range tokens {
		if t.Type != token.StringType || isProse(tokens[:i]) {
			continue
		}
		first, _ := utf8.DecodeRuneInString(t.Value)
		at := strings.IndexFunc(t.Value, isOddSpace)
		switch {
		case at >= 0:
			c, _ := utf8.DecodeRuneInString(t.Value[at:])
			r.add(positionOf(t), "%s holds a non-breaking or invisible space (%U); type an ordinary space, or put the text in quotes", quote(t.Value), c)
		case slices.ContainsFunc(strings.Split(t.Origin, "\n"), hasInnerTab):
			r.add(positionOf(t), "%s holds a tab, which would be lost; type a space, or put the text in quotes", quote(strings.TrimSpace(t.Origin)))
		case strings.ContainsRune("“”„‘’‚«", first):
			r.add(positionOf(t), `%s starts with a typographic quote, which YAML takes as text; use " or '`, quote(t.Value))
		case strings.HasPrefix(t.Value, "– ") || strings.HasPrefix(t.Value, "— "):
			r.add(positionOf(t), "%s starts with a typographic dash; a list item starts with -", quote(t.Value))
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
