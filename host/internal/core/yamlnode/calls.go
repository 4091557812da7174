package yamlnode

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
)

// flowStack holds the [ and { that are open at a token.
type flowStack []token.Type

func (f *flowStack) update(t *token.Token) {
	switch t.Type {
	case token.SequenceStartType, token.MappingStartType:
		*f = append(*f, t.Type)
	case token.SequenceEndType, token.MappingEndType:
		*f = (*f)[:max(len(*f)-1, 0)]
	}
}

func (f flowStack) inMap() bool { return len(f) > 0 && f[len(f)-1] == token.MappingStartType }

// rejoinCalls returns the tokens with one token for each call within { }. There YAML cuts "best: top(10, id, v)" at its
// commas, into "top(10" and two keys without values. Nobody means that, so they are put together again.
func (s *source) rejoinCalls(r *Report, tokens token.Tokens) (joined token.Tokens) {
	var flow flowStack
	scanned := 0 // no text before this offset is scanned again, which keeps the time linear
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		flow.update(t)
		joined.Add(t)
		sp, located := s.spans[t]
		if !located || sp.start < scanned || !flow.inMap() || t.Type != token.StringType || tokens[i-1].Type != token.MappingValueType {
			continue
		}
		text, size, whole := scanExpression(s.text[sp.start:], true)
		scanned = sp.start + size
		if whole {
			i += s.rejoin(r, t, tokens[i+1:], text, scanned)
		}
	}
	return joined
}

// rejoin makes first stand for a whole expression, which has this text and ends at this offset. It returns how many of the
// other tokens that takes.
func (s *source) rejoin(r *Report, first *token.Token, rest token.Tokens, text string, end int) (taken int) {
	sp := s.spans[first]
	for ; taken < len(rest); taken++ {
		if next, located := s.spans[rest[taken]]; !located || next.start >= end {
			break
		}
	}
	holds := func(kind token.Type) bool {
		return slices.ContainsFunc(rest[:taken], func(t *token.Token) bool { return t.Type == kind })
	}
	switch {
	case !holds(token.CollectEntryType) || holds(token.SequenceStartType):
		return 0
	case holds(token.MappingValueType) && !strings.Contains(first.Value, "("):
		return 0 // these are two values that each have an apostrophe
	case taken == len(rest) || s.spans[rest[taken]].start != end:
		// The lexer has taken a closing quote for an opening one, so the tokens that follow are wrong.
		reportNeedsQuotes(r, sp.at, "holds a comma, which ends a value within { }", text)
		return len(rest)
	}
	first.Value, sp.end = unquoteRankedField(text), end
	s.spans[first] = sp
	return taken
}

var quotedRankedField = regexp.MustCompile(`^((?i:top) *\([0-9 ]+, )(?:"([^"]*)"|'([^']*)')(, .*)$`)

// unquoteRankedField drops the quotes in top(10, "Shop ID", v). YAML takes them for its own, and released pipelines rely on
// that. Any other quotes in a call belong to the expression.
func unquoteRankedField(call string) string {
	return quotedRankedField.ReplaceAllString(call, "$1$2$3$4")
}

// scanExpression reads the unquoted value at the start of src as its author meant it: brackets and strings, such as those
// of SQL, do not end it. It returns the value on one line, and its size in src. A value within [ ] or { } is in flow style.
// There whole reports whether the value ends at a comma or a closing bracket, as it should.
func scanExpression(src string, flow bool) (text string, size int, whole bool) {
	var out []byte
	for depth := 0; size < len(src); size++ {
		c := src[size]
		if n := stringSize(src, size); n > 0 {
			out = append(out, src[size:size+n]...)
			size += n - 1
			continue
		}
		isComment := c == '#' && size > 0 && isBlank(src[size-1])
		switch {
		case !flow && (c == '\n' || isComment):
			return strings.TrimSpace(string(out)), size, true
		case !flow:
			out = append(out, c)
		case depth <= 0 && strings.IndexByte(",]}", c) >= 0:
			return strings.TrimSpace(string(out)), size, true
		case c == '{' || c == '}' || c == ':' && endsKey(src, size):
			return "", size, false
		case isComment:
			line, _, _ := strings.Cut(src[size:], "\n")
			size += len(line) - 1
		case c == ',':
			out = append(bytes.TrimRight(out, blanks), ", "...)
			size = skipBlanks(src, size+1) - 1
		case c == '\n':
			out = append(bytes.TrimRight(out, blanks), ' ')
			size = skipBlanks(src, size) - 1
		default:
			out = append(out, c)
			depth += nesting[c]
		}
	}
	return strings.TrimSpace(string(out)), size, !flow
}

// endsKey reports whether the colon at an offset may end a key. One within a word, as in 10:30, does not.
func endsKey(src string, at int) bool {
	return at == 0 || at+1 == len(src) || !isWordByte(src[at-1]) || isBlank(src[at+1])
}

var nesting = map[byte]int{'(': 1, '[': 1, ')': -1, ']': -1}

// stringSize returns the size of the quoted string that starts at an offset and ends on the same line, or 0 if none does.
// An apostrophe after a letter or a digit starts no string.
func stringSize(text string, at int) int {
	quote := text[at]
	if quote != '\'' && quote != '"' && quote != '`' || at > 0 && isWordByte(text[at-1]) {
		return 0
	}
	end := strings.IndexAny(text[at+1:], string(quote)+"\n")
	if end < 0 || text[at+1+end] != quote {
		return 0
	}
	return end + 2
}

func isWordByte(c byte) bool {
	return c >= utf8.RuneSelf || unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c))
}
