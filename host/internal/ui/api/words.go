package api

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// Instant writes a time as results do.
func Instant(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// Span writes a duration to the precision that a person reads.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch size := d.Abs(); {
	case size >= 730*day:
		return fmt.Sprintf("%d years", d/(365*day+day/4))
	case size >= day:
		d = d.Round(time.Hour)
	case size >= time.Hour:
		d = d.Round(time.Minute)
	case size >= 10*time.Second:
		d = d.Round(time.Second)
	case size >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	case size >= time.Millisecond:
		d = d.Round(time.Millisecond)
	}
	return spec.FormatDuration(d)
}

func (a *account) ago(t time.Time) string {
	if t.IsZero() {
		return "the start"
	}
	if age := a.Now.Sub(t); age >= time.Second {
		return Span(age.Truncate(time.Second)) + " ago"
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

func windows(n uint64) string {
	if n == 1 {
		return "1 window"
	}
	return fmt.Sprintf("%d windows", n)
}

func (a *account) in(t time.Time) string {
	if wait := t.Sub(a.Now); wait >= time.Second {
		return "in " + Span(wait.Round(time.Second))
	}
	return "in a moment"
}

func sentence(text string) string {
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return text
	}
	return string(unicode.ToUpper(first)) + text[size:]
}
