package yamlnode

import (
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
)

// source is the text of a file, with the exact place of each token in it. The lexer's own
// columns are wrong after a tag, in a block, and for a value that spaces follow.
type source struct {
	text  string
	spans map[*token.Token]span
}

// span is where a token is written. Its ends are offsets into the source's text.
type span struct {
	start, end int
	at         Position
}

// locate finds the tokens in the text, in order. If it does not find one, that and all later ones get no span.
func locate(text string, tokens token.Tokens) source {
	s := source{text, make(map[*token.Token]span, len(tokens))}
	last := span{at: Position{1, 1}}
	for _, t := range tokens {
		start := skipBlanks(text, last.end)
		size, found := writtenSize(t, text[start:])
		if !found {
			break
		}
		last = span{start, start + size, last.at.after(text[last.start:start])}
		s.spans[t] = last
	}
	return s
}

// position returns where a token starts.
func (s *source) position(t *token.Token) Position {
	if sp, ok := s.spans[t]; ok {
		return sp.at
	}
	return positionOf(t)
}

// written returns a scalar's token as the file has it.
func (s *source) written(t *token.Token) written {
	sp := s.spans[t]
	w := written{text: s.text[sp.start:sp.end], at: sp.at}
	if isQuoted(t) && w.text != "" {
		w.quote, w.text = w.text[0], w.text[1:len(w.text)-1]
		w.at.Column++
	}
	return w
}

func isQuoted(t *token.Token) bool {
	return t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType
}

// writtenSize returns how many bytes at the start of text spell a token.
func writtenSize(t *token.Token, text string) (size int, found bool) {
	switch {
	case t.Type == token.CommentType:
		line, _, _ := strings.Cut(text, "\n")
		return len(line), strings.HasPrefix(line, "#")
	case isQuoted(t):
		return quotedSize(text)
	}
	for i := range len(t.Value) {
		if isBlank(t.Value[i]) {
			continue
		}
		size = skipBlanks(text, size)
		if size == len(text) || text[size] != t.Value[i] {
			return 0, false
		}
		size++
	}
	return size, true
}

// quotedSize returns the size of the quoted scalar that starts text, with its quotes.
func quotedSize(text string) (size int, found bool) {
	if text == "" || text[0] != '"' && text[0] != '\'' {
		return 0, false
	}
	for i := 1; i < len(text); i++ {
		switch {
		case text[0] == '"' && text[i] == '\\', text[0] == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == text[0]:
			return i + 1, true
		}
	}
	return 0, false
}

const blanks = " \t\r\n"

func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

func skipBlanks(text string, from int) int {
	return len(text) - len(strings.TrimLeft(text[from:], blanks))
}

// after returns the position that follows a text which starts at p.
func (p Position) after(text string) Position {
	if last := strings.LastIndexByte(text, '\n'); last >= 0 {
		p, text = Position{p.Line + strings.Count(text, "\n"), 1}, text[last+1:]
	}
	p.Column += utf8.RuneCountInString(text)
	return p
}
