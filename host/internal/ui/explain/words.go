package explain

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
)

func (a *account) ago(t time.Time) string {
	if t.IsZero() {
		return "the start"
	}
	if age := a.Now.Sub(t); age >= time.Second {
		return humanize.RoundedDuration(age.Truncate(time.Second)) + " ago"
	}
	return "a moment ago"
}

// lasting says for how long something has been so.
func (a *account) lasting(since time.Time) string {
	if since.IsZero() {
		return "from the start"
	}
	return "for " + strings.TrimSuffix(a.ago(since), " ago")
}

func (a *account) in(t time.Time) string {
	if wait := t.Sub(a.Now); wait >= time.Second {
		return "in " + humanize.RoundedDuration(wait.Round(time.Second))
	}
	return "in a moment"
}

func sentence(text string) string {
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

// Capitalize returns text with its first letter in upper case.
func Capitalize(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return text
	}
	return string(unicode.ToUpper(first)) + text[size:]
}
