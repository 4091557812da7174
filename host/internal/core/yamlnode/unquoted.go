package yamlnode

import (
	"errors"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/token"
)

// longestExample is the size of the longest value that a message repeats in quotes.
const longestExample = 120

// reportNeedsQuotes reports a value that YAML does not read as its author meant. The text may be empty if it is not known.
func reportNeedsQuotes(r *Report, at Position, cause, text string) {
	example := ""
	if text != "" && len(text) <= longestExample {
		example = ": " + strconv.Quote(text)
	}
	r.Addf(at, "this value %s; put all of it in quotes%s", cause, example)
}

// checkComments reports each unquoted value that a comment cuts in the middle of a string, as in "tag = 'a #b'".
func (s *source) checkComments(r *Report, tokens token.Tokens) {
	var flow flowStack
	for i, t := range tokens {
		flow.update(t)
		comment, located := s.spans[t]
		if !located || t.Type != token.CommentType || i == 0 || tokens[i-1].Type != token.StringType || isProse(tokens[:i-1]) {
			continue
		}
		value := s.spans[tokens[i-1]]
		if !isInString(s.text[value.start:comment.end], comment.start-value.start) {
			continue
		}
		text := ""
		if r.Len() < ShownErrors && value.at.Line == comment.at.Line && tokens[max(i-2, 0)].Type != token.CollectEntryType {
			text, _, _ = scanExpression(s.text[value.start:], len(flow) > 0)
		}
		reportNeedsQuotes(r, value.at, `holds " #", which starts a comment in YAML`, text)
	}
}

// isInString reports whether an offset lies within a quoted string. An apostrophe before a letter ends no string.
func isInString(text string, offset int) bool {
	for at := 0; at < offset; {
		size := stringSize(text, at)
		at += max(size, 1)
		if at > offset {
			return at == len(text) || !isWordByte(text[at])
		}
	}
	return false
}

// reportUnquoted looks for an unquoted value that has caused a syntax error, and reports whether it found one.
func (s *source) reportUnquoted(r *Report, tokens token.Tokens, err error) (found bool) {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok {
		return false
	}
	lastLine := s.position(syntax.GetToken()).Line
	var flow flowStack
	var value span // all that the token belongs to, which in a call starts before the token
	var text string
	for i := 1; i < len(tokens); i++ {
		flow.update(tokens[i-1])
		sp, located := s.spans[tokens[i]]
		if !located || sp.at.Line > lastLine {
			break
		}
		cause := s.whyQuotes(tokens[i-1], tokens[i], len(flow) > 0)
		if sp.start >= value.end && (cause != "" || len(flow) > 0 && tokens[i].Type == token.StringType) {
			var size int
			text, size, _ = scanExpression(s.text[sp.start:], len(flow) > 0)
			value = span{sp.start, sp.start + size, sp.at}
		}
		if cause != "" {
			reportNeedsQuotes(r, value.at, cause, text)
			return true
		}
	}
	return false
}

// whyQuotes says why YAML cannot read the value that starts with t. It is empty if YAML can, or if t starts no value.
func (s *source) whyQuotes(before, t *token.Token, inFlow bool) string {
	afterKey := before.Type == token.MappingValueType
	inList := before.Type == token.SequenceEntryType || before.Type == token.SequenceStartType || before.Type == token.CollectEntryType
	sp := s.spans[t]
	if !afterKey && !inList || sp.start == sp.end {
		return ""
	}
	next := byte('\n') // the first character after the token on its line
	if rest := strings.TrimLeft(s.text[sp.end:], " \t"); rest != "" {
		next = rest[0]
	}
	ends := strings.IndexByte("\n#:", next) >= 0 || inFlow && strings.IndexByte(",]}", next) >= 0
	switch first := s.text[sp.start]; {
	case first == '`':
		return "starts with a backtick, which YAML does not allow"
	case first == '*' && (sp.end == len(s.text) || !isWordByte(s.text[sp.end])):
		return "starts with *, which marks an alias in YAML"
	case isQuoted(t) && !ends && sp.at.after(s.text[sp.start:sp.end]).Line == sp.at.Line && !lacksComma(s.text[sp.end:], inFlow):
		return "goes on after its closing quote"
	case t.Type != token.StringType:
		return ""
	case inFlow && s.text[min(sp.end, len(s.text)-1)] == '[':
		return "holds [, which starts a list within { } or [ ]"
	case !inFlow && afterKey && next == ':' && s.spans[before].at.Line == sp.at.after(s.text[sp.start:sp.end]).Line:
		return `holds ": ", which ends a key in YAML`
	}
	return ""
}

// lacksComma reports whether the text after a quoted value starts with another key or item.
func lacksComma(text string, inFlow bool) bool {
	_, _, whole := scanExpression(text, inFlow)
	return !whole || inFlow && strings.IndexByte(`"'`, strings.TrimLeft(text, blanks)[0]) >= 0
}
