package expr

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken  tokenKind = iota
	wordToken           // a single name without backticks, which may be a keyword
	pathToken           // any other field
	numberToken
	textToken
	symbolToken
)

type token struct {
	kind       tokenKind
	value      string // a field's path, a text without its quotes, or else as it is written
	start, end int
}

// symbols has each one before those that it starts with.
var symbols = []string{",", "(", ")", "<>", "!=", "<=", ">=", "||", "+", "-", "*", "/", "%", "=", "<", ">"}

// foreignSymbols are what people bring from other languages and from word processors.
var foreignSymbols = []struct{ symbol, fix string }{
	{"==", "write ="},
	{"&&", "write and"},
	{"=>", "write >="},
	{"=<", "write <="},
	{"=~", "write like, as in name like 'a%'"},
	{"::", "write cast(x as number) or cast(x as text)"},
	{"--", "an expression has no comments; use a YAML comment, or write - -"},
	{"$.", "name the field without it"},
	{`"`, "write a text in single quotes, or a name in backticks"},
	{"‘", straightQuotes}, {"’", straightQuotes}, {"“", straightQuotes}, {"”", straightQuotes},
	{"?", "write case when … then … else … end"},
	{"[", "write a list in round brackets, as in x in (1, 2)"},
	{";", "remove it"},
	{"−", "write -"}, {"–", "write -"},
}

const straightQuotes = "write a text in straight single quotes, as in 'paid'"

// HeaderPrefix starts the name of a field that is a header.
const HeaderPrefix = "$header."

// lexer splits an expression into tokens. After a fault it gives only endToken.
type lexer struct {
	text string
	i    int
	err  error
}

func (l *lexer) fail(at int, message string) {
	if l.err == nil {
		l.err = &Error{at + 1, message}
	}
	l.i = len(l.text)
}

func (l *lexer) rest() string { return l.text[l.i:] }

func (l *lexer) peek() rune {
	r, _ := utf8.DecodeRuneInString(l.rest())
	return r
}

func (l *lexer) takeWhile(fits func(rune) bool) string {
	start := l.i
	l.i = len(l.text) - len(strings.TrimLeftFunc(l.rest(), fits))
	return l.text[start:l.i]
}

func (l *lexer) take(prefix string) bool {
	found := strings.HasPrefix(l.rest(), prefix)
	if found {
		l.i += len(prefix)
	}
	return found
}

func isDigit(r rune) bool    { return r >= '0' && r <= '9' }
func startsName(r rune) bool { return unicode.IsLetter(r) || r == '_' || r == '$' || r == '@' }
func inName(r rune) bool     { return startsName(r) || isDigit(r) || unicode.IsMark(r) }

func (l *lexer) next() token {
	l.takeWhile(unicode.IsSpace)
	t := token{start: l.i}
	for _, foreign := range foreignSymbols {
		if l.i < len(l.text) && l.text[l.i] == foreign.symbol[0] && strings.HasPrefix(l.rest(), foreign.symbol) {
			l.fail(l.i, "unexpected "+strconv.Quote(foreign.symbol)+": "+foreign.fix)
		}
	}
	switch r := l.peek(); {
	case l.rest() == "":
	case r == '\'':
		t.kind, t.value = textToken, l.quoted("'", "text")
	case isDigit(r) || r == '.' && len(l.rest()) > 1 && isDigit(rune(l.rest()[1])):
		t.kind, t.value = numberToken, l.number()
	case startsName(r) || r == '`':
		t.kind, t.value = l.field()
	default:
		t.kind, t.value = symbolToken, l.symbol()
	}
	t.end = l.i
	if l.err != nil {
		t.kind = endToken
	}
	return t
}

func (l *lexer) symbol() string {
	for _, symbol := range symbols {
		if l.take(symbol) {
			return symbol
		}
	}
	fix := "if it is a part of a field's name, put that name in backticks"
	if l.peek() == '!' {
		fix = "write not"
	}
	l.fail(l.i, "unexpected "+strconv.Quote(string(l.peek()))+": "+fix)
	return ""
}

// quoted reads up to the closing quote. Two quotes stand for one.
func (l *lexer) quoted(quote, what string) string {
	start := l.i
	var pieces []string
	for l.take(quote) {
		piece, _, closed := strings.Cut(l.rest(), quote)
		if !closed {
			l.fail(start, "this "+what+" is never closed: end it with "+quote+", and write that twice within it")
			return ""
		}
		l.i += len(piece) + 1
		pieces = append(pieces, piece)
	}
	return strings.Join(pieces, quote)
}

func (l *lexer) number() string {
	start := l.i
	l.takeWhile(isDigit)
	if l.take(".") {
		l.takeWhile(isDigit)
	}
	if exponent := l.i; l.take("e") || l.take("E") {
		_ = l.take("+") || l.take("-")
		if l.takeWhile(isDigit) == "" {
			l.i = exponent
		}
	}
	if l.takeWhile(func(r rune) bool { return inName(r) || r == '.' }) != "" {
		l.fail(start, l.text[start:l.i]+" is not a number: write a text in single quotes, or a name that starts with a digit in backticks")
	}
	return l.text[start:l.i]
}

// field reads a field, and returns its path in the one spelling that has no needless backticks.
func (l *lexer) field() (tokenKind, string) {
	start := l.i
	if l.take(HeaderPrefix) {
		if l.peek() == '`' {
			return pathToken, HeaderPrefix + l.name()
		}
		return pathToken, HeaderPrefix + l.takeWhile(func(r rune) bool { return inName(r) || r == '-' || r == '.' })
	}
	word := l.takeWhile(inName)
	path := word
	if word == "" {
		path = QuoteName(l.name())
		if strings.HasPrefix(path, "$") { // the backticks tell a field of the payload from one such as $subject
			path = "`" + path + "`"
		}
	}
	path += l.members()
	if l.i == start+len(word) {
		return wordToken, path
	}
	return pathToken, path
}

// members reads the members and indexes that follow a name.
func (l *lexer) members() (path string) {
	for {
		switch {
		case l.take("."):
			path += "." + QuoteName(l.name())
		case l.take("["):
			at := l.i
			index, err := strconv.ParseUint(l.takeWhile(isDigit), 10, 31)
			if err != nil || !l.take("]") {
				l.fail(at, "an index is a whole number from 0: write a[0] for one element, or use each for all of them")
			}
			path += "[" + strconv.FormatUint(index, 10) + "]"
		default:
			return path
		}
	}
}

func (l *lexer) name() string {
	start := l.i
	switch r := l.peek(); {
	case r == '`':
		name := l.quoted("`", "name")
		if name == "" {
			l.fail(start, "this name is empty: write a field's name between the backticks")
		}
		return name
	case isDigit(r):
		digits := l.takeWhile(inName)
		l.fail(start, "a name cannot start with a digit: write ["+digits+"] for an element, or .`"+digits+"` for a member")
	case !startsName(r):
		l.fail(start, "a name is missing after the dot: write one, as in customer.id")
	}
	return l.takeWhile(inName)
}

// QuoteName spells one name of a path. It needs backticks if it has a sign that means something in a path.
func QuoteName(name string) string {
	if !strings.ContainsAny(name, ".[`") {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}
