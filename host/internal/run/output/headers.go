// Package output defines the messages that a pipeline publishes: their subjects, their
// headers and the watermark message. docs/outputs.md describes them for consumers.
package output

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// The names of the headers that outputs carry.
const (
	Prefix     = "Wasmark-"
	Pipeline   = Prefix + "Pipeline"
	Generation = Prefix + "Generation"
	Time       = Prefix + "Time"
	Watermark  = Prefix + "Watermark"
	Shard      = Prefix + "Shard"
	Shards     = Prefix + "Shards"
	Resharding = Prefix + "Resharding"
	Recompute  = Prefix + "Recompute"
	Packed     = Prefix + "Packed"
	Revision   = Prefix + "Revision" // only in a bucket

	PartialUntil = Prefix + "Partial-Until"

	Reason   = Prefix + "Reason"
	Source   = Prefix + "Source"
	Input    = Prefix + "Source-Index"
	Position = Prefix + "Position"
	Subject  = Prefix + "Subject"
	Events   = Prefix + "Events"
	Key      = Prefix + "Key"
	Start    = Prefix + "Start"
	End      = Prefix + "End"
	Omitted  = Prefix + "Omitted"

	TraceParent = "traceparent"
	TraceState  = "tracestate"
)

// GenerationOf returns the generation that sent m, or 0.
func GenerationOf(m *jetstream.Message) uint64 {
	generation, _ := strconv.ParseUint(m.Header.Get(Generation), 10, 64)
	return generation
}

// ShardOf returns the shard that sent m and the number of shards. For a pipeline
// without shards, that is 0 and 1. It reports whether the headers are valid.
func ShardOf(m *jetstream.Message) (shard, shards uint8, ok bool) {
	if m.Header.Get(Shard) == "" {
		return 0, 1, true
	}
	n, errN := strconv.ParseUint(m.Header.Get(Shard), 10, 8)
	of, errOf := strconv.ParseUint(m.Header.Get(Shards), 10, 8)
	return uint8(n), uint8(of), errN == nil && errOf == nil && n < of
}

// TimeOf reads the time in a header field.
func TimeOf(m *jetstream.Message, name string) (int64, bool) {
	t, err := time.Parse(time.RFC3339Nano, m.Header.Get(name))
	return t.UnixNano(), err == nil
}

// Escape percent-encodes text so that it is safe as a header value. NATS allows no
// line break in a value, and trims the spaces at its ends.
func Escape(text string) string {
	valid := utf8.ValidString(text)
	return percentEncode(text, func(i int, c byte) bool {
		return c == '%' || c < ' ' || c == 0x7f || c >= utf8.RuneSelf && !valid || c == ' ' && (i == 0 || i == len(text)-1)
	})
}

// Unescape undoes Escape.
func Unescape(value string) string {
	if text, err := url.PathUnescape(value); err == nil {
		return text
	}
	return value
}

// tokenBytes bounds a key's token. The server closes the connection if a protocol line exceeds 4 KiB.
const tokenBytes = 128

// Token turns a key into one subject token. Different keys get different tokens.
func Token(key string) string {
	if key == "" {
		return "%"
	}
	token := percentEncode(key, func(_ int, c byte) bool {
		return (c|0x20 < 'a' || c|0x20 > 'z') && (c < '0' || c > '9') && c != '-' && c != '_'
	})
	if len(token) <= tokenBytes {
		return token
	}
	sum := sha256.Sum256([]byte(key))
	tail := "~" + hex.EncodeToString(sum[:16])
	return token[:tokenBytes-len(tail)] + tail
}

func percentEncode(text string, unsafe func(i int, c byte) bool) string {
	const digits = "0123456789ABCDEF"
	var b strings.Builder
	done := 0
	for i := range len(text) {
		if c := text[i]; unsafe(i, c) {
			b.WriteString(text[done:i])
			b.Write([]byte{'%', digits[c>>4], digits[c&15]})
			done = i + 1
		}
	}
	if done == 0 {
		return text
	}
	b.WriteString(text[done:])
	return b.String()
}
