package humanize

import (
	"fmt"
	"strings"
)

type integer interface{ ~int | ~int64 | ~uint64 }

// Count formats n with a noun whose plural ends in s: 1 window, 2 windows.
func Count[N integer](n N, noun string) string { return CountWith(n, noun, noun+"s") }

// CountWith formats n with the singular or the plural words: 1 event is, 2 events are.
func CountWith[N integer](n N, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprintf("%d %s", n, plural)
}

const ellipsis = "…"

// Truncate keeps at most maxBytes of text, without splitting a character, and adds an ellipsis if there was more.
func Truncate(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes], "") + ellipsis
}

// TruncateRunes keeps at most maxRunes characters of text, and adds an ellipsis if there were more.
func TruncateRunes(text string, maxRunes int) string {
	kept := 0
	for i := range text {
		if kept >= maxRunes {
			return text[:i] + ellipsis
		}
		kept++
	}
	return text
}

// Fit returns text as valid UTF-8 of at most maxBytes. Unlike with [Truncate], the ellipsis counts towards the limit.
func Fit(text string, maxBytes int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= maxBytes {
		return text
	}
	return Truncate(text, maxBytes-len(ellipsis))
}
