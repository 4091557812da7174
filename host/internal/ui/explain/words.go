package explain

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
)

func (e *explanation) ago(t time.Time) string {
	if t.IsZero() {
		return "the start"
	}
	if age := e.Now.Sub(t); age >= time.Second {
		return humanize.RoundedDuration(age.Truncate(time.Second)) + " ago"
	}
	return "a moment ago"
}

// forHowLong formats the time that has passed since then, as in "for 20s".
func (e *explanation) forHowLong(since time.Time) string {
	if since.IsZero() {
		return "from the start"
	}
	return "for " + strings.TrimSuffix(e.ago(since), " ago")
}

func (e *explanation) in(t time.Time) string {
	if wait := t.Sub(e.Now); wait >= time.Second {
		return "in " + humanize.RoundedDuration(wait.Round(time.Second))
	}
	return "in a moment"
}

func withFullStop(text string) string {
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
